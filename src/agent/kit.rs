//! What an agent has besides its built-in tools, and what its preamble says of that.

use super::{delegating, recalling, remembering, steering};
use crate::config::{Aid, MemoryMode, Scaffolding};
use crate::protocol::ToolSpec;
use crate::tools::{self, External, Guide, Guides, Tool, spec_of};
use crate::units::brief;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub const LOAD_TOOLS: &str = "load_tools";
pub const USE_SKILL: &str = "use_skill";
/// With more bytes of schemas than this, the preamble only has an index of the tools.
const DECLARED_BYTES: usize = 4000;
const INDEX_BYTES: usize = 3000;
pub const HEADINGS: [&str; 3] =
    ["\n\nThe project's instructions:\n", "\n\nSkills, for use_skill:", "\n\nMore tools, for load_tools:\n"];

/// Get the descriptions of tools from the index, after which they can be called. Give their names, or words to search for.
#[derive(Deserialize, JsonSchema)]
pub struct LoadTools {
    #[schemars(length(min = 1, max = 8))]
    pub names: Vec<String>,
}

/// Get a skill's instructions, and then follow them.
#[derive(Deserialize, JsonSchema)]
pub struct UseSkill {
    pub name: String,
}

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

pub(super) fn names(guides: &[Guide]) -> Vec<&str> {
    guides.iter().map(|guide| guide.name.as_str()).collect()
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
        let steering = [
            steering::ASK,
            steering::PLAN,
            recalling::RECALL,
            remembering::REMEMBER,
            LOAD_TOOLS,
            USE_SKILL,
            delegating::DELEGATE,
        ];
        steering.contains(&name)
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
        let defers = self.defers(scaffolding);
        tools.retain(|tool| !defers || self.external(&tool.name).is_none());
        // A small model that has seen any tool declared refuses whatever no tool fits.
        tools.extend((self.has_files || !scaffolding.has(Aid::Narrowing)).then(steering::ask_spec));
        tools.extend((!scaffolding.has(Aid::Split) && self.has_files).then(steering::plan_spec));
        tools.extend((memory != MemoryMode::Off).then(recalling::spec));
        // The harness makes these calls for a small model, which would otherwise make them at random.
        if !scaffolding.has(Aid::Narrowing) {
            let Guides { skills, roles, .. } = &self.guides;
            tools.extend((memory == MemoryMode::On).then(remembering::spec));
            tools.extend(defers.then(|| spec_of::<LoadTools>(LOAD_TOOLS)));
            tools.extend((!skills.is_empty()).then(|| self.skill_spec()));
            tools.extend((!roles.is_empty()).then(|| delegating::spec(roles)));
        }
        tools
    }

    pub(super) fn skill_spec(&self) -> ToolSpec {
        let mut spec = spec_of::<UseSkill>(USE_SKILL);
        spec.parameters["properties"]["name"]["enum"] = json!(names(&self.guides.skills));
        spec
    }

    /// What follows the system prompt.
    pub fn preamble(&self, scaffolding: &Scaffolding) -> String {
        let (mut text, Guides { instructions, skills, .. }) = (String::new(), &self.guides);
        if !instructions.is_empty() {
            text.extend([HEADINGS[0], instructions]);
        }
        if !skills.is_empty() && !scaffolding.has(Aid::Narrowing) {
            text += HEADINGS[1];
            text.extend(skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)));
        }
        if self.defers(scaffolding) && !scaffolding.has(Aid::Narrowing) {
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
