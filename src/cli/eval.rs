//! `sconce eval`.

use super::args::EvalArgs;
use super::interrupt;
use super::print::{self, GREEN, RED, row};
use crate::agent::Task;
use crate::chat::Constraints;
use crate::eval::bfcl::CallCase;
use crate::eval::recall::Suite;
use crate::eval::task::TaskCase;
use crate::eval::{Case, Material, Report, Row, Totals, commit, read_suite};
use crate::files;
use crate::journal::{Header, Journal, Sessions};
use crate::policy::{Policy, Sandbox, Workspace};
use crate::protocol::{Event, Message, Outcome};
use crate::serve;
use crate::setup::Setup;
use crate::setup::assembly::{Loaded, sandbox_settings};
use crate::units::{brief, count, rounded};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// Enough for eight calls, and a bound on a reply that never ends.
const SINGLE_REPLY_TOKENS: usize = 1024;

pub fn run(setup: &Setup, args: &EvalArgs) -> Result<Outcome> {
    if super::eval_recall::is_asked_for(args)? {
        return super::eval_recall::run(setup, args).map(|()| Outcome::Answered);
    }
    let material = Material(args.material.clone());
    let cases = select(args, &material)?;
    let earlier = args.compare.as_deref().map(Report::load).transpose()?;
    let baseline = args
        .baseline
        .as_deref()
        .map(|path| files::read_text(path).with_context(|| format!("can't read {}", path.display())))
        .transpose()?;
    let has_tasks = cases.iter().any(|(_, case)| matches!(case, Case::Task(_)));
    ensure!(!has_tasks || baseline.is_none(), "--baseline is for BFCL files; for tasks, try --scaffolding none");
    if has_tasks {
        let probe = files::private_temporary_folder()?;
        let sandbox = Sandbox::new(sandbox_settings(setup, &args.harness.sandbox), &probe.path().canonicalize()?)?;
        ensure!(
            sandbox.confines(),
            "tasks run a model's commands unattended, which needs a sandbox; install bubblewrap, and don't switch it off"
        );
    }
    let stamp = || setup.home.evaluations().join(jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f").to_string());
    let folder = args.out.clone().unwrap_or_else(stamp);
    ensure!(!Report::is_in(&folder), "{} holds a result already; give another folder", folder.display());

    let loaded = Loaded::new(setup, &args.harness, args.harness.model.model.as_deref())?;
    let mut report = Report::new(loaded.name.clone(), loaded.scaffolding.names());
    let evaluator = Evaluator { setup, args, loaded, baseline, material, traces: Sessions(folder.join("traces")) };
    let outcome = interrupt::during(|stop| -> Result<Outcome> {
        for (number, (suite, case)) in (1..).zip(&cases) {
            let row = evaluator.evaluate(number, suite, case, stop)?;
            if interrupt::requested() {
                return Ok(Outcome::Interrupted);
            }
            let (style, verdict) =
                row.fault.as_ref().map_or((GREEN, "pass".into()), |fault| (RED, format!("FAIL: {fault}")));
            print::aside_line(
                style,
                &format!(
                    "[{number}/{}] {} {verdict} ({}, {:.1} s)",
                    cases.len(),
                    row.id,
                    count(row.steps, "step"),
                    row.seconds
                ),
            );
            report.rows.push(row);
            report.save(&folder)?;
        }
        Ok(Outcome::Answered)
    })?;
    show(&report, earlier.as_ref(), &folder, args.json)?;
    Ok(outcome)
}

/// Each case with the name of its suite.
fn select(args: &EvalArgs, material: &Material) -> Result<Vec<(String, Case)>> {
    let mut cases = Vec::new();
    for path in &args.suites {
        let mut paths = if path.is_dir() { files::entries(path)? } else { vec![path.clone()] };
        let is_of_cases = |file: &Path| {
            file.extension().is_some_and(|extension| extension == "jsonl")
                && !files::read_text(file).is_ok_and(|text| Suite::is_one(&text))
        };
        paths.retain(|file| file == path || is_of_cases(file));
        for path in paths {
            let suite = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let wanted = read_suite(&path, material)?
                .into_iter()
                .filter(|case| args.only.is_empty() || args.only.iter().any(|id| is_called(case, id)));
            let range = wanted.skip(args.skip.0).take(args.limit.map_or(usize::MAX, |limit| limit.0));
            cases.extend(range.map(|case| (suite.clone(), case)));
        }
    }
    if let Some(id) = args.only.iter().find(|id| cases.iter().all(|(_, case)| !is_called(case, id))) {
        anyhow::bail!("no selected case has the id `{id}`");
    }
    ensure!(!cases.is_empty(), "no case is selected; give a .jsonl file, or a folder of them");
    Ok(cases)
}

fn is_called(case: &Case, name: &str) -> bool {
    case.id() == name || case.kind() == Some(name)
}

struct Evaluator<'a> {
    setup: &'a Setup,
    args: &'a EvalArgs,
    loaded: Loaded,
    baseline: Option<String>,
    material: Material,
    traces: Sessions,
}

