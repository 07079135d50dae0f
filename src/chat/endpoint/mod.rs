//! A model behind an OpenAI-compatible engine. The engine owns the tokens, so here a reply is checked instead of constrained.

mod client;
mod strict;
mod survey;
mod wire;

use super::model::TOOLS_PLACE;
use super::{Answer, Brief, ChatModel, Constraints, Conversation, Room, SIGNATURES_PLACE, Show};
use crate::config::EndpointTools;
use crate::protocol::{Aside, Event, Finish, Form, Message, Reply, Sampling, Setting, ToolSpec, Usage};
use crate::units::milliseconds;
use anyhow::{Result, ensure};
use client::{Client, Rejected};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use survey::Survey;
use wire::Mode;

const RETRIES: u32 = 3;
const USUAL_CONTEXT: usize = 32_768;
/// Until the engine has counted a prompt for us. It errs towards compacting early.
const BYTES_PER_TOKEN: f64 = 3.0;

pub struct EndpointOptions {
    pub address: String,
    pub key: Option<String>,
    pub timeout: Duration,
    pub tools: EndpointTools,
    /// By default, the first that it lists.
    pub model: Option<String>,
    pub context: Option<usize>,
    /// The engine can only be told whether there are any.
    pub reasoning_tokens: usize,
}

#[derive(Clone)]
pub struct Endpoint {
    client: Client,
    reasoning_tokens: usize,
    pub model: String,
    /// Where the engine tells.
    pub parameters: Option<usize>,
    /// For replies without reasoning, if that is not a conversation's own sampling.
    pub direct_sampling: Option<Sampling>,
    context: usize,
    mode: Mode,
    /// Which of `reasoning_switches` the engine last accepted.
    accepted_switch: Arc<AtomicUsize>,
}

impl Endpoint {
    pub fn connect(options: EndpointOptions) -> Result<Self> {
        let client = Client::new(&options.address, options.key, options.timeout)?;
        let Survey { model, parameters, context, ignores_tools } = Survey::take(&client, options.model);
        Ok(Self {
            model,
            parameters,
            direct_sampling: None,
            context: options.context.or(context).unwrap_or(USUAL_CONTEXT),
            accepted_switch: Arc::default(),
            mode: if options.tools == EndpointTools::Prompt || options.tools == EndpointTools::Auto && ignores_tools {
                Mode::Prompted
            } else {
                Mode::Native
            },
            client,
            reasoning_tokens: options.reasoning_tokens,
        })
    }

    /// The same as `complete`, with reasoning turned off in the first way that the engine accepts.
    fn complete_directly(&self, body: Value, retries: u32, stop: &AtomicBool) -> Result<Option<(Value, Usage)>> {
        let mut outcome = Ok(None);
        for (index, fields) in
            reasoning_switches().iter().enumerate().skip(self.accepted_switch.load(Ordering::Relaxed))
        {
            let mut body = body.clone();
            fields.iter().for_each(|(name, value)| body[name] = value.clone());
            outcome = self.complete(body, retries, stop);
            match &outcome {
                Ok(_) => self.accepted_switch.store(index, Ordering::Relaxed),
                Err(error) if error.is::<Rejected>() => continue,
                Err(_) => {}
            }
            break;
        }
        outcome
    }

    /// The first choice, and the work that went into it. Nothing, if it was interrupted.
    fn complete(&self, mut body: Value, retries: u32, stop: &AtomicBool) -> Result<Option<(Value, Usage)>> {
        body["model"] = self.model.as_str().into();
        let started = Instant::now();
        Ok(self.client.complete(&body, retries, stop)?.map(|response| {
            let count =
                |path: &str| response.pointer(path).and_then(Value::as_u64).unwrap_or(0).min(u32::MAX.into()) as usize;
            let usage = Usage {
                prompt_tokens: count("/usage/prompt_tokens"),
                reused_tokens: count("/usage/prompt_tokens_details/cached_tokens"),
                generated_tokens: count("/usage/completion_tokens"),
                decode_ms: milliseconds(started.elapsed()),
                ..Usage::default()
            };
            (response["choices"][0].clone(), usage)
        }))
    }
}

