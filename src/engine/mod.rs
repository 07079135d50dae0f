//! Tokens in, tokens out: the cache, the grammar and the sampler around a model.

mod grammar;
mod json_rules;
mod sampler;
mod schema;
#[cfg(test)]
mod tests;

pub use grammar::Grammars;
pub use json_rules::literal;
pub use llguidance::Matcher;
pub use sampler::{Sampler, Sampling};
pub use schema::Schema;

use crate::protocol::{Finish, Usage};
use crate::units::milliseconds;
use anyhow::{Context, Result, bail};
use grammar::grammar_error;
use sconce_models::gguf::Gguf;
use sconce_models::tokenizer::Tokenizer;
use sconce_models::{Error, LoadOptions, Logits, Model, Sequence, State};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

/// The most tokens in one forward pass. More would only enlarge the activations.
pub const PASS_TOKENS: usize = 512;
/// The default context is the model's own, up to this.
const LARGEST_DEFAULT_CONTEXT: usize = 32_768;

pub struct Engine {
    model: Model,
    tokenizer: Arc<Tokenizer>,
    grammars: Option<Grammars>,
    state: State,
    context: usize,
}

pub struct Request<'a> {
    pub prompt: &'a [u32],
    pub max_tokens: usize,
    pub grammar: Option<Matcher>,
    pub sampler: &'a mut Sampler,
    pub stop: &'a AtomicBool,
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
}

impl Engine {
    pub fn load(path: &Path, options: &LoadOptions, context: Option<usize>) -> Result<Self> {
        let file = Gguf::open(path)?;
        let (model, tokenizer) = std::thread::scope(|scope| {
            let tokenizer = scope.spawn(|| Tokenizer::from_gguf(&file));
            (Model::load(&file, options), tokenizer.join())
        });
        let (model, tokenizer) = (model?, tokenizer.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        if tokenizer.vocab_size() > model.shape().vocab_size {
            bail!("{} is damaged: it has more tokens than embeddings; download or convert it again", path.display());
        }
        let context = context.unwrap_or(model.shape().context.min(LARGEST_DEFAULT_CONTEXT));
        Ok(Self { state: model.new_state(), model, tokenizer: Arc::new(tokenizer), grammars: None, context })
    }

    pub fn model(&mut self) -> &mut Model {
        &mut self.model
    }

    pub fn tokenizer(&self) -> &Arc<Tokenizer> {
        &self.tokenizer
    }

    /// Built on first use, which plain generation never pays for.
    pub fn grammars(&mut self) -> Result<&Grammars> {
        Ok(match &mut self.grammars {
            Some(grammars) => grammars,
            empty => empty.insert(Grammars::new(&self.tokenizer)?),
        })
    }

    /// Refuses a prompt that leaves no room for a reply.
    pub fn check_room(&self, prompt_tokens: usize) -> Result<()> {
        if prompt_tokens >= self.context {
            let trained = self.model.shape().context;
            let advice = if self.context < trained {
                format!("raise --ctx (up to {trained})")
            } else {
                "use a model with a longer context".into()
            };
            bail!(
                "the prompt has {prompt_tokens} tokens, and the context holds {} with the reply; shorten it, or {advice}",
                self.context
            );
        }
        Ok(())
    }

    /// Continues `prompt`, processing only the part of it that the cache doesn't hold.
    pub fn generate(
        &mut self,
        mut request: Request,
        notify: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Generation> {
        let prompt = request.prompt;
        if prompt.is_empty() {
            bail!("the prompt is empty");
        }
        self.check_room(prompt.len())?;
        // The last token is always processed, because its logits are not kept.
        let reused = self.state.resumable(&prompt[..prompt.len() - 1]);
        self.state.rewind(reused);

        let (mut tokens, start, mut first_token) = (prompt.to_vec(), Instant::now(), None);
        let finish = match self.extend(&mut tokens, &mut request, &mut first_token, notify) {
            Err(error) if matches!(error.downcast_ref(), Some(Error::Interrupted)) => Finish::Interrupted,
            finish => finish?,
        };
        let (ids, first_token) = (tokens.split_off(prompt.len()), first_token.unwrap_or_else(Instant::now));
        let usage = Usage {
            prompt_tokens: prompt.len(),
            reused_tokens: reused,
            generated_tokens: ids.len(),
            prefill_ms: milliseconds(first_token - start),
            decode_ms: milliseconds(first_token.elapsed()),
            ..Usage::default()
        };
        Ok(Generation { ids, finish, usage })
    }

    fn extend(
        &mut self,
        tokens: &mut Vec<u32>,
        request: &mut Request,
        first_token: &mut Option<Instant>,
        notify: &mut dyn FnMut(Update) -> Result<()>,
    ) -> Result<Finish> {
        let (reused, end) =
            (self.state.tokens().len(), self.context.min(tokens.len().saturating_add(request.max_tokens)));
        loop {
            let new = &tokens[self.state.tokens().len()..];
            if first_token.is_none() {
                notify(Update::Prefill { done: self.state.tokens().len() - reused, total: tokens.len() - reused })?;
            }
            let logits = if new.len() > PASS_TOKENS { Logits::None } else { Logits::Last };
            let sequence = Sequence { state: &mut self.state, tokens: &new[..new.len().min(PASS_TOKENS)], logits };
            let logits = self.model.forward(&mut [sequence], request.stop)?;
            if logits.is_empty() {
                continue;
            }
            first_token.get_or_insert_with(Instant::now);
            if tokens.len() == end {
                return Ok(Finish::Length);
            }
            let mask = request.grammar.as_mut().map(Matcher::compute_mask_or_eos).transpose();
            let mask = mask.map_err(grammar_error).context("the grammar failed")?;
            let token = request.sampler.sample(&logits[..self.tokenizer.vocab_size()], mask.as_ref(), tokens);
            let token = token.context("the model's output is not a number; its file may be damaged")?;
            if self.tokenizer.ends().contains(&token) {
                return Ok(Finish::Stop);
            }
            tokens.push(token);
            notify(Update::Token(token))?;
            if let Some(grammar) = &mut request.grammar {
                grammar.consume_token(token).map_err(grammar_error).context("the grammar failed")?;
                if grammar.is_stopped() {
                    return Ok(Finish::Stop);
                }
            }
            if tokens.len() == end {
                return Ok(Finish::Length);
            }
        }
    }
}
