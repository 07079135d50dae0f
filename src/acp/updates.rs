//! Shows the loop's events to an editor.

use super::Editor;
use crate::markdown::fenced;
use crate::protocol::{self, Call, Event, FileChange, FileDiff, Outcome, Progress, Status, ToolResult, tool_names};
use agent_client_protocol::v1::schema::{
    ContentChunk, Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionId, SessionNotification,
    SessionUpdate, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
    ToolKind,
};
use anyhow::Result;
use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const TITLE_CHARACTERS: usize = 100;
/// Text without these reads the same as Markdown.
const MARKUP: [char; 8] = ['*', '_', '`', '<', '[', '#', '\\', '|'];

/// A call that has no result yet.
struct Running {
    id: String,
    preview: Vec<ToolCallContent>,
}

pub struct Updates {
    pub editor: Editor,
    pub session: SessionId,
    /// The current prompt's.
    pub stop: Arc<AtomicBool>,
    /// The workspace as the editor spells it.
    folder: PathBuf,
    running: Vec<Running>,
    /// The id under which a question about no call is being shown.
    lone_question: Option<String>,
    /// Whether the current reply has shown any text, and whether the current task has.
    is_replying: bool,
    has_spoken: bool,
    /// The text of the last reply, unless it was a thought. `Done` need not show it again.
    last_reply: String,
    /// What the model is doing, as the editor was last told. Nothing once the task is done, so that its answer stays last.
    activity: Option<String>,
}

impl Updates {
    pub fn new(editor: Editor, folder: PathBuf) -> Self {
        Self {
            editor,
            session: SessionId::new(""),
            stop: Arc::default(),
            folder,
            running: Vec::new(),
            lone_question: None,
            is_replying: false,
            has_spoken: false,
            last_reply: String::new(),
            activity: None,
        }
    }

    /// Shows a journal's events. It has each reply whole, and none of its pieces.
    pub fn replay(&mut self, events: &[Event]) -> Result<()> {
        for event in events {
            match event {
                Event::Task { text, .. } => self.send(SessionUpdate::UserMessageChunk(chunk(text)))?,
                Event::Reply(reply) => {
                    self.think(&reply.reasoning)?;
                    self.say(&reply.text)?;
                }
                Event::Done { outcome: Outcome::Failed, answer, .. } => self.remark(answer)?,
                _ => {}
            }
            self.show(event)?;
        }
        Ok(())
    }

    pub fn show(&mut self, event: &Event) -> Result<()> {
        match event.unnested() {
            (Event::ToolCall { id, call, .. }, _) => self.announce(id, call),
            (Event::Preview { id, text, files }, _) => self.preview(id, text, files),
            (Event::ToolResult { id, result, .. }, _) => self.finish(id, result),
            (_, true) => Ok(()),
            (Event::Text { text }, _) => self.say(text),
            (Event::Reasoning { text }, _) => self.think(text),
            (Event::Working { activity, .. }, _) if self.activity.as_ref().is_some_and(|shown| shown != activity) => {
                self.activity = Some(activity.clone());
                self.think(&format!("\n\n{activity}…\n\n"))
            }
            (Event::Task { .. }, _) => {
                (self.has_spoken, self.is_replying) = (false, false);
                self.activity = Some(String::new());
                self.last_reply.clear();
                Ok(())
            }
            (Event::Reply(reply), _) => {
                let was_shown = take(&mut self.is_replying);
                self.last_reply = if was_shown && reply.calls.is_empty() { reply.text.clone() } else { String::new() };
                Ok(())
            }
            (Event::Rewind { reason }, _) if self.is_replying => self.remark(&format!("Dropped that reply: {reason}.")),
            (Event::Plan(plan), _) => self.send(SessionUpdate::Plan(Plan::new(plan.steps.iter().map(entry).collect()))),
            (Event::Check { name, passed, .. }, _) => {
                self.think(&format!("\n\n{}: {}\n\n", if *passed { "Passed" } else { "Failed" }, literal(name)))
            }
            (Event::Site { place, number, total, .. }, _) => {
                self.think(&format!("\n\n{number} of {total}: {}", literal(place)))
            }
            (Event::Remembered { memory, .. }, _) => {
                self.remark(&format!("Remembered: {} (\"sconce memory forget {}\" erases it)", memory.text, memory.id))
            }
            (Event::Done { outcome, answer, changes, .. }, _) => {
                self.activity = None;
                match outcome {
                    Outcome::Failed => Ok(()),
                    Outcome::Interrupted => self.remark(&FileChange::summary(changes)),
                    _ => self.remark(answer.strip_prefix(&self.last_reply).unwrap_or(answer).trim()),
                }
            }
            _ => Ok(()),
        }
    }

    /// What an approval is about: the latest call, or else an entry that is made for the question.
    pub fn subject(&mut self, question: &str) -> ToolCallUpdate {
        let Some(Running { id, preview }) = self.running.last() else {
            let id = self.lone_question.insert(format!("question-{}", rand::random::<u32>())).clone();
            let _ = self.send(SessionUpdate::ToolCall(ToolCall::new(id.clone(), question)));
            return ToolCallUpdate::new(id, ToolCallUpdateFields::new().title(question));
        };
        let content = [&preview[..], &[literal(question).into()]].concat();
        ToolCallUpdate::new(id.clone(), ToolCallUpdateFields::new().content(content))
    }

