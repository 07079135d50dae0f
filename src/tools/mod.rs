//! The tools that the model can call.

mod arrange;
mod calculate;
mod change;
pub mod excerpt;
mod external;
mod grep;
mod guides;
mod locate;
pub mod mcp;
mod original;
mod output;
mod read;
mod search;
mod shelf;
mod shell;
#[cfg(test)]
mod tests;

pub use external::External;
pub use grep::NO_MATCH;
pub use guides::{Guide, Guides};
pub use original::Original;
pub use search::overview;
pub use shelf::Shelf;
pub use shell::run_command;

use crate::config::{Allow, Touch};
use crate::engine::Schema;
use crate::files::Stamp;
use crate::policy::{Access, Sandbox, SandboxSettings, Workspace};
use crate::protocol::{Call, ToolSpec};
use anyhow::{Context, Result};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

/// The most bytes of one result that the model is shown: about 1,500 tokens of prose.
pub const RESULT_BYTES: usize = 5000;

/// What tools work in.
#[derive(Clone)]
pub struct Environment {
    pub workspace: Workspace,
    pub sandbox: Arc<Sandbox>,
    /// What commands may do to the workspace.
    pub shell_access: Access,
    pub shelf: Shelf,
    /// `RESULT_BYTES`, or fewer in a small context.
    pub result_bytes: usize,
    /// The task, which decides what is shown of a long text.
    pub focus: String,
    /// Skills' folders, which may be read although they are outside the workspace.
    pub readable: Vec<PathBuf>,
    /// Each file as the model last read or wrote it.
    seen: Arc<Mutex<HashMap<PathBuf, Option<Stamp>>>>,
}

impl Environment {
    pub fn new(workspace: Workspace, sandbox: SandboxSettings, shelf: Shelf) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new(sandbox, workspace.root())?);
        Ok(Self {
            workspace,
            sandbox,
            shell_access: Access::Write,
            shelf,
            result_bytes: RESULT_BYTES,
            focus: String::new(),
            readable: Vec::new(),
            seen: Arc::default(),
        })
    }

    /// `text` as the model is shown it. If that is not all of it, the whole is put on the shelf.
    pub fn shape(&self, text: String) -> Result<String> {
        // A full page of a file comes with a line about the next.
        if text.len() <= self.result_bytes + 200 {
            return Ok(text);
        }
        Ok(self.abridge(&text, &self.shelf.put(&text)?))
    }

    /// Whether `tool` may not read `given` unasked.
    pub fn guards(&self, tool: &str, given: &str) -> bool {
        self.workspace
            .touched(given, Touch::Read)
            .iter()
            .any(|(path, touch)| self.sandbox.rules.guards(tool, path, *touch))
    }

    fn has_read(&self, given: &str) -> bool {
        self.workspace
            .resolve(given)
            .is_ok_and(|path| self.seen.lock().unwrap_or_else(PoisonError::into_inner).contains_key(&path))
    }

    /// For a file that the model last saw at `time`, before this process.
    pub fn note_read_before(&self, given: &str, time: jiff::Timestamp) {
        let Ok(path) = self.workspace.resolve(given) else { return };
        let stamp = Stamp::of(&path).filter(|stamp| time.try_into().is_ok_and(|time| stamp.is_older_than(time)));
        self.note_seen_as(&path, stamp);
    }

    fn note_seen(&self, path: &Path) {
        self.note_seen_as(path, Stamp::of(path));
    }

    /// With no stamp, it counts as changed since.
    fn note_seen_as(&self, path: &Path, stamp: Option<Stamp>) {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner).insert(path.into(), stamp);
    }

    /// Renames, so that what has changed unseen still has under its new name.
    fn rename(&self, source: &Path, target: &Path) -> std::io::Result<()> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        let moved = seen.iter().filter_map(|(path, stamp)| {
            let new = target.components().chain(path.strip_prefix(source).ok()?.components()).collect::<PathBuf>();
            Some((new, *stamp == Stamp::of(path)))
        });
        let moved: Vec<_> = moved.collect();
        std::fs::rename(source, target)?;
        seen.extend(
            moved.into_iter().map(|(path, is_current)| (path.clone(), Stamp::of(&path).filter(|_| is_current))),
        );
        Ok(())
    }

    fn has_changed_unseen(&self, path: &Path) -> bool {
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner).get(path).copied();
        seen.zip(Stamp::of(path)).is_some_and(|(seen, now)| seen != Some(now))
    }

    fn abridge(&self, text: &str, handle: &str) -> String {
        excerpt::abridge(text, handle, &self.focus, self.result_bytes / 6)
    }
}

pub type Work = Box<dyn FnOnce(&AtomicBool) -> Result<String> + Send>;

/// A call that has been worked out but has had no effect yet. What is approved is what runs.
pub struct Action {
    pub needs: Allow,
    /// A diff or a command.
    pub preview: Option<String>,
    /// The paths that it is known to change.
    pub changes: Vec<String>,
    /// The paths that the policy judges it by.
    pub touches: Vec<(PathBuf, Touch)>,
    /// While this is the same, so is the result.
    pub stamp: Option<Stamp>,
    /// Gives the result's text. It stops early when its argument is set.
    pub run: Work,
}

impl Action {
    pub fn reading(run: impl FnOnce(&AtomicBool) -> Result<String> + Send + 'static) -> Self {
        Self {
            needs: Allow::Read,
            preview: None,
            changes: Vec::new(),
            touches: Vec::new(),
            stamp: None,
            run: Box::new(run),
        }
    }

    fn changing(
        preview: String,
        changes: Vec<String>,
        touches: Vec<(PathBuf, Touch)>,
        run: impl FnOnce(&AtomicBool) -> Result<String> + Send + 'static,
    ) -> Self {
        Self { needs: Allow::Edit, preview: Some(preview), changes, touches, ..Self::reading(run) }
    }
}

pub trait Tool {
    fn spec(&self) -> ToolSpec;
    /// The most that any of its calls needs.
    fn needs(&self) -> Allow;
    /// `arguments` fit the spec's schema. An error's text is for the model.
    fn prepare(&self, arguments: &Value, environment: &Environment) -> Result<Action>;
}

/// A built-in tool is the type of its arguments. Doc comments on it are what the model reads.
trait Builtin: JsonSchema + DeserializeOwned + 'static {
    const NAME: &'static str;
    const NEEDS: Allow = Allow::Read;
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
        typed::<search::ListDir>(),
        typed::<search::FindFiles>(),
        typed::<grep::Grep>(),
        typed::<calculate::Calculate>(),
        typed::<change::WriteFile>(),
        typed::<change::EditFile>(),
        typed::<change::AppendFile>(),
        typed::<change::ReplaceAll>(),
        typed::<arrange::MoveFile>(),
        typed::<arrange::CopyFile>(),
        typed::<arrange::DeleteFile>(),
        typed::<shell::Shell>(),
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

    /// Validates the call, whatever constrained it, and works out what it would do.
    pub fn prepare(&self, call: &Call) -> Result<Action> {
        let found = self.tools.iter().find(|(spec, _)| spec.name == call.name);
        let (spec, tool) = found.with_context(|| format!("there is no tool named {}", call.name))?;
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
