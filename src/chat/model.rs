//! The model in this process, with its template and dialect.

use super::dialect::{self, Dialect};
use super::local::LocalConversation;
use super::reasoning::Reasoning;
use super::reply::{self, CallRules};
use super::turns::{Start, Turns};
use super::{Brief, ChatModel, Constraints, Conversation, Template};
use crate::config::DialectName;
use crate::engine::{Engine, Generation, Generator, Grammars, Request, Sampler, Schema, Syntax, Transcript, Window};
use crate::protocol::{Reply, Sampling, Setting, ToolSpec, Usage};
use anyhow::Result;
use sconce_models::tokenizer::{Markup, Tokenizer};
use serde_json::Value;
use sha2::{Digest, Sha256};
use std::rc::Rc;
use std::sync::{Arc, Mutex};

pub const SIGNATURES_PLACE: &str = "{{ signatures }}";
pub(super) const TOOLS_PLACE: &str = "{{ tools }}";

#[derive(Clone, Copy, Default)]
pub struct ChatOptions {
    /// By default, the model's own.
    pub dialect: Option<DialectName>,
    /// The most tokens of reasoning before a reply. Zero turns it off.
    pub reasoning_tokens: usize,
    /// Whether the preamble is kept the same from day to day, so that it stays cached.
    /// The caller then gives the date itself.
    pub is_steady: bool,
}

/// A loaded model. Its conversations share its cache.
#[derive(Clone)]
pub struct LocalModel {
    pub generator: Arc<dyn Generator>,
    pub tokenizer: Arc<Tokenizer>,
    pub window: Window,
    /// Whether a prompt starts from what earlier ones left in the cache.
    pub keeps_prompts: bool,
    pub(super) grammars: Arc<Grammars>,
    /// With reasoning off.
    pub(super) template: Template,
    pub(super) dialect: &'static dyn Dialect,
    /// Whether that is the template's own.
    is_native: bool,
    pub(super) reasoning: Option<Reasoning>,
    /// Zero, if the model doesn't reason or is not to.
    pub reasoning_tokens: usize,
    /// For what is written without reasoning, if that is not a conversation's own sampling.
    pub direct_sampling: Option<Sampling>,
    pub(super) encoding: String,
    setting: Setting,
}

impl ChatModel for LocalModel {
    fn open(
        &self,
        sampling: Sampling,
        instructions: &str,
        tools: &[ToolSpec],
        warn: &mut dyn FnMut(String),
    ) -> Result<Box<dyn Conversation>> {
        Ok(Box::new(self.converse(sampling, instructions, tools, warn)?))
    }

    fn setting(&self) -> Setting {
        Setting {
            reasoning_tokens: self.reasoning_tokens,
            direct_sampling: self.direct_sampling,
            ..self.setting.clone()
        }
    }
}

impl LocalModel {
    pub fn new(engine: Engine, options: ChatOptions) -> Result<Self> {
        Self::behind(engine, options, |engine| Arc::new(Mutex::new(engine)))
    }

    /// `share` decides how its conversations take turns at the engine.
    pub fn behind(
        mut engine: Engine,
        options: ChatOptions,
        share: impl FnOnce(Engine) -> Arc<dyn Generator>,
    ) -> Result<Self> {
        let (tokenizer, window) = (Arc::clone(engine.tokenizer()), engine.window());
        let (own, reasoning) = (dialect::detect(&tokenizer), Reasoning::of(&tokenizer));
        let (dialect, mut template) =
            (dialect::named(options.dialect.unwrap_or(own)), Template::of(&tokenizer, false)?);
        if options.is_steady {
            template = template.without_date();
        }
        // A template that neither has a switch for reasoning nor begins a block only tidies those of other models.
        let first_prompt = tokenizer.encode(&template.opening(None, &[], &Markup::trusted("?"))?)?;
        let has_switch = tokenizer.chat_template().is_some_and(|template| template.contains("enable_thinking"));
        let setting = Setting {
            device: engine.model().device().name().into(),
            cache_type: format!("{:?}", engine.cache_type).to_lowercase(),
            context: window.context,
            dialect: dialect.name().into(),
            ..Setting::default()
        };
        let model = Self {
            grammars: Arc::clone(engine.grammars()?),
            keeps_prompts: engine.keeps_prompts(),
            generator: share(engine),
            template,
            is_native: options.dialect.is_none_or(|chosen| chosen == own),
            reasoning: reasoning
                .filter(|kind| has_switch || kind.is_always_used || kind.is_open(&first_prompt, &tokenizer)),
            reasoning_tokens: 0,
            direct_sampling: None,
            encoding: encoding_name(&tokenizer, dialect),
            dialect,
            tokenizer,
            window,
            setting,
        };
        Ok(model.reasoning_for(options.reasoning_tokens))
    }

