//! The tools that the model can call.

mod arrange;
mod calculate;
mod change;
mod compare;
mod differences;
mod environment;
pub mod excerpt;
mod external;
mod grep;
mod guides;
mod history;
mod jobs;
mod lines;
mod listing;
mod locate;
mod masks;
pub mod mcp;
mod original;
mod output;
mod process;
mod query;
mod read;
mod save_query;
mod search;
mod shelf;
mod shell;
mod spelling;
#[cfg(test)]
mod tests;
mod trial;

pub use arrange::Arrangement;
pub use environment::{Audience, Environment, RESULT_BYTES};
pub use external::External;
pub use guides::{Guide, Guides};
pub use jobs::Jobs;
pub use listing::{layout, overview};
pub use masks::{Masks, mask_in};
pub use original::Original;
pub use output::{Data, Output, Passage, Ran};
pub use process::run_command;
pub use shelf::Shelf;
pub use trial::Trial;

use crate::config::{Allow, Touch};
use crate::engine::Schema;
use crate::files::Stamp;
use crate::protocol::{Call, FileDiff, ToolSpec};
use crate::stage::{self, Stage};
use crate::units::brief;
use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

pub type Work = Box<dyn FnOnce(&AtomicBool) -> Result<Output> + Send>;

/// A call that has been worked out but has had no effect yet. What is approved is what runs.
pub struct Action {
    pub needs: Allow,
    /// A diff or a command.
    pub preview: Option<String>,
    /// The same diff, by file.
    pub files: Vec<FileDiff>,
    /// The tools whose rules apply, where that is not just its own.
    pub acts_as: Vec<&'static str>,
    /// The paths that the policy judges it by.
    pub touches: Vec<(PathBuf, Touch)>,
    /// While this is the same, so is the result.
    pub stamp: Option<Stamp>,
    /// The shell command, which the policy's rules for commands judge.
    pub command: Option<String>,
    /// Whether that runs on a private copy.
    pub is_trial: bool,
    /// Reasons to ask whatever is allowed. Each completes "Note that …".
    pub risks: Vec<String>,
    /// It stops early when its argument is set.
    pub run: Work,
}

impl Action {
    pub fn reading<T: Into<Output>>(run: impl FnOnce(&AtomicBool) -> Result<T> + Send + 'static) -> Self {
        Self {
            needs: Allow::Read,
            preview: None,
            files: Vec::new(),
            acts_as: Vec::new(),
            touches: Vec::new(),
            stamp: None,
            command: None,
            is_trial: false,
            risks: Vec::new(),
            run: Box::new(|stop| run(stop).map(Into::into)),
        }
    }

    /// A tool never writes. It gives a stage, which is applied once its call has been allowed.
    pub fn staged(environment: &Environment, stage: Stage, touches: Vec<(PathBuf, Touch)>, result: String) -> Self {
        let (files, risks) = (stage.file_diffs(), stage.risks(&environment.sandbox.rules, &touches));
        let preview = Some(stage::joined(&files));
        let output = Output { text: result, data: Data::Staged(stage.into()) };
        Self { needs: Allow::Edit, preview, files, touches, risks, ..Self::reading(|_| Ok(output)) }
    }
}

pub trait Tool {
    fn spec(&self) -> ToolSpec;
    /// The most that any of its calls needs.
    fn needs(&self) -> Allow;
    /// Whether the model knows the file at `path` as it is, once a call has succeeded.
    fn shows_file(&self) -> bool {
        false
    }
    /// Whether it is one of Sconce's own, whose arguments are all named in its spec.
    fn is_builtin(&self) -> bool {
        false
    }
    /// `arguments` fit the spec's schema. An error's text is for the model.
    fn prepare(&self, arguments: &Value, environment: &Environment) -> Result<Action>;
}

/// A built-in tool is the type of its arguments. Doc comments on it are what the model reads.
trait Builtin: JsonSchema + DeserializeOwned + 'static {
    const NAME: &'static str;
    const NEEDS: Allow = Allow::Read;
    const SHOWS_FILE: bool = false;
    fn prepare(self, environment: &Environment) -> Result<Action>;
}

/// The spec of a tool whose arguments are a `T`.
pub fn spec_of<T: JsonSchema>(name: &str) -> ToolSpec {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema =
        settings.with_transform(RecursiveTransform(trim)).into_generator().into_root_schema_for::<T>().to_value();
    let mut parameters = serde_json::json!({"type": "object"});
    let keywords = schema.as_object().into_iter().flatten();
    for (keyword, value) in
        keywords.filter(|(keyword, _)| !["$schema", "title", "description"].contains(&keyword.as_str()))
    {
        parameters[keyword] = value.clone();
    }
    // A plain struct says that it has no more, and none that is needed.
    if parameters.as_object().is_some_and(|keywords| keywords.len() == 1) {
        parameters["properties"] = serde_json::json!({});
    }
    if parameters["properties"].is_object() && parameters["required"].is_null() {
        parameters["required"] = serde_json::json!([]);
    }
    ToolSpec {
        name: name.into(),
        description: schema["description"].as_str().unwrap_or_default().replace('\n', " "),
        parameters,
    }
}

