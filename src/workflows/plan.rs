//! Work of several steps. A strong model keeps its own plan; for a small one the harness makes and walks it.

use super::gather::Evidence;
use super::outcome::Action;
use super::request::Request;
use super::{decide, looped, reading, results, route};
use crate::agent::aside;
use crate::agent::goal::{self, Reach};
use crate::agent::halt::{Halt, HandBack};
use crate::agent::prompt::{self, paragraphs};
use crate::agent::run::{Assignment, Run};
use crate::config::{Aid, Allow};
use crate::policy::Verdict;
use crate::protocol::{Aside, Event, Form, Plan, PlanStep, Progress};
use anyhow::Result;

const CUT_PIECES: usize = 150;
const READ_FILES: usize = 4;
const DRAFTED_STEPS: usize = 5;

/// Gives the task's answer.
pub fn work(run: &mut Run, assignment: Assignment) -> Result<String> {
    let Assignment { plan_first, is_resumed, unfinished_plan, is_answer } = assignment;
    if let Some(answer) = route::invoke(run, plan_first)? {
        return Ok(answer);
    }
    let splits = run.session.has(Aid::Split);
    if splits && let Some(mut plan) = unfinished_plan {
        for step in plan.steps.iter_mut().filter(|step| step.status != Progress::Done) {
            step.status = Progress::Pending;
        }
        return propose(run, plan, plan_first);
    }
    if is_answer && !plan_first {
        // Only the conversation knows what these words answer.
        return looped::work(run, run.task, Reach::Everything);
    }
    if is_resumed && !plan_first {
        return route::tackle(run, run.task, true);
    }
    if !splits {
        if plan_first {
            let mut readers = goal::stand_ins(run);
            readers.retain(|tool| run.bench.toolbox.needs(&tool.name) == Some(Allow::Read));
            run.note(format!("{}{}", prompt::EXPLORE, prompt::stand_ins(&readers)))?;
            looped::work(run, run.task, Reach::Planning)?;
            await_approval(run)?;
            run.note(prompt::APPROVED)?;
            return looped::work(run, run.task, Reach::Everything);
        }
        return route::tackle(run, run.task, false);
    }
    let mut steps = if stays_whole(run)? { vec![run.task.into()] } else { split(run, run.task)? };
    if steps.len() > 1 && !plan_first && run.session.has(Aid::Triage) {
        steps = join_writing(run, steps)?;
    }
    if steps.len() == 1 && !plan_first {
        return route::tackle(run, run.task, false);
    }
    if steps.len() == 1 {
        for path in run.mentions(run.task).files.iter().take(READ_FILES) {
            reading::read(run, path)?;
        }
        let evidence = Evidence { listing: results::since(run, 0), ..Evidence::default() };
        let question = "List the changes to make, one for each file, each naming its file.";
        let drafted = aside::ask(
            run,
            evidence.question(run, &Request::plain(run, run.task), question, Form::List(DRAFTED_STEPS), 300),
        )?;
        steps = drafted.map_or(steps, |list| items(&list));
    }
    let plan = with_dependencies(run, steps);
    propose(run, plan, plan_first)
}

fn propose(run: &mut Run, plan: Plan, needs_approval: bool) -> Result<String> {
    run.emit(Event::Plan(plan.clone()))?;
    if needs_approval {
        await_approval(run)?;
    }
    walk(run, plan)
}

/// How often `text` names a file.
fn subjects(run: &Run, text: &str) -> usize {
    run.mentions(text).all().map(|name| text.matches(name.as_str()).count().max(1)).sum()
}

/// A model cuts too readily where one job names several files, so it is first asked in another way, unless the
/// user has numbered the steps.
fn stays_whole(run: &mut Run) -> Result<bool> {
    let is_step = |line: &&str| line.starts_with(|first: char| first.is_ascii_digit()) && subjects(run, line) > 0;
    let is_list = run.task.lines().filter(is_step).count() > 1;
    let is_in_doubt = !is_list && subjects(run, run.task) > 1 && route::likely_tools(run, run.task).is_empty();
    if !is_in_doubt || !run.session.has(Aid::Triage) || !Request::plain(run, run.task).is_one_job(run)? {
        return Ok(false);
    }
    // What begins as a question may go on to a change, and only its parts show that.
    Ok(by_its_wording(run, run.task)?.is_none_or(Action::changes_files))
}

/// What the model would do about a text before it has seen any file.
fn by_its_wording(run: &mut Run, text: &str) -> Result<Option<Action>> {
    let request = Request::plain(run, text);
    decide::action(run, &request, &Evidence { sources: request.named.files.clone(), ..Evidence::default() })
}

/// `text` in parts that can stand alone: each names a file, or calls for an external tool.
fn split(run: &mut Run, text: &str) -> Result<Vec<String>> {
    // With fewer than two subjects there could be only one such part, so the model need not be asked.
    if subjects(run, text) + route::likely_tools(run, text).len() < 2 {
        return Ok(vec![text.into()]);
    }
    let mut parts: Vec<String> = Vec::new();
    for piece in cut(run, text)? {
        let stands_alone = |part: &str| !run.mentions(part).is_empty() || !route::likely_tools(run, part).is_empty();
        match parts.last_mut() {
            Some(last) if !stands_alone(last) || !stands_alone(&piece) => *last += &format!(" {piece}"),
            _ => parts.push(piece),
        }
    }
    if parts.len() < 2 {
        return Ok(vec![text.into()]);
    }
    // In a long task the model overlooks cuts that it sees in a part.
    Ok(parts.iter().map(|part| split(run, part)).collect::<Result<Vec<_>>>()?.concat())
}

