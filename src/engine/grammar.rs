//! Compiles grammars against a model's vocabulary, through llguidance.

use super::json_rules::{self, Rigour};
use super::{Schema, Syntax};
use anyhow::{Result, anyhow, bail};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{SimpleVob, TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};
use sconce_models::tokenizer::Tokenizer;
use serde_json::Value;
use std::sync::Arc;

/// llguidance gives its lexer a budget of work that only a mask renews, and checking single tokens spends it.
pub(super) const TOKENS_BETWEEN_MASKS: usize = 16;

pub struct Grammars {
    factory: ParserFactory,
}

/// Lark rules for the values of a schema.
pub struct JsonRules {
    pub text: String,
    /// Why the rules allow more than the schema, if they do. Values must then be checked afterwards.
    pub relaxed: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("no value can fit the schema ({0})")]
struct Unsatisfiable(String);

impl Grammars {
    pub fn new(tokenizer: &Arc<Tokenizer>) -> Result<Self> {
        let spelling = |id: u32| match tokenizer.is_text(id) {
            true => tokenizer.piece(id).to_vec(),
            false => [&[TokTrie::SPECIAL_TOKEN_MARKER], tokenizer.piece(id)].concat(),
        };
        let size = tokenizer.vocab_size() as u32;
        let trie =
            TokTrie::from(&TokRxInfo::new(size, tokenizer.ends()[0]), &(0..size).map(spelling).collect::<Vec<_>>());
        let vocabulary: TokEnv =
            Arc::new(Vocabulary { trie: trie.with_eos_tokens(tokenizer.ends()), tokenizer: Arc::clone(tokenizer) });
        let mut factory = ParserFactory::new_simple(&vocabulary)?;
        factory.quiet();
        Ok(Self { factory })
    }

    pub fn compile(&self, lark: &str) -> Result<Matcher> {
        let mut matcher = Matcher::new(self.factory.create_parser(TopLevelGrammar::from_lark(lark.into())));
        // Some grammars only hit a limit once they are used.
        matcher.compute_mask_or_eos().map_err(grammar_error)?;
        Ok(matcher)
    }

    /// Whether all of `text` is a sentence of the grammar.
    pub fn accepts(&self, lark: &str, text: &[u32]) -> Result<bool> {
        let mut matcher = self.compile(lark)?;
        Ok(Self::advance(&mut matcher, text).is_ok() && matcher.is_accepting().unwrap_or(false))
    }

    /// Moves past tokens that were not sampled.
    pub fn advance(matcher: &mut Matcher, tokens: &[u32]) -> Result<()> {
        for tokens in tokens.chunks(TOKENS_BETWEEN_MASKS) {
            matcher.consume_tokens(tokens).map_err(grammar_error)?;
            if !matcher.is_stopped() {
                matcher.compute_mask().map_err(grammar_error)?;
            }
        }
        Ok(())
    }

    /// Rules that define `name`, and enforce as much of `schema` as a grammar can. They leave out the optional properties
    /// that no value can fit.
    pub fn json_rules(&self, name: &str, schema: &Schema, syntax: Syntax) -> Result<JsonRules> {
        match self.strictest_rules(name, schema.json(), syntax) {
            Err(error) if error.is::<Unsatisfiable>() => {
                let is_unfit = |part: &Value| {
                    self.strictest_rules(name, part, Syntax::Json).is_err_and(|error| error.is::<Unsatisfiable>())
                };
                self.strictest_rules(name, &json_rules::without_optional(schema.json(), is_unfit), syntax)
            }
            outcome => outcome,
        }
    }

    fn strictest_rules(&self, name: &str, schema: &Value, syntax: Syntax) -> Result<JsonRules> {
        let mut relaxed = None;
        for rigour in [Rigour::Exact, Rigour::Supported, Rigour::Structure] {
            let text = json_rules::write(name, schema, rigour, syntax);
            match self.compile(&format!("start: {name}\n{text}")) {
                Ok(_) => return Ok(JsonRules { text, relaxed }),
                Err(error) if error.to_string().contains("Unsatisfiable") => bail!(Unsatisfiable(error.to_string())),
                Err(error) => _ = relaxed.get_or_insert(error.to_string()),
            }
        }
        bail!("the schema can't be written as a grammar ({})", relaxed.unwrap_or_default())
    }
}

pub(super) fn allows(grammar: &mut Matcher, token: u32) -> bool {
    grammar.validate_tokens(&[token]).is_ok_and(|valid| valid == 1)
}

/// The mask, if it allows so few tokens that only their logits are worth computing.
pub(super) fn few_allowed(grammar: &mut Matcher, vocab_size: usize) -> Option<SimpleVob> {
    // The mask of free text is dear, and checking a few tokens from across the vocabulary is not.
    if (1..8).any(|eighth| allows(grammar, (vocab_size * eighth / 8) as u32)) {
        return None;
    }
    grammar.compute_mask_or_eos().ok().filter(|mask| mask.num_set() <= vocab_size / 64)
}

/// llguidance follows the reason with the grammar and the parser's state.
pub(super) fn grammar_error(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    let line = text.lines().next().unwrap_or_default();
    let reason = line.split_once("failed to compile JSON schema: ").map_or(line, |(_, reason)| reason);
    anyhow!(crate::units::brief(reason, 300))
}

struct Vocabulary {
    trie: TokTrie,
    tokenizer: Arc<Tokenizer>,
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        let encode = |text: &str| {
            self.tokenizer.encode_text(text).unwrap_or_else(|_| self.trie.greedy_tokenize(text.as_bytes()))
        };
        self.trie.tokenize_with_greedy_fallback(bytes, encode)
    }
}