/// Every token of a schema is paid for in each run, so only what helps the model is kept.
fn trim(schema: &mut schemars::Schema) {
    schema.remove("format");
    schema.remove("default");
    if let Some(kinds @ Value::Array(_)) = schema.get_mut("type") {
        *kinds = kinds[0].take();
    }
}

struct Typed<T>(std::marker::PhantomData<T>);

impl<T: Builtin> Tool for Typed<T> {
    fn spec(&self) -> ToolSpec {
        spec_of::<T>(T::NAME)
    }

    fn needs(&self) -> Allow {
        T::NEEDS
    }

    fn shows_file(&self) -> bool {
        T::SHOWS_FILE
    }

    fn is_builtin(&self) -> bool {
        true
    }

    fn prepare(&self, arguments: &Value, environment: &Environment) -> Result<Action> {
        T::deserialize(arguments)?.prepare(environment)
    }
}

pub fn builtin() -> Vec<Box<dyn Tool>> {
    fn typed<T: Builtin>() -> Box<dyn Tool> {
        Box::new(Typed::<T>(std::marker::PhantomData))
    }
    vec![
        typed::<read::ReadFile>(),
        typed::<listing::ListDir>(),
        typed::<listing::FindFiles>(),
        typed::<grep::Grep>(),
        typed::<search::Search>(),
        typed::<search::Outline>(),
        typed::<query::QueryTables>(),
        typed::<compare::CompareFiles>(),
        typed::<history::ReadGit>(),
        typed::<calculate::Calculate>(),
        typed::<change::WriteFile>(),
        typed::<change::EditFile>(),
        typed::<change::AppendFile>(),
        typed::<change::ReplaceAll>(),
        typed::<save_query::SaveQuery>(),
        typed::<arrange::MoveFile>(),
        typed::<arrange::CopyFile>(),
        typed::<arrange::DeleteFile>(),
        typed::<shell::Shell>(),
        typed::<jobs::ShellJob>(),
    ]
}

pub struct Toolbox {
    pub environment: Environment,
    tools: Vec<(ToolSpec, Box<dyn Tool>)>,
}

impl Toolbox {
    pub fn new(tools: Vec<Box<dyn Tool>>, environment: Environment) -> Self {
        Self { environment, tools: tools.into_iter().map(|tool| (tool.spec(), tool)).collect() }
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(|(spec, _)| spec.clone()).collect()
    }

    pub fn needs(&self, name: &str) -> Option<Allow> {
        self.tools.iter().find(|(spec, _)| spec.name == name).map(|(_, tool)| tool.needs())
    }

    pub fn shows_file(&self, name: &str) -> bool {
        self.tools.iter().any(|(spec, tool)| spec.name == name && tool.shows_file())
    }

    /// The arguments of the built-in tool with this name.
    fn arguments_of(&self, name: &str) -> Option<&serde_json::Map<String, Value>> {
        let (spec, _) = self.tools.iter().find(|(spec, tool)| spec.name == name && tool.is_builtin())?;
        spec.parameters["properties"].as_object()
    }

    /// Gives the arguments of a built-in tool's call their own names.
    pub fn respell(&self, call: &mut Call) {
        if let (Some(properties), Value::Object(arguments)) = (self.arguments_of(&call.name), &mut call.arguments) {
            *arguments = spelling::respell(std::mem::take(arguments), properties);
        }
    }

    /// Validates the call, whatever constrained it, and works out what it would do.
    pub fn prepare(&self, call: &Call) -> Result<Action> {
        let found = self.tools.iter().find(|(spec, _)| spec.name == call.name);
        let (spec, tool) = found.with_context(|| format!("there is no tool named {}", call.name))?;
        if let (Some(known), Some(given)) = (self.arguments_of(&call.name), call.arguments.as_object())
            && let Some(unknown) = given.keys().find(|name| !known.contains_key(*name))
        {
            let known: Vec<&str> = known.keys().map(String::as_str).collect();
            bail!("wrong arguments: {} has no `{}`; it takes {}", call.name, brief(unknown, 40), known.join(", "));
        }
        validate(spec, call)?;
        // Why a change fails can say what is in the file.
        let is_guarded = || {
            tool.needs() == Allow::Edit
                && call
                    .text("path")
                    .is_some_and(|path| self.environment.guards(&call.name, path) && !self.environment.has_read(path))
        };
        tool.prepare(&call.arguments, &self.environment).map_err(|error| {
            if is_guarded() { anyhow::anyhow!("that can't be done; read the file first") } else { error }
        })
    }
}

pub fn validate(spec: &ToolSpec, call: &Call) -> Result<()> {
    Schema::new(spec.parameters.clone())?.check(&call.arguments).context("wrong arguments")
}