/// llama-server, vLLM and SGLang take the first field, and Ollama the second. Some engines reject one or both.
fn reasoning_switches() -> [Vec<(&'static str, Value)>; 4] {
    let template = ("chat_template_kwargs", json!({"enable_thinking": false}));
    let effort = ("reasoning_effort", json!("none"));
    [vec![template.clone(), effort.clone()], vec![template], vec![effort], Vec::new()]
}

impl ChatModel for Endpoint {
    fn open(
        &self,
        sampling: Sampling,
        instructions: &str,
        tools: &[ToolSpec],
        _: &mut dyn FnMut(String),
    ) -> Result<Box<dyn Conversation>> {
        let system = instructions.replace(SIGNATURES_PLACE, "").replace(TOOLS_PLACE, "")
            + &self.mode.declare(tools, instructions.contains(SIGNATURES_PLACE));
        let tool_bytes = if self.mode == Mode::Native { serde_json::to_string(tools)?.len() } else { 0 };
        Ok(Box::new(Remote {
            endpoint: self.clone(),
            sampling,
            system,
            tool_bytes,
            messages: Vec::new(),
            preamble: 0,
            bytes_per_token: BYTES_PER_TOKEN,
        }))
    }

    fn setting(&self) -> Setting {
        let dialect = if self.mode == Mode::Native { "native" } else { "prompt" }.into();
        Setting {
            endpoint: Some(self.client.address()),
            device: "endpoint".into(),
            context: self.context,
            dialect,
            reasoning_tokens: self.reasoning_tokens,
            direct_sampling: self.direct_sampling,
            ..Setting::default()
        }
    }
}

#[derive(Clone)]
struct Remote {
    endpoint: Endpoint,
    sampling: Sampling,
    system: String,
    tool_bytes: usize,
    messages: Vec<Message>,
    /// How many of them it has.
    preamble: usize,
    bytes_per_token: f64,
}

impl Remote {
    fn bytes(&self, messages: &[Message]) -> f64 {
        (self.tool_bytes + Value::from(self.endpoint.mode.messages(&self.system, messages)).to_string().len()) as f64
    }

    fn tokens(&self, messages: &[Message]) -> usize {
        (self.bytes(messages) / self.bytes_per_token) as usize
    }
}

impl Conversation for Remote {
    fn append(&mut self, message: Message) -> Result<()> {
        self.messages.push(message);
        Ok(())
    }

    fn end_preamble(&mut self, _: Option<&str>) -> Result<()> {
        self.preamble = self.messages.len();
        Ok(())
    }

    fn restart(&mut self) {
        self.messages.truncate(self.preamble);
    }

    fn fork(&self) -> Box<dyn Conversation> {
        let mut fork = self.clone();
        fork.restart();
        Box::new(fork)
    }

    fn room(&self) -> Result<Room> {
        Ok(Room {
            preamble: self.tokens(&self.messages[..self.preamble]),
            used: self.tokens(&self.messages),
            limit: self.endpoint.context,
        })
    }

    fn check_room(&self, text: &str) -> Result<()> {
        let Room { preamble, limit, .. } = self.room()?;
        let needed = preamble + (text.len() as f64 / self.bytes_per_token) as usize;
        ensure!(
            needed < limit,
            "the prompt has about {needed} tokens, and the endpoint's context holds {limit}; shorten it, or raise --ctx"
        );
        Ok(())
    }

    fn reply(
        &mut self,
        constraints: &Constraints,
        show: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<(Reply, Usage)> {
        if let (Answer::Only(text), []) = (&constraints.answer, constraints.tools) {
            return Ok((Reply { text: text.to_string(), ..Reply::default() }, Usage::default()));
        }
        let (mode, direct) = (self.endpoint.mode, self.endpoint.direct_sampling);
        let Sampling { temperature, top_p, seed, top_k, min_p, repeat_penalty, presence_penalty, .. } =
            if constraints.reasons { self.sampling } else { direct.unwrap_or(self.sampling) };
        // Some engines refuse a limit that passes the context, and our count of the prompt is an estimate.
        let (used, context) = (self.tokens(&self.messages), self.endpoint.context);
        let room = context.saturating_sub(used + used / 8).max(context.saturating_sub(used) / 2);
        let max_tokens = constraints.max_tokens.min(room).max(1);
        let mut body = json!({"messages": mode.messages(&self.system, &self.messages), "max_tokens": max_tokens, "temperature": temperature, "top_p": top_p, "seed": seed});
        // These are not in OpenAI's protocol, so they go only when they matter. Engines differ on the last one's name.
        let extras = [
            ("top_k", top_k > 0, json!(top_k)),
            ("presence_penalty", presence_penalty != 0.0, json!(presence_penalty)),
            ("min_p", min_p > 0.0, json!(min_p)),
            ("repeat_penalty", repeat_penalty != 1.0, json!(repeat_penalty)),
            ("repetition_penalty", repeat_penalty != 1.0, json!(repeat_penalty)),
        ];
        extras.into_iter().filter(|(_, is_set, _)| *is_set).for_each(|(name, _, value)| body[name] = value);
        mode.constrain(&mut body, constraints);
        let completion = if self.endpoint.reasoning_tokens > 0 && constraints.reasons {
            self.endpoint.complete(body, RETRIES, constraints.stop)?
        } else {
            self.endpoint.complete_directly(body, RETRIES, constraints.stop)?
        };
        let Some((choice, usage)) = completion else {
            return Ok((Reply { finish: Finish::Interrupted, ..Reply::default() }, Usage::default()));
        };
        if usage.prompt_tokens > 0 {
            self.bytes_per_token = (self.bytes(&self.messages) / usage.prompt_tokens as f64).clamp(1.0, 5.0);
        }
        let reply = mode.read(&choice, constraints);
        (!reply.reasoning.is_empty()).then(|| show(Event::Reasoning { text: reply.reasoning.clone() })).transpose()?;
        (!reply.text.is_empty()).then(|| show(Event::Text { text: reply.text.clone() })).transpose()?;
        Ok((reply, usage))
    }

    /// The harness can do without any such answer, so one that fails or is out of form is simply none.
    /// Further samples would cost a request each, so there are none.
    fn ask(&mut self, brief: &Brief, question: &Aside, stop: &AtomicBool, _: Show) -> Result<(Vec<String>, Usage)> {
        let Aside { instructions, text, form, max_tokens, .. } = question;
        let said = |text: &str| Message::User(text.into());
        let examples = brief.examples.iter().flat_map(|(question, answer)| {
            [said(question), Message::Assistant(Reply { text: answer.clone(), ..Reply::default() })]
        });
        let messages =
            Mode::Native.messages(&brief.system(instructions), &examples.chain([said(text)]).collect::<Vec<_>>());
        let max_tokens = (*max_tokens).min(self.endpoint.context / 4);
        let body = json!({"messages": messages, "max_tokens": max_tokens, "temperature": 0});
        let Ok(Some((choice, usage))) = self.endpoint.complete_directly(body, 0, stop) else {
            return Ok((Vec::new(), Usage::default()));
        };
        let reply = Mode::Native.read(&choice, &Constraints::free(&[], 0, stop));
        let letters = |text: &str| text.replace(|letter: char| letter.is_whitespace() || letter == '-', "");
        let is_in_form = |answer: &String| match form {
            Form::Choice(_, options) => options.contains(answer),
            Form::Line(_) => answer.lines().count() == 1,
            Form::List(most) => answer.lines().count() <= *most && answer.lines().all(|line| line.starts_with("- ")),
            Form::Cuts(pieces) => letters(answer) == letters(&pieces.concat()),
            Form::Labels(lines, _) => answer.lines().count() == lines.len(),
            Form::Text | Form::Between(..) | Form::Pattern(_) => true,
        };
        if reply.finish != Finish::Stop || reply.broken_call {
            return Ok((Vec::new(), usage));
        }
        Ok((form.read(&reply.text).into_iter().filter(is_in_form).collect(), usage))
    }
}