    /// The same model with another budget for reasoning.
    pub fn reasoning_for(&self, tokens: usize) -> Self {
        Self { reasoning_tokens: self.reasoning.map_or(0, |_| tokens), ..self.clone() }
    }

    /// The same model, told to reason so hard: `low`, `medium` or `high`. Only some templates can tell it that.
    pub fn with_effort(mut self, effort: Option<&'static str>) -> Self {
        self.template.effort = effort;
        self
    }

    /// Whether a grammar enforces all of `schema`. Fails if no answer could be held to it.
    pub fn enforces(&self, schema: &Schema) -> Result<bool> {
        Ok(self.grammars.json_rules("value", schema, Syntax::Json)?.relaxed.is_none())
    }

    /// Whether `text` is a sentence of the grammar `lark`. Fails if the grammar can't be compiled.
    pub fn is_sentence(&self, lark: &str, text: &str) -> Result<bool> {
        self.grammars.accepts(lark, &self.tokenizer.encode_text(text)?)
    }

    pub(super) fn call_rules(&self, tool: &ToolSpec, index: usize) -> Result<CallRules> {
        CallRules::new(&self.grammars, self.dialect, &self.tokenizer, tool, index)
    }

    pub(super) fn skip_reasoning(&self, prompt: &[u32]) -> Result<Vec<u32>> {
        Reasoning::skip(self.reasoning, prompt, &self.tokenizer)
    }

    /// The tools are declared by the template or after `instructions`, or where those say `{{ tools }}`, or in brief at `{{ signatures }}`.
    /// A tool whose schema is unusable is left out, and `warn` is told.
    pub fn converse(
        &self,
        sampling: Sampling,
        instructions: &str,
        tools: &[ToolSpec],
        mut warn: impl FnMut(String),
    ) -> Result<LocalConversation> {
        let mut declared = Vec::new();
        for tool in tools {
            match self.call_rules(tool, declared.len()) {
                Ok(rules) => {
                    if let Some(reason) = &rules.relaxed {
                        let name = &tool.name;
                        warn(format!(
                            "the tool `{name}` is only partly constrained ({reason}); its calls are checked afterwards"
                        ));
                    }
                    declared.push(rules);
                }
                Err(error) => warn(format!("{error:#}")),
            }
        }
        let is_brief = instructions.contains(SIGNATURES_PLACE);
        let (before, after) = instructions
            .split_once(if is_brief { SIGNATURES_PLACE } else { TOOLS_PLACE })
            .unwrap_or((instructions, ""));
        let mut system = self.tokenizer.escape(before.trim_end());
        let specs: Vec<_> = declared.iter().map(|rules| rules.tool.clone()).collect();
        let functions: Vec<_> =
            specs.iter().map(|tool| escaped(&dialect::as_function(tool), &self.tokenizer)).collect();
        let template = self.template.with_reasoning(self.reasoning_tokens > 0);
        let by_template = self.is_native && before.len() == instructions.len() && template.declares(&functions);
        if !declared.is_empty() && !by_template {
            let signatures =
                || self.tokenizer.escape(specs.iter().map(ToolSpec::signature).collect::<String>().trim_end());
            system.push_trusted("\n\n").push(&if is_brief {
                signatures()
            } else {
                self.dialect.declare(&specs, &self.tokenizer)
            });
        }
        system.push(&self.tokenizer.escape(after));
        let mut turns = Turns::new(&self.tokenizer, template, system);
        turns.tools = if by_template { functions.into() } else { Rc::default() };
        turns.end_of_calls = self.dialect.end_of_calls().filter(|_| self.is_native);
        Ok(LocalConversation::new(self.clone(), sampling, declared, turns))
    }