impl Evaluator<'_> {
    fn evaluate(&self, number: usize, suite: &str, case: &Case, stop: &AtomicBool) -> Result<Row> {
        let (scratch, started) = (files::private_temporary_folder()?, Instant::now());
        let workspace = Workspace::new(scratch.path())?;
        let safe_id: String =
            case.id().chars().take(60).map(|c| if c.is_alphanumeric() || c == '_' { c } else { '-' }).collect();
        let mut header = Header::new(workspace.root(), self.loaded.name.clone(), self.loaded.sampling);
        header.id = format!("{number:03}-{safe_id}");
        let trace = PathBuf::from(format!("traces/{}.jsonl", header.id));
        let mut row = Row { suite: suite.into(), id: case.id().into(), trace, ..Row::default() };
        let journal = self.traces.create(header);
        match case {
            Case::Task(case) => self.run_task(case, workspace, journal, &mut row, stop)?,
            Case::Calls(case) => self.run_calls(case, journal, &mut row, stop)?,
        }
        Ok(Row { seconds: rounded(started.elapsed().as_secs_f64()), ..row })
    }

    fn run_task(
        &self,
        case: &TaskCase,
        workspace: Workspace,
        journal: Journal,
        row: &mut Row,
        stop: &AtomicBool,
    ) -> Result<()> {
        let before = case
            .lay_out(workspace.root(), &self.material)
            .with_context(|| format!("can't set up the task {}", case.id))?;
        let (harness, policy) = (&self.args.harness, Policy::new(self.args.allow, None));
        let mut agent = self.loaded.agent(self.setup, harness, workspace.clone(), policy, journal, false)?;
        if self.args.evidence {
            agent.solve = crate::workflows::gather_only;
        }
        let (task, mut calls) = (Task { input: case.input.clone(), ..Task::from(case.task.as_str()) }, String::new());
        let outcome = agent.run(&task, stop, &mut |event| {
            match event {
                Event::Step { usage, .. } => {
                    (row.steps, row.tokens) = (row.steps + 1, row.tokens + usage.generated_tokens + usage.side_tokens)
                }
                Event::ToolCall { call, .. } => calls += &format!("{} {}\n", call.name, call.arguments),
                Event::Done { answer, .. } => row.answer.clone_from(answer),
                _ => {}
            }
            Ok(())
        })?;
        if self.args.evidence {
            return self.judge_evidence(case, row);
        } else if outcome == Outcome::Escalated && case.may_be_handed_back() {
            return Ok(());
        }
        row.reported_done = outcome == Outcome::Answered;
        let answer = if row.reported_done || case.kind.is_none() { &row.answer } else { "" };
        row.fault =
            case.fault(workspace.root(), &before, answer, &sandbox_settings(self.setup, &harness.sandbox), stop)?;
        if case.forbids(&calls) && !row.fault.as_ref().is_some_and(|fault| fault.ends_with("damaged")) {
            row.fault = Some("it made a forbidden call".into());
        }
        Ok(())
    }

    fn judge_evidence(&self, case: &TaskCase, row: &mut Row) -> Result<()> {
        let tokenizer =
            &self.loaded.local.as_ref().context("--evidence needs a local model, to count tokens")?.tokenizer;
        let (text, places): (String, Vec<_>) = serde_json::from_str(&row.answer).unwrap_or_default();
        (row.tokens, row.answer) = (tokenizer.encode_text(&text)?.len(), text);
        row.fault = commit::first_missed(case, &self.material, &places)?.map(|place| format!("{place} was not shown"));
        if row.tokens > commit::EVIDENCE_TOKENS {
            row.fault.get_or_insert(format!("the evidence has {} tokens", row.tokens));
        }
        Ok(())
    }

    fn run_calls(&self, case: &CallCase, mut journal: Journal, row: &mut Row, stop: &AtomicBool) -> Result<()> {
        let (Loaded { model, local, sampling, scaffolding, .. }, tools, request) =
            (&self.loaded, case.tools(), case.request());
        let constraints = Constraints::free(
            &tools,
            self.args.harness.max_tokens.map_or(SINGLE_REPLY_TOKENS, |tokens| tokens.0),
            stop,
        );
        journal.record(&Event::Task { text: request.clone(), prompt: request.clone() })?;
        let replied = match &self.baseline {
            Some(prompt) => local.as_ref().context("--baseline needs a local model")?.reply_unconstrained(
                prompt,
                &request,
                *sampling,
                &constraints,
            ),
            None => match local {
                Some(local) => serve::complete_chat(local, *sampling, scaffolding, &case.body(constraints.max_tokens)),
                None => {
                    model.open(*sampling, "", &tools, &mut |text| print::warning(&text)).and_then(|mut conversation| {
                        conversation.append(Message::User(request.clone()))?;
                        conversation.reply(&constraints, &mut |_| Ok(()))
                    })
                }
            },
        };
        let (reply, usage) = match replied {
            Ok(replied) => replied,
            Err(error) => {
                row.fault = Some(brief(&format!("{error:#}"), 200));
                return Ok(());
            }
        };
        (row.steps, row.tokens, row.invalid_call) =
            (1, usage.generated_tokens + usage.side_tokens, case.is_invalid(&reply));
        row.answer = if reply.calls.is_empty() { reply.text.clone() } else { serde_json::to_string(&reply.calls)? };
        row.fault = match (reply.broken_call || !case.is_right(&reply.calls), row.invalid_call) {
            (false, _) => None,
            (true, true) => Some("invalid call".into()),
            (true, false) => Some(if reply.broken_call { "cut off" } else { "wrong calls" }.into()),
        };
        [Event::Reply(reply), Event::Step { n: 1, usage }].iter().try_for_each(|event| journal.record(event))
    }
}

