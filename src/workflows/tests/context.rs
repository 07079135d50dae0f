//! Large results, and compaction.

use super::*;

fn filler(name: usize, lines: usize) -> String {
    (0..lines).map(|line| format!("entry {line} of part {name} is routine\n")).collect()
}

fn compactions(ending: &Ending) -> Vec<&crate::protocol::Compaction> {
    ending
        .events
        .iter()
        .filter_map(|event| if let Event::Compaction(compaction) = event { Some(compaction) } else { None })
        .collect()
}

#[test]
fn a_large_result_is_shown_in_part_and_can_be_paged_and_searched() {
    let page = call("read_file", json!({"path": "result:1", "start": 7000, "count": 2}));
    let search = call("grep", json!({"pattern": "^4321$", "path": "result:1"}));
    let ending = Rig::new(&[], [shell("seq 9999"), page, search, answer("Done.")]).run("Look for 5555.");
    let contents: Vec<_> = ending.results().map(|result| result.content.as_str()).collect();
    assert!(
        ["1\n2\n", "\n5555\n", "\n9999\n[result:1 has 9999 lines"].iter().all(|part| contents[0].contains(part))
            && contents[0].len() < 7000
    );
    assert_eq!(contents[1..], ["7000\t7000\n7001\t7001\n", "result:1:4321: 4321\n"]);
}

#[test]
fn a_result_is_as_large_as_the_model_s_speed_and_context_allow() {
    let bytes = |context: usize, prefill_speed: Option<usize>, aids: &[Aid]| {
        let mut rig = Rig::with_context(context, &[], [shell("seq 99999"), answer("Done.")]).aided(aids);
        rig.agent.session.settings.prefill_speed = prefill_speed;
        rig.run("Do it.").results().next().unwrap().content.len() / 1000
    };
    let sizes = [(100_000, None), (100_000, Some(150)), (100_000, Some(10)), (12_000, None)];
    assert_eq!(sizes.map(|(context, speed)| bytes(context, speed, &[])), [42, 17, 4, 8]);
    assert_eq!(bytes(100_000, None, &[Aid::Examples]), 0);
}

#[test]
fn results_of_many_times_the_context_leave_the_task_the_plan_and_the_first_fact() {
    const CONTEXT: usize = 2000;
    let texts: Vec<_> = (0..60)
        .map(|n| filler(n, 20) + if n == 0 { "the vault code is 7391\n" } else { "" } + &filler(n, 20))
        .collect();
    let names: Vec<_> = (0..texts.len()).map(|n| format!("p{n}")).collect();
    let files: Vec<_> = names.iter().zip(&texts).map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let plan = call("plan", json!({"steps": [{"text": "Read every part", "done": true}]}));
    let replies = [plan].into_iter().chain(names.iter().map(|name| read(name))).chain([answer("Done.")]);
    let mut rig = Rig::with_context(CONTEXT, &files, replies);
    rig.agent.session.settings.limits.steps = 100;
    let ending = rig.run("What is the vault code?");
    ending.assert_answered("Done.");
    assert!(ending.results().map(|result| result.content.len() / 4).sum::<usize>() > 5 * CONTEXT);
    assert!(
        ["7391", "Task: What is the vault code?", "Read every part", "entry 19 of part 59"]
            .iter()
            .all(|kept| rig.has_seen(kept))
    );

    let compactions = compactions(&ending);
    assert!(compactions[0].dropped_results > 0 && compactions[0].summarised_steps == 0);
    assert!(compactions.iter().any(|compaction| compaction.summarised_steps > 0) && compactions.len() <= 30);
    for compaction in compactions {
        let mut awaited = 0;
        for message in &compaction.messages {
            match message {
                Message::Assistant(reply) => assert_eq!(std::mem::replace(&mut awaited, reply.calls.len()), 0),
                Message::Result(_) => awaited = awaited.checked_sub(1).unwrap(),
                Message::User(_) => {}
            }
        }
    }
    let mut resumed = Rig::new(&[], []);
    resumed.agent.restore(&ending.events).unwrap();
    assert_eq!(resumed.script.borrow().messages, rig.script.borrow().messages);
}

#[test]
fn one_step_that_overflows_the_context_is_shortened_too() {
    let text = filler(0, 25);
    let names = ["a", "b", "c", "d", "e", "f"];
    let step = calls(&names.map(|name| ("read_file", json!({"path": name}))));
    let ending =
        Rig::with_context(1000, &names.map(|name| (name, text.as_str())), [step, answer("Done.")]).run("Read.");
    ending.assert_answered("Done.");
    assert_eq!(compactions(&ending)[0].dropped_results, 6);
}

#[test]
fn compacting_on_request_keeps_what_the_user_said_and_the_model_s_notes() {
    let text = filler(0, 15);
    let replies = [answer("Noted.")].into_iter().chain(["a", "b", "c", "d"].map(read)).chain([answer("Read.")]);
    let mut rig = Rig::with_context(1500, &["a", "b", "c", "d"].map(|name| (name, text.as_str())), replies)
        .answering("summary", &["- All was routine"]);
    let compact = |rig: &mut Rig| rig.agent.compact(&AtomicBool::new(false), &mut |_| Ok(())).unwrap();
    assert!(!compact(&mut rig));
    rig.run("My cat is Miso.");
    rig.run("Read.");
    assert!(compact(&mut rig) && rig.has_seen("Miso") && rig.has_seen("All was routine"));
}