/// `text` in the parts that the model takes for separate actions. It can't reword them.
fn cut(run: &mut Run, text: &str) -> Result<Vec<String>> {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let starts = line.char_indices().filter(|(at, letter)| *letter == ' ' || line[..*at].ends_with(['，', '。', '；']));
    let bounds: Vec<usize> = [0].into_iter().chain(starts.map(|(at, _)| at)).chain([line.len()]).collect();
    let pieces: Vec<String> = bounds.windows(2).map(|pair| line[pair[0]..pair[1]].into()).collect();
    // Line breaks may belong to a text that the task gives, and must not be lost.
    let is_item =
        |line: &str| line.trim_start().starts_with(|first: char| first.is_ascii_digit() || "-*".contains(first));
    if !(2..=CUT_PIECES).contains(&pieces.len()) || !text.lines().skip(1).all(is_item) {
        return Ok(Vec::new());
    }
    let list = aside::ask(run, Aside::new("split", &line, Form::Cuts(pieces), line.len() * 3))?;
    Ok(list.map_or_else(Vec::new, |list| items(&list)))
}

/// Joins the neighbours that write files, so that each sees the others' changes and they make one diff.
fn join_writing(run: &mut Run, steps: Vec<String>) -> Result<Vec<String>> {
    let (mut joined, mut was_writing, mut was_change) = (Vec::<String>::new(), false, false);
    for step in steps {
        let action = by_its_wording(run, &step)?;
        let is_data = run.mentions(&step).files.iter().any(|name| reading::kind(run, name).is_some());
        let is_writing = matches!(action, Some(Action::Fix | Action::Edit | Action::Create)) && !is_data;
        match joined.last_mut() {
            // What comes before a fix describes the fault.
            Some(last) if was_writing && is_writing || action == Some(Action::Fix) && !was_change => {
                *last += &format!(" {step}")
            }
            _ => joined.push(step),
        }
        (was_writing, was_change) = (is_writing, action.is_some_and(Action::changes_files));
    }
    Ok(joined)
}

fn items(list: &str) -> Vec<String> {
    list.lines().map(|line| line.trim_start_matches("- ").to_owned()).collect()
}

/// A step needs the latest one before it for each file that it names, or the one just before it if it names none.
fn with_dependencies(run: &Run, texts: Vec<String>) -> Plan {
    let names: Vec<Vec<String>> = texts.iter().map(|text| run.mentions(text).all().cloned().collect()).collect();
    let mut plan = Plan::default();
    for (index, text) in texts.into_iter().enumerate() {
        let latest = |name: &String| names[..index].iter().rposition(|earlier| earlier.contains(name));
        let mut after: Vec<usize> = names[index].iter().filter_map(latest).map(|earlier| earlier + 1).collect();
        if names[index].is_empty() && index > 0 {
            after.push(index);
        }
        after.sort_unstable();
        after.dedup();
        plan.steps.push(PlanStep { text, after, status: Progress::Pending });
    }
    plan
}

fn await_approval(run: &mut Run) -> Result<()> {
    let verdict = run.bench.policy.ask("Carry out this plan?");
    if verdict != Verdict::Unattended {
        run.emit(Event::Approval { id: "plan".into(), approved: verdict == Verdict::Approved })?;
    }
    run.meter.check_running("")?;
    if verdict == Verdict::Approved {
        return Ok(());
    }
    let text = run.session.state.plan.as_ref().map(Plan::to_string).unwrap_or_default();
    let next = "go on without --plan, or say what to change";
    Err(HandBack { text, ..HandBack::new("the plan has not been approved", "your approval", next) }.into())
}

/// A step that fails takes those that need it with it. The others are still done.
fn walk(run: &mut Run, mut plan: Plan) -> Result<String> {
    let mut answers = Vec::new();
    let mut failure = None;
    for index in 0..plan.steps.len() {
        let PlanStep { text, after, status: Progress::Pending } = plan.steps[index].clone() else { continue };
        let is_undone =
            |number: &usize| plan.steps.get(number.wrapping_sub(1)).is_some_and(|step| step.status != Progress::Done);
        if after.iter().any(is_undone) {
            plan.steps[index].status = Progress::Skipped;
            run.emit(Event::Plan(plan.clone()))?;
            continue;
        }
        run.note(format!("{}\n{}", prompt::ONE_STEP, prompt::task(&text)))?;
        let position = run.undo.position();
        plan.steps[index].status = match route::tackle(run, &text, false).map_err(|error| error.downcast::<Halt>()) {
            Ok(answer) => {
                // A later step may lean on what a question has found.
                if !answer.is_empty() && run.undo.position() == position {
                    run.session.state.add_exchange(&text, &answer);
                }
                answers.push(answer);
                Progress::Done
            }
            Err(Ok(Halt::HandBack(hand_back))) if hand_back.is_local => {
                failure.get_or_insert(hand_back);
                Progress::Failed
            }
            Err(Ok(halt)) => return Err(halt.into()),
            Err(Err(error)) => return Err(error),
        };
        run.emit(Event::Plan(plan.clone()))?;
    }
    let text = paragraphs(answers);
    let Some(failure) = failure else { return Ok(text) };
    let undone =
        plan.steps.iter().filter(|step| step.status != Progress::Done).map(|step| format!("\"{}\"", step.text));
    Err(HandBack { text, missing: undone.collect::<Vec<_>>().join(", "), ..failure }.into())
}
