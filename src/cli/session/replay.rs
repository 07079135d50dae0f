//! `sconce session replay`.

use crate::agent::preamble;
use crate::agent::replay::{Difference, Replay, replay};
use crate::chat::{ChatModel, ChatOptions, LocalModel};
use crate::cli::args::{ModelArgs, ReplayArgs};
use crate::cli::{interrupt, print};
use crate::config::{CacheTypeName, DialectName, EndpointTools, Positive, Technique};
use crate::hub::ModelName;
use crate::journal::Session;
use crate::protocol::{Outcome, Sampling, Setting};
use crate::setup::Setup;
use crate::setup::assembly::{endpoint, read_system_prompt};
use crate::units::count;
use anyhow::{Result, bail};
use clap::ValueEnum;
use serde_json::json;

pub fn run(setup: &Setup, session: &Session, args: &ReplayArgs) -> Result<Outcome> {
    let system = args.system.as_deref().map(read_system_prompt).transpose()?;
    let open = |recorded: &Setting| {
        let mut setting = recorded.clone();
        if system.is_some() {
            setting.instructions = preamble::with_system(&recorded.instructions, system.as_deref().unwrap_or_default());
        }
        let sampling = &args.model.sampling;
        // Only flags change a replay: the config may have changed since.
        let unconfigured = Setup { config: Default::default(), ..setup.clone() };
        let with_flags = |usual: Sampling| Sampling {
            seed: sampling.seed.unwrap_or(usual.seed),
            ..unconfigured.sampling(sampling, usual)
        };
        let direct_sampling = recorded.direct_sampling.map(with_flags);
        setting.sampling = with_flags(recorded.sampling);
        let name = args.model.model.as_deref().or(recorded.endpoint.is_some().then_some(&recorded.model));
        let mut remote = args.endpoint.clone();
        remote.endpoint_tools = remote
            .endpoint_tools
            .or(EndpointTools::from_str(&recorded.dialect, true).ok().filter(|_| args.model.model.is_none()));
        let model: Box<dyn ChatModel> = match endpoint(
            if recorded.endpoint.is_some() { setup } else { &unconfigured },
            &remote,
            &args.model,
            name,
            recorded.reasoning_tokens,
        )? {
            Some(mut endpoint) => {
                endpoint.direct_sampling = direct_sampling;
                Box::new(endpoint)
            }
            None if recorded.endpoint.is_some() && args.model.model.is_none() => {
                bail!("this session used an endpoint; give --endpoint, or a model with -m")
            }
            None => {
                let mut model = load(setup, &args.model, recorded)?;
                model.direct_sampling = direct_sampling;
                Box::new(model)
            }
        };
        preamble::open(&*model, &setting, None, |text| print::warning(&text))
    };
    let (replayed, was_stopped) =
        interrupt::during(|stop| (replay(&session.events, args.all, stop, open), interrupt::requested()));
    let Replay { compared, differences } = replayed?;
    if was_stopped {
        return Ok(Outcome::Interrupted);
    }
    if args.json {
        print::json(
            &json!({"session": session.header.id, "identical": differences.is_empty(), "compared": compared, "differences": differences}),
        )?;
    } else if differences.is_empty() {
        print::line(&format!("The replay is identical: {} compared.", count(compared, "output")))?;
    } else {
        for Difference { task, step, question, recorded, replayed } in &differences {
            let what =
                question.as_ref().map_or("its reply".into(), |question| format!("the `{question}` question before it"));
            let [recorded, replayed] = [recorded, replayed].map(|text| text.replace('\n', "\n            "));
            print::line(&format!(
                "Task {task}, step {step} differs, in {what}:\n  recorded: {recorded}\n  replayed: {replayed}"
            ))?;
        }
    }
    Ok(Outcome::Answered)
}

/// As it was, but for what the flags say. Nothing is saved to the cache on disk.
fn load(setup: &Setup, given: &ModelArgs, recorded: &Setting) -> Result<LocalModel> {
    let (mut args, name) = (given.clone(), ModelName::parse(given.model.as_ref().unwrap_or(&recorded.model))?);
    let is_same = name.to_string() == recorded.model;
    args.runtime.without.get_or_insert_default().push(Technique::DiskCache);
    if is_same {
        args.runtime.ctx.get_or_insert(Positive(recorded.context));
        args.runtime.cache_type = args.runtime.cache_type.or(CacheTypeName::from_str(&recorded.cache_type, true).ok());
    }
    let dialect = DialectName::from_str(&recorded.dialect, true).ok().filter(|_| is_same);
    LocalModel::new(
        setup.engine(&name, &args)?,
        ChatOptions { dialect, reasoning_tokens: recorded.reasoning_tokens, is_steady: true },
    )
}
