//! `sconce generate`.

use super::args::GenerateArgs;
use super::progress::Gauge;
use super::screen::live;
use super::{input, interrupt, print};
use crate::chat::direct_prompt;
use crate::engine::{Engine, Generation, Matcher, Request, Sampler, Schema, Syntax, Update};
use crate::protocol::{Finish, Outcome, Sampling};
use crate::setup::Setup;
use anyhow::{Context, Result};
use sconce_models::tokenizer::{Markup, Utf8Stream};
use serde_json::json;
use std::path::Path;
use std::sync::Arc;

pub fn run(setup: &Setup, args: &GenerateArgs) -> Result<Outcome> {
    let schema = args
        .schema
        .as_deref()
        .map(|path| read_schema(path).with_context(|| format!("can't use {}", path.display())))
        .transpose()?;
    let text = if args.prompt == "-" { input::prompt()? } else { args.prompt.clone() };
    let name = setup.model_for(&args.model)?;
    let mut engine = setup.engine(&name, &args.model)?;
    let tokenizer = Arc::clone(engine.tokenizer());
    let prompt =
        if args.raw { tokenizer.encode_start(&Markup::trusted(text))? } else { direct_prompt(&tokenizer, &text)? };
    let constraint = schema.as_ref().map(|schema| constrain(&mut engine, schema)).transpose()?;
    let is_relaxed = constraint.as_ref().is_some_and(|constraint| constraint.is_relaxed);
    let grammar = constraint.map(|constraint| constraint.grammar);

    let sampling = setup.samplings(&args.model.sampling, name.entry(), engine.sampling).direct;
    // A value that may be thrown away is shown only once it has been checked.
    let is_streamed = !args.json && !is_relaxed;
    let (mut characters, mut gauge) = (Utf8Stream::default(), None);
    let fault = |generation: &Generation| match (&schema, generation.finish) {
        (Some(schema), Finish::Stop) => schema.check_text(&tokenizer.decode(&generation.ids)).err(),
        _ => None,
    };
    let generation = interrupt::during(|stop| {
        let mut write = |sampling: Sampling| {
            let (sampler, grammar) = (&mut Sampler::new(sampling), grammar.as_ref().map(Matcher::deep_clone));
            let request = Request { grammar, ..Request::new(&prompt, args.max_tokens.0, sampler, stop) };
            engine.generate(request, &mut |update| match update {
                Update::Token(id) if is_streamed => {
                    live::clear();
                    print::out(&characters.push(tokenizer.piece(id)))
                }
                Update::Token(_) => {
                    live::doing("Writing");
                    Ok(())
                }
                Update::Prefill { done, total } => {
                    live::doing(&format!("Reading {total} tokens"));
                    live::detail(&gauge.get_or_insert_with(|| Gauge::new(total as u64, false)).reading(done as u64));
                    Ok(())
                }
            })
        };
        let mut generation = write(sampling)?;
        for retry in 1..=Sampling::RETRIES {
            if is_streamed || fault(&generation).is_none() {
                break;
            }
            generation = write(sampling.for_retry(retry))?;
        }
        anyhow::Ok(generation)
    })?;
    live::clear();
    if let Some(fault) = fault(&generation) {
        return Err(fault.context(
            "each output broke a rule that no grammar enforces; drop that rule, or explain it in the prompt",
        ));
    }

    let text = tokenizer.decode(&generation.ids);
    if args.json {
        let (ids, finish, usage) = (&generation.ids, generation.finish, generation.usage);
        print::json(&json!({
            "text": text, "prompt_ids": prompt, "ids": ids, "finish": finish,
            "prefill_ms": usage.prefill_ms, "decode_ms": usage.decode_ms,
        }))?;
    } else {
        let rest = if is_streamed { characters.finish() } else { text.clone() };
        print::out(&(rest + if text.ends_with('\n') { "" } else { "\n" }))?;
    }
    match (generation.finish, schema) {
        (Finish::Interrupted, _) => return Ok(Outcome::Interrupted),
        (Finish::Length, Some(_)) => {
            print::warning("the JSON is unfinished; raise -n, or bound the schema's strings and arrays")
        }
        _ => {}
    }
    Ok(Outcome::Answered)
}

fn read_schema(path: &Path) -> Result<Schema> {
    Schema::new(crate::json::from_settings(&crate::files::read_text(path)?)?)
}

struct Constraint {
    grammar: Matcher,
    /// Whether the grammar allows more than the schema.
    is_relaxed: bool,
}

fn constrain(engine: &mut Engine, schema: &Schema) -> Result<Constraint> {
    let grammars = engine.grammars()?;
    let rules = grammars.json_rules("value", schema, Syntax::Json)?;
    if let Some(reason) = &rules.relaxed {
        print::warning(&format!(
            "the schema is only partly enforced while writing ({reason}); the output is checked afterwards"
        ));
    }
    let grammar = grammars.compile(&format!("start: value\n{}", rules.text))?;
    Ok(Constraint { grammar, is_relaxed: rules.relaxed.is_some() })
}
