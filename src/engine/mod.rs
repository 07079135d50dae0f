//! Tokens in, tokens out: the cache, the grammar and the sampler around a model.

mod batch;
mod cache;
mod decode;
mod draft;
mod fit;
mod grammar;
mod json_rules;
mod looping;
mod loose_schema;
mod output;
mod params;
pub mod perplexity;
mod python;
mod sampler;
mod schema;
mod score;
mod strings;
mod syntax;
#[cfg(test)]
mod tests;

pub use batch::Batcher;
pub use cache::{StateStore, Transcript};
pub use grammar::Grammars;
pub use json_rules::literal;
pub use llguidance::Matcher;
pub use loose_schema::modernised;
pub use params::{CDATA, PARAM_CLOSE, PARAM_OPEN, spell_param};
pub use sampler::Sampler;
pub use schema::{Schema, bounds_its_lists};
pub use score::{Score, Scoring};
pub use syntax::{GEMMA_QUOTE, Syntax, XML_END, XML_QUOTED, XmlValue, is_bare_key, is_xml_safe, token_or_letters};

use crate::protocol::{Finish, Sampling, Usage};
use anyhow::{Result, bail, ensure};
use cache::PrefixCache;
use draft::Drafter;
use output::Output;
use sconce_models::gguf::Gguf;
use sconce_models::tokenizer::Tokenizer;
use sconce_models::{CacheType, LoadOptions, Model};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

/// The most tokens in one forward pass. More would only enlarge the activations.
pub const PASS_TOKENS: usize = 512;
/// Text has at least a token for every so many bytes.
const MOST_BYTES_PER_TOKEN: usize = 64;
/// The default context is the model's own, up to this.
const LARGEST_DEFAULT_CONTEXT: usize = 32_768;
/// The checkpoints of recurrent layers that the default cache has room for.
const DEFAULT_CHECKPOINTS: usize = 12;
/// The same for the layers that keep only a window.
const DEFAULT_WINDOWS: usize = 6;

#[derive(Clone)]
pub struct EngineOptions {
    pub load: LoadOptions,
    pub context: Option<usize>,
    /// Whether a prompt may start from what earlier ones processed.
    pub reuse: bool,
    /// Memory for that. By default, two full contexts.
    pub cache_bytes: Option<usize>,
    /// The most of the memory beside the weights that `fit` lets the default cache take.
    pub cache_share: f64,
    pub store: Option<StateStore>,
    pub forced_tokens: bool,
    pub drafts: bool,
    pub draft_model: Option<PathBuf>,
}

impl EngineOptions {
    /// Everything on that needs no path.
    pub fn new(load: LoadOptions) -> Self {
        Self {
            load,
            context: None,
            reuse: true,
            cache_bytes: None,
            cache_share: 0.125,
            store: None,
            forced_tokens: true,
            drafts: true,
            draft_model: None,
        }
    }
}

pub struct Engine {
    model: Model,
    tokenizer: Arc<Tokenizer>,
    grammars: Option<Arc<Grammars>>,
    cache: PrefixCache,
    drafter: Drafter,
    drafts: bool,
    forced_tokens: bool,
    context: usize,
    pub parameters: usize,
    /// The parameters that one token uses, which are fewer where there are experts.
    pub active_parameters: usize,
    pub cache_type: CacheType,
    /// What the file's makers recommend, or else greedy.
    pub sampling: Sampling,
}

pub struct Request<'a> {
    pub prompt: &'a [u32],
    pub max_tokens: usize,
    pub grammar: Option<Matcher>,
    pub sampler: &'a mut Sampler,
    pub stop: &'a AtomicBool,
    /// The transcript that this continues. Without one, its state is evicted first and never saved.
    pub transcript: Option<&'a Arc<Transcript>>,
    /// Tokens that the reply is likely to repeat, besides the prompt's. They only serve drafts.
    pub hints: &'a [u32],
    /// Tokens to take in place of the sampled ones, so that a benchmark's work is fixed.
    pub script: Option<&'a [u32]>,
    /// Whether to cut a reply off once it only repeats itself.
    pub ends_loops: bool,
    /// Whether to work out the reply's probability, which costs a mask for each token.
    pub weighs: bool,
    /// Scores need all the logits of every position, so a scored reply gets no drafts and skips no forced token.
    pub scoring: Option<Scoring>,
}

