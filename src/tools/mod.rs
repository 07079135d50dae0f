//! The tools that the model can call.

mod change;
mod output;
mod read;
mod search;
mod shell;
#[cfg(test)]
mod tests;

pub use search::overview;

use crate::config::Allow;
use crate::engine::Schema;
use crate::policy::Workspace;
use crate::protocol::{Call, ToolSpec};
use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What tools work in.
#[derive(Clone)]
pub struct Environment {
    pub workspace: Workspace,
    pub shell_timeout: Duration,
}

pub type Work = Box<dyn FnOnce(&AtomicBool) -> Result<String> + Send>;

/// A call that has been worked out but has had no effect yet. What is approved is what runs.
pub struct Action {
    pub needs: Allow,
    /// A diff or a command.
    pub preview: Option<String>,
    /// Gives the result's text. It stops early when its argument is set.
    pub run: Work,
}

impl Action {
    fn reading(run: impl FnOnce(&AtomicBool) -> Result<String> + Send + 'static) -> Self {
        Self { needs: Allow::Read, preview: None, run: Box::new(run) }
    }
}

pub trait Tool {
    fn spec(&self) -> ToolSpec;
    /// `arguments` fit the spec's schema. An error's text is for the model.
    fn prepare(&self, arguments: &Value, environment: &Environment) -> Result<Action>;
}

/// A built-in tool is the type of its arguments. Doc comments on it are what the model reads.
trait Builtin: JsonSchema + DeserializeOwned + 'static {
    const NAME: &'static str;
    fn prepare(self, environment: &Environment) -> Result<Action>;
}

struct Typed<T>(std::marker::PhantomData<T>);

impl<T: Builtin> Tool for Typed<T> {
    fn spec(&self) -> ToolSpec {
        let schema = schemars::schema_for!(T).to_value();
        let mut properties = schema["properties"].clone();
        // Every token here is paid for in each run, so only what helps the model is kept.
        for property in
            properties.as_object_mut().into_iter().flatten().filter_map(|(_, property)| property.as_object_mut())
        {
            property.retain(|keyword, _| !["format", "default"].contains(&keyword.as_str()));
            if let Some(kinds @ Value::Array(_)) = property.get_mut("type") {
                *kinds = kinds[0].take();
            }
        }
        let required = schema.get("required").cloned().unwrap_or_else(|| Value::Array(Vec::new()));
        ToolSpec {
            name: T::NAME.into(),
            description: schema["description"].as_str().unwrap_or_default().replace('\n', " "),
            parameters: serde_json::json!({"type": "object", "properties": properties, "required": required}),
        }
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
        typed::<search::Grep>(),
        typed::<change::WriteFile>(),
        typed::<change::EditFile>(),
        typed::<shell::Shell>(),
    ]
}

pub struct Toolbox {
    pub environment: Environment,
    specs: Vec<ToolSpec>,
    tools: Vec<Box<dyn Tool>>,
}

impl Toolbox {
    pub fn new(tools: Vec<Box<dyn Tool>>, environment: Environment) -> Self {
        Self { environment, specs: tools.iter().map(|tool| tool.spec()).collect(), tools }
    }

    pub fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// Validates the call, whatever constrained it, and works out what it would do.
    pub fn prepare(&self, call: &Call) -> Result<Action> {
        let index = self.specs.iter().position(|spec| spec.name == call.name);
        let index = index.with_context(|| format!("there is no tool named {}", call.name))?;
        Schema::new(self.specs[index].parameters.clone())?.check(&call.arguments).context("wrong arguments")?;
        self.tools[index].prepare(&call.arguments, &self.environment)
    }
}
