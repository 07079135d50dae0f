use super::*;
use crate::workflows::{Horizon, WarmUp};

const RULE: &str = "Answer in French.";

/// What a warm-up for the workflows has the model read.
fn warmed(horizon: Horizon, is_stopped: bool) -> Vec<(String, String)> {
    let rig = Rig::new(&[], [answer(".")]).aided(&[Aid::Triage]);
    let warm_up = WarmUp::new(horizon, &rig.agent.session.settings.scaffolding, MemoryMode::On, RULE.into());
    warm_up.run(&mut rig.script.clone(), &AtomicBool::new(is_stopped), &mut |_| Ok(())).unwrap();
    rig.script.take().briefs
}

#[test]
fn a_warm_up_reads_the_briefs_as_tasks_do_and_stops_when_told() {
    let files = [("notes.txt", "The port is 8080.\n"), ("sales.csv", "city,units\nOslo,3\nRome,4\n")];
    let query = "SELECT SUM(units) FROM sales;";
    for (action, task) in [("answer", "Which port does it use?"), ("query", "How many units are in sales.csv?")] {
        let mut rig =
            Rig::asked(action, &files).answering("table_query", &[query; 4]).answering(ANSWER, &["Answer: 8080"]);
        rig.agent.session.settings.system = Some(RULE.into());
        rig.run(task);
        let (asked, usual) = (rig.script.take().briefs, warmed(Horizon::UsualTasks, false));
        assert!(asked.len() > 1 && asked.iter().all(|brief| usual.contains(brief)), "{asked:?}");
        assert!(asked.contains(&warmed(Horizon::NextTask, false)[0]));
    }
    assert_eq!(warmed(Horizon::UsualTasks, true), []);
}
