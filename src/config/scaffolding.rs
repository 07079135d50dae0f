//! How much help a model gets from the harness.

use clap::ValueEnum;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::str::FromStr;

/// `docs/agent.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Aid {
    Examples,
    Reminders,
    Triage,
    Narrowing,
    Rewind,
    Split,
    Grounding,
    Evidence,
    FirstTool,
}

/// One word of `--scaffolding`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Adjustment {
    Nothing,
    With(Aid),
    Without(Aid),
    /// A stored setting for an aid that there no longer is.
    Retired,
}

const RETIRED: [&str; 3] = ["attach", "rewrite", "thought"];

impl FromStr for Adjustment {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let aid = |name: &str| {
            Aid::from_str(name, true).map_err(|_| {
                let all = Scaffolding(Aid::value_variants().iter().copied().collect());
                format!("give none, or one of {}, with or without no- before it", all.names().join(", "))
            })
        };
        match word.trim() {
            "none" => Ok(Self::Nothing),
            word => {
                word.strip_prefix("no-").map_or_else(|| aid(word).map(Self::With), |name| aid(name).map(Self::Without))
            }
        }
    }
}

impl TryFrom<String> for Adjustment {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        let name = word.trim().trim_start_matches("no-").to_lowercase();
        if RETIRED.contains(&name.as_str()) { Ok(Self::Retired) } else { word.parse() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Scaffolding(BTreeSet<Aid>);

impl Scaffolding {
    /// An aid that this release doesn't have is left out.
    pub fn named(names: &[String]) -> Self {
        names.iter().filter_map(|name| name.parse().ok()).collect()
    }

    pub fn without(&self, aids: &[Aid]) -> Self {
        Self(self.0.iter().copied().filter(|aid| !aids.contains(aid)).collect())
    }

    pub fn has(&self, aid: Aid) -> bool {
        self.0.contains(&aid)
    }

    /// Whether the harness chooses skills, roles and external tools for the model, which would call them at random.
    pub fn leads(&self) -> bool {
        self.has(Aid::Triage) || self.has(Aid::Narrowing)
    }

    /// Whether the model is trusted to do a whole task in the loop, and gets the room for that.
    pub fn works_in_the_loop(&self) -> bool {
        self.has(Aid::Evidence) || !self.leads() && !self.has(Aid::Examples)
    }

    pub fn names(&self) -> Vec<String> {
        self.0.iter().filter_map(Aid::to_possible_value).map(|value| value.get_name().into()).collect()
    }
}

/// Applies each in turn, beginning with no help at all.
impl FromIterator<Adjustment> for Scaffolding {
    fn from_iter<T: IntoIterator<Item = Adjustment>>(adjustments: T) -> Self {
        let mut aids = BTreeSet::new();
        for adjustment in adjustments {
            match adjustment {
                Adjustment::Nothing => aids.clear(),
                Adjustment::Retired => {}
                Adjustment::With(aid) => _ = aids.insert(aid),
                Adjustment::Without(aid) => _ = aids.remove(&aid),
            }
        }
        Self(aids)
    }
}
