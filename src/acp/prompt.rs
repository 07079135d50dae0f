//! An editor's prompt as a task.

use crate::agent::Task;
use crate::files;
use crate::policy::Workspace;
use crate::protocol::tool_names::READ_FILE;
use crate::tools::Environment;
use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResource, EmbeddedResourceResource};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;

/// In place of a file of over this size, Zed sends its outline or its start, under a heading of its own.
const OUTLINED_BYTES: usize = 16_000;

/// A file of the workspace becomes `@PATH`, so that it is read under the policy. Text that is not on disk as it stands,
/// such as a selection or an unsaved buffer, is given like piped input, unless its file is one that the policy guards.
pub fn task(blocks: &[ContentBlock], environment: &Environment) -> Result<Task> {
    let (mut words, mut inputs) = (Vec::new(), Vec::new());
    for block in blocks {
        let (word, input) = match block {
            ContentBlock::Text(text) => (Some(text.text.trim_matches(' ').to_owned()), None),
            ContentBlock::ResourceLink(link) => mention(&link.uri, None, environment),
            ContentBlock::Resource(EmbeddedResource {
                resource: EmbeddedResourceResource::TextResourceContents(resource),
                ..
            }) => mention(&resource.uri, Some(&resource.text), environment),
            _ => bail!("this model reads only text; remove the picture, sound or binary file"),
        };
        words.extend(word);
        inputs.extend(input);
    }
    let text = words.join(" ").trim().to_owned();
    ensure!(!text.is_empty(), "the prompt is empty; say what to do");
    Ok(Task { text, input: (!inputs.is_empty()).then(|| inputs.join("\n\n")), ..Task::default() })
}

/// What the task says for `uri`, and what it gets as input. `sent` is the text that the editor gave for it.
fn mention(uri: &str, sent: Option<&str>, environment: &Environment) -> (Option<String>, Option<String>) {
    let input = |title: &str, text: &str| Some(format!("From {title} in the editor:\n{text}"));
    let Some(path) = file(uri, &environment.workspace) else {
        return sent.map_or((Some(uri.into()), None), |text| (None, input(uri, text)));
    };
    let name = environment.workspace.relative(&path);
    let attached = (Some(format!("@{name}")), None);
    let Some(saved) = files::read_text(&path).ok().filter(|_| !environment.guards(READ_FILE, &name)) else {
        return attached;
    };
    if let Some((first, last)) = selection(uri) {
        let lines: String = saved.split_inclusive('\n').take(last).skip(first - 1).collect();
        let place = format!("{name}:{first} (lines {first} to {last})");
        return (Some(place.clone()), input(&place, sent.unwrap_or(&lines)));
    }
    let is_outline = |text: &str| {
        let has_own_heading =
            text.lines().find(|line| !line.trim().is_empty()).is_some_and(|line| !saved.contains(line));
        saved.len() > OUTLINED_BYTES && text.len() < saved.len() / 2 && has_own_heading
    };
    match sent {
        Some(text) if !saved.lines().eq(text.lines()) && !is_outline(text) => (Some(name.clone()), input(&name, text)),
        _ => attached,
    }
}

/// The first and last line of a fragment such as `#L5:15`, `#L5-L15` or `#L5`.
fn selection(uri: &str) -> Option<(usize, usize)> {
    let (_, range) = uri.rsplit_once("#L")?;
    let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
    let (first, last) = (first.parse().ok()?, last.trim_start_matches('L').parse().ok()?);
    (1..=last).contains(&first).then_some((first, last))
}

/// Nothing, unless `uri` names something in the workspace.
fn file(uri: &str, workspace: &Workspace) -> Option<PathBuf> {
    let path = reqwest::Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    path.canonicalize().ok().filter(|path| path.starts_with(workspace.root()))
}
