//! Questions that the harness asks aside, each with an answer of a fixed form.

use crate::engine::literal;
use serde::Deserialize;

/// What a kind of question is asked after. It is the same every time, so it comes from the cache.
#[derive(Deserialize)]
pub struct Brief {
    pub instructions: String,
    /// Questions with their answers.
    #[serde(default)]
    pub examples: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// One of these words, after a lead that is given.
    Choice(&'a str, &'a [&'a str]),
    /// The rest of a line whose lead is given.
    Line(&'a str),
    Text,
    /// At most this many short lines, each after "- ".
    List(usize),
    /// These very pieces, as a list: the model only chooses before which of them a new item begins.
    Cuts(&'a [&'a str]),
    /// Text between an opening that is given and the last closing.
    Between(&'a str, &'a str),
}

pub struct Question<'a> {
    pub brief: &'a Brief,
    pub text: &'a str,
    pub form: Form<'a>,
    pub max_tokens: usize,
}

impl Form<'_> {
    pub(super) fn grammar(&self) -> String {
        match self {
            Self::Choice(lead, options) => {
                format!(
                    "start: {}",
                    options.iter().map(|option| literal(&format!("{lead} {option}"))).collect::<Vec<_>>().join(" | ")
                )
            }
            Self::Line(lead) => format!(r"start: {} / [^\n]+/", literal(lead)),
            Self::Text => r"start: /[^\s<](?s:.*)/".into(),
            Self::List(most) => format!("start: ITEM (\"\\n\" ITEM){{0,{}}}\nITEM: /- [^\\n]{{3,200}}/", most - 1),
            Self::Cuts(pieces) => {
                let rest = pieces[1..].iter().map(|piece| {
                    format!(" ({} | {})", literal(piece), literal(&format!("\n- {}", piece.trim_start())))
                });
                format!("start: TEXT\nTEXT: {}{}", literal(&format!("- {}", pieces[0])), rest.collect::<String>())
            }
            Self::Between(opening, closing) => {
                format!("start: {} BODY\nBODY: /(?s:.*)/ {} /(?s:.{{0,200}})/", literal(opening), literal(closing))
            }
        }
    }

    /// The answer in a finished reply.
    pub(super) fn read(&self, text: &str) -> Option<String> {
        match self {
            Self::Between(opening, closing) => Some(text.strip_prefix(opening)?.rsplit_once(closing)?.0.into()),
            Self::Choice(lead, _) | Self::Line(lead) => Some(text.strip_prefix(lead)?.trim().into()),
            _ => Some(text.trim().into()),
        }
    }
}