impl<'a> Request<'a> {
    /// With no grammar, and of no transcript.
    pub fn new(prompt: &'a [u32], max_tokens: usize, sampler: &'a mut Sampler, stop: &'a AtomicBool) -> Self {
        Self {
            prompt,
            max_tokens,
            grammar: None,
            sampler,
            stop,
            transcript: None,
            hints: &[],
            script: None,
            ends_loops: false,
            weighs: false,
            scoring: None,
        }
    }
}

pub enum Update {
    /// How many of the prompt's new tokens have been processed.
    Prefill {
        done: usize,
        total: usize,
    },
    Token(u32),
}

pub struct Generation {
    /// Without the token that ended it.
    pub ids: Vec<u32>,
    pub finish: Finish,
    pub usage: Usage,
    /// How likely the model finds this reply among those that the grammar allows, if that was asked for.
    pub probability: Option<f32>,
    /// The tokens that were drafted, right or wrong. `usage` has those that were right.
    pub guessed_tokens: usize,
    /// Those that were asked for: first the prompt's, then one for each of `ids`.
    pub scores: Vec<Score>,
}

impl Engine {
    pub fn load(path: &Path, options: &EngineOptions) -> Result<Self> {
        let file = Gguf::open(path)?;
        let load = LoadOptions { context: options.context.unwrap_or(LARGEST_DEFAULT_CONTEXT), ..options.load };
        let (model, tokenizer) = load_model(&file, &load)?;
        let load_draft_model = |draft: &PathBuf| {
            let (model, theirs) = load_model(&Gguf::open(draft)?, &options.load)?;
            let same = theirs.vocab_size() == tokenizer.vocab_size()
                && (0..theirs.vocab_size() as u32).all(|id| theirs.piece(id) == tokenizer.piece(id));
            ensure!(
                same,
                "{} has another vocabulary than the model, so it can't draft for it; choose one of the same family",
                draft.display()
            );
            Ok(model)
        };
        let draft_model = options.draft_model.as_ref().map(load_draft_model).transpose()?;
        let context = options.context.unwrap_or(model.shape().context.min(LARGEST_DEFAULT_CONTEXT));
        let budget = options.cache_bytes.unwrap_or(
            2 * context * model.cache_bytes_per_token()
                + DEFAULT_WINDOWS * model.window_bytes()
                + DEFAULT_CHECKPOINTS * model.shape().recurrent_bytes(),
        );
        Ok(Self {
            cache: PrefixCache::new(&model, options.reuse.then_some(budget), options.store.clone()),
            drafter: Drafter::new(&model, draft_model, tokenizer.vocab_size()),
            drafts: options.drafts,
            active_parameters: model.shape().active_parameters(&file),
            model,
            tokenizer: Arc::new(tokenizer),
            grammars: None,
            forced_tokens: options.forced_tokens,
            context,
            parameters: file.parameters(),
            cache_type: options.load.cache_type,
            sampling: recommended_sampling(&file),
        })
    }

    pub fn model(&mut self) -> &mut Model {
        &mut self.model
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// Lets drafts guess from replies that were written before this process.
    pub fn draft_from(&mut self, replies: impl Iterator<Item = String>) {
        if self.drafts {
            for tokens in replies.filter_map(|reply| self.tokenizer.encode_text(&reply).ok()) {
                self.drafter.learn_reply(&tokens);
            }
        }
    }

    /// Switches drafts on or off, with nothing learnt so far.
    pub fn restart_drafts(&mut self, are_on: bool) {
        self.drafts = are_on;
        self.drafter.reset();
    }

    /// Built on first use, which plain generation never pays for.
    pub fn grammars(&mut self) -> Result<&Arc<Grammars>> {
        Ok(match &mut self.grammars {
            Some(grammars) => grammars,
            empty => empty.insert(Grammars::new(&self.tokenizer)?.into()),
        })
    }

    pub fn keeps_prompts(&self) -> bool {
        self.cache.is_on()
    }

    pub fn window(&self) -> Window {
        Window { context: self.context, trained: self.model.shape().context }
    }

    /// Continues `prompt`, processing only the part of it that the cache doesn't hold.
    pub fn generate(&mut self, mut request: Request, notify: Notify) -> Result<Generation> {
        self.window().check(request.prompt.len())?;
        let mut jobs = [self.begin(Output::new(&mut request, self.context))?];
        loop {
            self.plan(&mut jobs, request.stop);
            let [job] = &mut jobs;
            if let Err(error) = job.output.updates.drain(..).try_for_each(&mut *notify) {
                job.outcome = Some(Err(error));
            }
            if job.outcome.is_some() {
                let [job] = jobs;
                let generation;
                (generation, *request.sampler) = self.finish(job)?;
                return Ok(generation);
            }
            self.pass(&mut jobs, request.stop);
        }
    }
}

pub type Notify<'a> = &'a mut dyn FnMut(Update) -> Result<()>;

/// An engine that several conversations share.
pub trait Generator: Send + Sync {
    fn generate(&self, request: Request, notify: Notify) -> Result<Generation>;