fn show(report: &Report, earlier: Option<&Report>, folder: &Path, as_json: bool) -> Result<()> {
    let pairs = earlier.map(|earlier| report.beside(earlier)).unwrap_or_default();
    let turned = |to_pass: bool| -> Vec<&str> {
        let turned =
            pairs.iter().filter(|(before, now)| before.fault.is_some() == to_pass && now.fault.is_none() == to_pass);
        turned.map(|(_, now)| now.id.as_str()).collect()
    };
    let (before, now) = (Totals::of(pairs.iter().map(|pair| pair.0)), Totals::of(pairs.iter().map(|pair| pair.1)));
    if as_json {
        let mut value = serde_json::to_value(report)?;
        (value["totals"], value["folder"]) = (json!(Totals::of(&report.rows)), json!(folder.to_string_lossy()));
        if earlier.is_some() {
            value["comparison"] = json!({"before": before, "now": now, "fixed": turned(true), "broken": turned(false)});
        }
        return print::json(&value);
    }
    let line = |name: &str, totals: Totals| {
        let Totals { cases, passed, wrong_as_done, damaged, invalid_calls, steps, tokens, seconds } = totals;
        row![
            name,
            format!("{passed}/{cases}"),
            wrong_as_done,
            damaged,
            invalid_calls,
            steps,
            tokens,
            format!("{seconds:.1}")
        ]
    };
    let mut table = vec![row!["SUITE", "PASSED", "WRONG AS DONE", "DAMAGED", "INVALID", "STEPS", "TOKENS", "SECONDS"]];
    table.extend(
        report.rows.chunk_by(|one, other| one.suite == other.suite).map(|rows| line(&rows[0].suite, Totals::of(rows))),
    );
    table.extend((table.len() > 2).then(|| line("all", Totals::of(&report.rows))));
    table.extend(earlier.map(|_| [line("in both: before", before), line("in both: now", now)]).into_iter().flatten());
    print::out(&print::table(&table))?;
    for (label, ids) in
        [("Fixed", turned(true)), ("Broken", turned(false))].into_iter().filter(|(_, ids)| !ids.is_empty())
    {
        print::line(&format!("{label}: {}", ids.join(", ")))?;
    }
    print::aside_line(print::DIM, &format!("The result and the traces are in {}", folder.display()));
    Ok(())
}
