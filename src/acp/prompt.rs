//! An editor's prompt as a task.

use crate::agent::Task;
use crate::files;
use crate::policy::Workspace;
use crate::protocol::tool_names::READ_FILE;
use crate::tools::Environment;
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResource, EmbeddedResourceResource};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;

/// A file of the workspace becomes `@PATH`, so that it is read under the policy. Text that is not on disk as it stands,
/// such as a selection or an unsaved buffer, is given like piped input, unless its file is one that the policy guards.
pub fn task(blocks: &[ContentBlock], environment: &Environment) -> Result<Task> {
    let workspace = &environment.workspace;
    let (mut words, mut inputs) = (Vec::new(), Vec::new());
    let name = |uri: &str| file(uri, workspace).map(|path| workspace.relative(&path));
    for block in blocks {
        match block {
            ContentBlock::Text(text) => words.push(text.text.trim_matches(' ').to_owned()),
            ContentBlock::ResourceLink(link) => {
                words.push(name(&link.uri).map_or(link.uri.clone(), |name| format!("@{name}")))
            }
            ContentBlock::Resource(EmbeddedResource {
                resource: EmbeddedResourceResource::TextResourceContents(resource),
                ..
            }) => {
                let path = file(&resource.uri, workspace);
                let saved = path.as_ref().and_then(|path| files::read_text(path).ok());
                let name = name(&resource.uri).unwrap_or(resource.uri.clone());
                let is_as_saved = saved.as_ref().is_some_and(|saved| saved.lines().eq(resource.text.lines()));
                if is_as_saved || path.is_some() && environment.guards(READ_FILE, &name) {
                    words.push(format!("@{name}"));
                } else {
                    inputs.push(format!("From {name} in the editor:\n{}", resource.text));
                    words.extend(saved.map(|_| name));
                }
            }
            _ => bail!("this model reads only text; remove the picture, sound or binary file"),
        }
    }
    let text = words.join(" ").trim().to_owned();
    ensure!(!text.is_empty(), "the prompt is empty; say what to do");
    Ok(Task { text, input: (!inputs.is_empty()).then(|| inputs.join("\n\n")), ..Task::default() })
}

/// Nothing, unless `uri` names something in the workspace.
fn file(uri: &str, workspace: &Workspace) -> Option<PathBuf> {
    let path = reqwest::Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    path.canonicalize().ok().filter(|path| path.starts_with(workspace.root()))
}