    /// Several replies to one prompt.
    fn generate_all(&self, requests: Vec<Request>, notify: Notify) -> Result<Vec<Generation>> {
        requests.into_iter().map(|request| self.generate(request, notify)).collect()
    }
}

impl Generator for Mutex<Engine> {
    fn generate(&self, request: Request, notify: Notify) -> Result<Generation> {
        self.lock().unwrap_or_else(PoisonError::into_inner).generate(request, notify)
    }

    fn generate_all(&self, requests: Vec<Request>, notify: Notify) -> Result<Vec<Generation>> {
        self.lock().unwrap_or_else(PoisonError::into_inner).generate_all(requests, notify)
    }
}

/// A prompt that leaves no room for a reply.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the prompt has {tokens} tokens, and the context holds {} with the reply; shorten it, or {}", .window.context, .window.advice())]
pub struct ContextOverflow {
    pub tokens: usize,
    pub window: Window,
}

/// How many tokens the context holds, and how many the model was trained for.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub context: usize,
    trained: usize,
}

impl Window {
    /// Refuses a prompt that is empty, or leaves no room for a reply.
    pub fn check(self, prompt_tokens: usize) -> Result<()> {
        ensure!(prompt_tokens > 0, "the prompt is empty");
        ensure!(prompt_tokens < self.context, ContextOverflow { tokens: prompt_tokens, window: self });
        Ok(())
    }

    /// Refuses a text that is far too long without tokenizing it. The count in the error is then a guess.
    pub fn check_bytes(self, bytes: usize) -> Result<()> {
        ensure!(bytes <= self.context * MOST_BYTES_PER_TOKEN, ContextOverflow { tokens: bytes / 4, window: self });
        Ok(())
    }

    pub fn advice(self) -> String {
        if self.context < self.trained {
            format!("raise --ctx (up to {})", self.trained)
        } else {
            "use a model with a longer context".into()
        }
    }
}

fn recommended_sampling(file: &Gguf) -> Sampling {
    let usual = Sampling::default();
    let number = |key: &str, range: std::ops::RangeInclusive<f32>| {
        file.optional::<f32>(&format!("general.sampling.{key}")).ok().flatten().filter(|number| range.contains(number))
    };
    Sampling {
        repeat_penalty: number("penalty_repeat", 0.5..=2.0).unwrap_or(usual.repeat_penalty),
        temperature: number("temp", 0.0..=2.0).unwrap_or(usual.temperature),
        top_k: number("top_k", 0.0..=1e6).map_or(usual.top_k, |count| count as usize),
        top_p: number("top_p", 0.0..=1.0).unwrap_or(usual.top_p),
        min_p: number("min_p", 0.0..=1.0).unwrap_or(usual.min_p),
        ..usual
    }
}

fn load_model(file: &Gguf, options: &LoadOptions) -> Result<(Model, Tokenizer)> {
    let (model, tokenizer) = std::thread::scope(|scope| {
        let tokenizer = scope.spawn(|| Tokenizer::from_gguf(file));
        (Model::load(file, options), tokenizer.join())
    });
    let (model, tokenizer) = (model?, tokenizer.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
    if tokenizer.vocab_size() > model.shape().vocab_size {
        bail!("{} is damaged: it has more tokens than embeddings; download or convert it again", file.path().display());
    }
    Ok((model, tokenizer))
}