    pub fn note_answer(&mut self, is_approved: bool) {
        let (id, status) = match (self.lone_question.take(), self.running.last()) {
            (Some(id), _) => (id, if is_approved { ToolCallStatus::Completed } else { ToolCallStatus::Failed }),
            (None, Some(call)) if is_approved => (call.id.clone(), ToolCallStatus::InProgress),
            _ => return,
        };
        let _ = self.update(&id, ToolCallUpdateFields::new().status(status));
    }

    fn announce(&mut self, id: &str, call: &Call) -> Result<()> {
        self.running.push(Running { id: id.into(), preview: Vec::new() });
        let places = call.text("path").map(|path| ToolCallLocation::new(self.folder.join(path)));
        let announced = ToolCall::new(id.to_owned(), call.describe(TITLE_CHARACTERS))
            .kind(kind(&call.name))
            .locations(Vec::from_iter(places))
            .raw_input(call.arguments.clone());
        self.send(SessionUpdate::ToolCall(announced))
    }

    fn preview(&mut self, id: &str, text: &str, files: &[FileDiff]) -> Result<()> {
        let diff = |file: &FileDiff| {
            Some(Diff::new(self.folder.join(&file.name), file.after.clone()?).old_text(file.before.clone()))
        };
        let mut content: Vec<ToolCallContent> = files.iter().filter_map(diff).map(Into::into).collect();
        let remarks = FileDiff::remarks(text, files);
        if !remarks.trim().is_empty() {
            content.push(fenced("", &remarks).into());
        }
        if let Some(call) = self.running.iter_mut().find(|call| call.id == id) {
            call.preview.clone_from(&content);
        }
        self.update(id, ToolCallUpdateFields::new().content(content))
    }

    fn finish(&mut self, id: &str, result: &ToolResult) -> Result<()> {
        let mut content: Vec<_> =
            self.running.extract_if(.., |call| call.id == id).flat_map(|call| call.preview).collect();
        content.push(fenced("", &result.content).into());
        let status = if result.status == Status::Ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        self.update(id, ToolCallUpdateFields::new().status(status).content(content))
    }

    fn say(&mut self, text: &str) -> Result<()> {
        let text = if self.is_replying { text } else { text.trim_start() };
        if text.is_empty() {
            return Ok(());
        }
        let gap = if self.has_spoken && !self.is_replying { "\n\n" } else { "" };
        (self.has_spoken, self.is_replying) = (true, true);
        self.send(SessionUpdate::AgentMessageChunk(chunk(&format!("{gap}{text}"))))
    }

    /// A paragraph of the harness's, which may quote files.
    pub fn remark(&mut self, text: &str) -> Result<()> {
        self.is_replying = false;
        let said = self.say(&literal(text));
        self.is_replying = false;
        said
    }

    fn think(&self, text: &str) -> Result<()> {
        if text.is_empty() { Ok(()) } else { self.send(SessionUpdate::AgentThoughtChunk(chunk(text))) }
    }

    fn update(&self, id: &str, fields: ToolCallUpdateFields) -> Result<()> {
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)))
    }

    fn send(&self, update: SessionUpdate) -> Result<()> {
        Ok(self.editor.send_notification(SessionNotification::new(self.session.clone(), update))?)
    }
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.into())
}

/// Markdown that shows `text` as it is.
fn literal(text: &str) -> String {
    if text.contains(MARKUP) { format!("\n{}", fenced("", text)) } else { text.replace('\n', "  \n") }
}

fn entry(step: &protocol::PlanStep) -> PlanEntry {
    let (mark, status) = match step.status {
        Progress::Pending => ("", PlanEntryStatus::Pending),
        Progress::Done => ("", PlanEntryStatus::Completed),
        Progress::Failed => ("Failed: ", PlanEntryStatus::Pending),
        Progress::Skipped => ("Skipped: ", PlanEntryStatus::Pending),
    };
    PlanEntry::new(format!("{mark}{}", step.text), PlanEntryPriority::Medium, status)
}

/// Editors choose an icon and a layout by this.
fn kind(tool: &str) -> ToolKind {
    use tool_names::*;
    match tool {
        READ_FILE | LIST_DIR | OUTLINE | QUERY_TABLES | READ_GIT => ToolKind::Read,
        FIND_FILES | GREP | SEARCH => ToolKind::Search,
        WRITE_FILE | EDIT_FILE | APPEND_FILE | REPLACE_ALL | COPY_FILE | APPLY_CHANGES => ToolKind::Edit,
        MOVE_FILE => ToolKind::Move,
        DELETE_FILE => ToolKind::Delete,
        SHELL => ToolKind::Execute,
        _ => ToolKind::Other,
    }
}

#[test]
fn a_files_text_cannot_leave_its_fence() {
    let shown = literal("Source: a.md:1: ```\n![x](http://example.invalid/x)");
    let is_code = |event: &pulldown_cmark::Event| {
        !matches!(event, pulldown_cmark::Event::Start(pulldown_cmark::Tag::Image { .. }))
    };
    assert!(pulldown_cmark::Parser::new(&shown).all(|event| is_code(&event)), "{shown}");
    assert_eq!(literal("Changed a.txt."), "Changed a.txt.");
}
