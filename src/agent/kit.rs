//! What an agent has besides its built-in tools, and what its preamble says of that.

use super::declarations;
use crate::config::{Aid, MemoryMode, Scaffolding};
use crate::memory::terms::Terms;
use crate::protocol::ToolSpec;
use crate::protocol::tool_names::{READERS, SAVE_QUERY, SEARCH, SHELL_JOB, STAND_INS};
use crate::tools::{self, External, Guides, Tool};
use crate::units::brief;
use serde_json::json;
use std::collections::HashSet;

const CANDIDATES: usize = 4;
/// With more bytes of schemas than this, the preamble only has an index of the tools.
const DECLARED_BYTES: usize = 4000;
const INDEX_BYTES: usize = 3000;
pub const HEADINGS: [&str; 3] =
    ["\n\nThe project's instructions:\n", "\n\nSkills, for use_skill:", "\n\nMore tools, for load_tools:\n"];

#[derive(Clone)]
pub struct Kit {
    /// Whether it has the built-in tools, and so works on files.
    pub has_files: bool,
    pub external: Vec<External>,
    pub guides: Guides,
    /// Files that decide what its external tools run, outside the sandbox.
    pub programs: Vec<std::path::PathBuf>,
}

impl Default for Kit {
    fn default() -> Self {
        Self { has_files: true, external: Vec::new(), guides: Guides::default(), programs: Vec::new() }
    }
}

/// The few of `tools` that share the most words with `text`, each with its score. A word of the name counts double.
pub fn likeliest(tools: impl Iterator<Item = ToolSpec>, text: &str) -> Vec<(usize, ToolSpec)> {
    let wanted = stems(text);
    let shared = |text: &str| stems(text).intersection(&wanted).count();
    let mut scored: Vec<_> =
        tools.map(|tool| (2 * shared(&tool.name) + shared(&brief(&tool.description, 200)), tool)).collect();
    scored.sort_by_key(|(score, tool)| (std::cmp::Reverse(*score), tool.name.len()));
    scored.truncate(CANDIDATES);
    scored
}

pub fn stems(text: &str) -> HashSet<String> {
    Terms::of(&text.replace('_', " ")).all.into_iter().collect()
}

impl Kit {
    pub fn add(&mut self, tool: External) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_taken(&tool.spec.name), "another tool has that name");
        tool.check().map(|()| self.external.push(tool))
    }

    /// Whether `/NAME` calls a skill or a role.
    pub fn has_guide(&self, name: &str) -> bool {
        self.guides.skills.iter().chain(&self.guides.roles).any(|guide| guide.name == name)
    }

    pub fn tools(&self) -> Vec<Box<dyn Tool>> {
        tools::builtin()
            .into_iter()
            .filter(|_| self.has_files)
            .chain(self.external.iter().map(|tool| Box::new(tool.clone()) as _))
            .collect()
    }

    pub fn external(&self, name: &str) -> Option<&External> {
        self.external.iter().find(|tool| tool.spec.name == name)
    }

    /// Whether a tool, of any agent, could have this name already.
    pub fn is_taken(&self, name: &str) -> bool {
        declarations::NAMES.contains(&name)
            || self.external(name).is_some()
            || tools::builtin().iter().any(|tool| tool.spec().name == name)
    }

    /// Whether an external tool is only described once it is asked for, so that the preamble stays short.
    pub fn defers(&self, scaffolding: &Scaffolding) -> bool {
        let bytes: usize = self.external.iter().map(|tool| json!(tool.spec).to_string().len()).sum();
        !self.external.is_empty() && (scaffolding.has(Aid::Narrowing) || bytes > DECLARED_BYTES)
    }

    /// What a conversation must declare, of `tools` and of those that steer the loop.
    pub fn declared(&self, mut tools: Vec<ToolSpec>, scaffolding: &Scaffolding, memory: MemoryMode) -> Vec<ToolSpec> {
        let (defers, is_led) = (self.defers(scaffolding), scaffolding.leads());
        let (skills, roles) = (&self.guides.offered_skills(), &self.guides.roles);
        if defers {
            tools.retain(|tool| self.external(&tool.name).is_none());
        }
        if scaffolding.works_in_the_loop() {
            tools.retain(|tool| !STAND_INS.contains(&tool.name.as_str()));
        } else if scaffolding.has(Aid::Examples) {
            // No example shows these, and a model that needs examples would misuse them.
            tools.retain(|tool| !READERS.contains(&tool.name.as_str()));
        } else if scaffolding.has(Aid::Triage) {
            // Questions go to the workflows, which call the others.
            tools.retain(|tool| !READERS.contains(&tool.name.as_str()) || tool.name == SEARCH);
        }
        tools.retain(|tool| ![SHELL_JOB, SAVE_QUERY].contains(&tool.name.as_str()) || scaffolding.works_in_the_loop());
        // A small model that has seen any tool declared refuses whatever no tool fits.
        if self.has_files || !scaffolding.has(Aid::Narrowing) {
            tools.push(declarations::ask_user());
        }
        if self.has_files && !scaffolding.has(Aid::Split) {
            tools.push(declarations::plan());
        }
        if memory != MemoryMode::Off {
            tools.push(declarations::recall());
        }
        if memory == MemoryMode::On && !is_led {
            tools.push(declarations::remember());
        }
        if defers && !is_led {
            tools.push(declarations::load_tools());
        }
        if !skills.is_empty() && !is_led {
            tools.push(declarations::use_skill(skills));
        }
        if !roles.is_empty() && !is_led {
            tools.push(declarations::delegate(roles));
        }
        tools
    }

    /// What follows the system prompt.
    pub fn preamble(&self, scaffolding: &Scaffolding) -> String {
        let (mut text, instructions, skills) = (String::new(), &self.guides.instructions, self.guides.offered_skills());
        if !instructions.is_empty() {
            text.extend([HEADINGS[0], instructions]);
        }
        if !skills.is_empty() && !scaffolding.leads() {
            text += HEADINGS[1];
            text.extend(skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)));
        }
        if self.defers(scaffolding) && !scaffolding.leads() {
            text.extend([HEADINGS[2], &self.index()]);
        }
        // These would mark the place of the tools.
        text.replace("{{ ", "{{")
    }

    /// Each tool with a few words if there is room, or else as many names as fit.
    fn index(&self) -> String {
        let lines = |words: usize| {
            self.external
                .iter()
                .map(move |tool| format!("{}: {}", tool.spec.name, brief(&tool.spec.description, words)))
        };
        if let Some(index) = [120, 50]
            .map(|words| lines(words).collect::<Vec<_>>().join("\n"))
            .into_iter()
            .find(|index| index.len() <= INDEX_BYTES)
        {
            return index;
        }
        let (mut index, mut server) = (String::new(), None);
        for (listed, tool) in self.external.iter().enumerate() {
            if index.len() > INDEX_BYTES {
                return format!("{index}, and {} more", self.external.len() - listed);
            }
            let (prefix, name) = tool.spec.name.split_once("__").unwrap_or(("", &tool.spec.name));
            index += &match server.replace(prefix) == Some(prefix) {
                true => format!(" {name}"),
                false if prefix.is_empty() => format!("\n{name}"),
                false => format!("\nEach after {prefix}__: {name}"),
            };
        }
        index.trim_start().into()
    }
}