    /// One reply under the caller's own system prompt, with no grammar: what a client of a plain server gets.
    /// The tools go where it says `{{ tools }}`.
    pub fn reply_unconstrained(
        &self,
        system: &str,
        user: &str,
        sampling: Sampling,
        constraints: &Constraints,
    ) -> Result<(Reply, Usage)> {
        let system =
            system.trim_end().replace(TOOLS_PLACE, dialect::tool_list(constraints.tools, &self.tokenizer).as_str());
        let prompt = Turns::new(&self.tokenizer, self.template.clone(), Markup::trusted(system)).prompt_with(user)?;
        let sampler = &mut Sampler::new(sampling);
        let generation = self.generate(Request::new(&prompt, constraints.max_tokens, sampler, constraints.stop))?;
        Ok((
            reply::read(
                self.dialect,
                self.dialect.spell(&generation.ids, &self.tokenizer).trim_end(),
                generation.finish,
                constraints.tools,
            ),
            generation.usage,
        ))
    }

    pub(super) fn generate(&self, request: Request) -> Result<Generation> {
        self.generator.generate(request, &mut |_| Ok(()))
    }

    /// The start of a side question's context. A model that is to reason sees no examples, since theirs has none.
    pub(super) fn open_brief(&self, brief: &Brief, system: &str, reasons: bool) -> Result<(Turns, Arc<Transcript>)> {
        let examples = if reasons { &[][..] } else { &brief.examples[..] };
        let mut turns =
            Turns::new(&self.tokenizer, self.template.with_reasoning(reasons), self.tokenizer.escape(system));
        for (question, answer) in examples {
            turns.say(self.tokenizer.escape(question));
            let (start, ids) = self.reply_tokens(Reply { text: answer.clone(), ..Reply::default() }, &turns)?;
            turns.settle(start, &ids, Vec::new())?;
        }
        let identity = Arc::new(Transcript { session: None, preamble: turns.prefix()? });
        Ok((turns, identity))
    }

    /// How a reply that follows `turns` begins, and its tokens.
    pub(super) fn reply_tokens(&self, reply: Reply, turns: &Turns) -> Result<(Start, Vec<u32>)> {
        let known = |id: &u32| (*id as usize) < self.tokenizer.vocab_size();
        if let Some(sampled) =
            reply.sampled.filter(|sampled| sampled.encoding == self.encoding && sampled.ids.iter().all(known))
        {
            return Ok((if sampled.is_direct { Start::Direct } else { Start::Usual }, sampled.ids));
        }
        let markup = self.dialect.write_reply(&reply.text, &reply.calls, &self.tokenizer);
        if self.reasoning.is_none() {
            return Ok((Start::Usual, self.tokenizer.encode(&markup)?));
        }
        let start = if reply.calls.is_empty() { Start::EarlierAnswer } else { Start::EarlierCalls };
        Ok((start, [self.skip_reasoning(&turns.prompt_for(start)?)?, self.tokenizer.encode(&markup)?].concat()))
    }
}

/// The prompt for a reply to `text` with no system prompt, tools or reasoning.
pub fn direct_prompt(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    let prompt =
        tokenizer.encode_start(&Template::of(tokenizer, false)?.opening(None, &[], &tokenizer.escape(text))?)?;
    let closing = Reasoning::skip(Reasoning::of(tokenizer), &prompt, tokenizer)?;
    let header = tokenizer.encode(&Markup::trusted(dialect::named(dialect::detect(tokenizer)).answer_opening()))?;
    Ok([prompt, closing, header].concat())
}

/// As `direct_prompt`, but a model that can reason is left to.
pub fn reasoning_prompt(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    Ok(tokenizer.encode_start(&Template::of(tokenizer, true)?.opening(None, &[], &tokenizer.escape(text))?)?)
}

/// Makes every string of a tool's description plain text.
fn escaped(value: &Value, tokenizer: &Tokenizer) -> Value {
    let plain = |text: &str| tokenizer.escape(text).as_str().to_owned();
    match value {
        Value::String(text) => plain(text).into(),
        Value::Array(items) => items.iter().map(|item| escaped(item, tokenizer)).collect(),
        Value::Object(members) => members.iter().map(|(key, value)| (plain(key), escaped(value, tokenizer))).collect(),
        other => other.clone(),
    }
}

fn encoding_name(tokenizer: &Tokenizer, dialect: &dyn Dialect) -> String {
    let mut hash = Sha256::new();
    for piece in (0..tokenizer.vocab_size() as u32).map(|id| tokenizer.piece(id)) {
        hash.update((piece.len() as u32).to_le_bytes());
        hash.update(piece);
    }
    format!("{}-{}", dialect.name(), crate::files::hex(&hash.finalize()[..6]))
}
