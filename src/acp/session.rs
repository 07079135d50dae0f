//! One of the editor's sessions. It has a thread of its own, so that it can wait for the user while others go on.

use super::permission::EditorApprover;
use super::updates::Updates;
use super::{Editor, prompt};
use crate::hub::Reporter;
use crate::protocol::{Event, Outcome};
use crate::setup::Setup;
use crate::setup::options::AgentArgs;
use crate::setup::session::{Models, Session};
use agent_client_protocol::v1::schema::{PromptRequest, PromptResponse, SessionId, StopReason};
use anyhow::{Context, Result, anyhow, bail};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

/// As much as the main thread has.
const STACK_BYTES: usize = 8 << 20;

pub struct Prompt {
    pub request: PromptRequest,
    pub stop: Arc<AtomicBool>,
    pub respond: Box<dyn FnOnce(Result<PromptResponse>) + Send>,
}

impl Prompt {
    pub fn refuse(self) {
        (self.respond)(Err(anyhow!("that session is not open; load it, or begin a new one")));
    }
}

/// Dropping it ends the session, once the prompts that it has been sent are over.
pub struct Open {
    /// `None` ends the thread.
    prompts: Sender<Option<Prompt>>,
    thread: Option<JoinHandle<()>>,
}

impl Open {
    pub fn start(
        setup: Setup,
        args: AgentArgs,
        editor: Editor,
        models: Arc<Mutex<Models>>,
    ) -> Result<(SessionId, Self)> {
        let ((prompts, inbox), (report, outcome)) = (channel::<Option<Prompt>>(), channel());
        let work = move || match Seat::take(setup, &args, editor, &models) {
            Ok(mut seat) => {
                let _ = report.send(Ok(SessionId::new(seat.session.agent.id())));
                for Prompt { request, stop, respond } in inbox.iter().map_while(|prompt| prompt) {
                    respond(seat.prompt(&request, args.plan, &stop));
                }
            }
            Err(error) => _ = report.send(Err(error)),
        };
        let thread = Some(std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work)?);
        Ok((outcome.recv().context("the session crashed")??, Self { prompts, thread }))
    }

    pub fn send(&self, prompt: Prompt) {
        if let Err(unsent) = self.prompts.send(Some(prompt)) {
            unsent.0.into_iter().for_each(Prompt::refuse);
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let _ = self.prompts.send(None);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// What a session's thread owns.
struct Seat {
    session: Session,
    updates: Rc<RefCell<Updates>>,
    warnings: Receiver<String>,
}

impl Seat {
    fn take(mut setup: Setup, args: &AgentArgs, editor: Editor, models: &Mutex<Models>) -> Result<Self> {
        let (relayed, warnings) = channel();
        setup.reporter = Arc::new(Relay { own: setup.reporter, warnings: relayed });
        let updates = Rc::new(RefCell::new(Updates::new(editor, args.directory.clone().unwrap_or_default())));
        let approver = Box::new(EditorApprover(Rc::clone(&updates)));
        let (session, earlier) =
            Session::start(&setup, args, Some(approver), &mut models.lock().unwrap_or_else(PoisonError::into_inner))?;
        updates.borrow_mut().session = SessionId::new(session.agent.id());
        updates.borrow_mut().replay(&earlier)?;
        Ok(Self { session, updates, warnings })
    }

    fn prompt(&mut self, request: &PromptRequest, plan_first: bool, stop: &Arc<AtomicBool>) -> Result<PromptResponse> {
        if stop.load(SeqCst) {
            return Ok(PromptResponse::new(StopReason::Cancelled));
        }
        let mut task = prompt::task(&request.prompt, &self.session.agent.bench.toolbox.environment)?;
        task.plan_first = plan_first;
        self.updates.borrow_mut().stop = Arc::clone(stop);
        let mut failure = String::new();
        let outcome = self.session.agent.run(&task, stop, &mut |event| {
            if let Event::Done { outcome: Outcome::Failed, answer, .. } = event {
                failure.clone_from(answer);
            }
            let mut updates = self.updates.borrow_mut();
            updates.show(event)?;
            // An editor drops what it is sent before it knows the session, so the warnings of its start wait until here.
            if let Event::Task { .. } = event {
                self.warnings.try_iter().try_for_each(|warning| updates.remark(&format!("Warning: {warning}")))?;
            }
            Ok(())
        })?;
        match outcome {
            _ if stop.load(SeqCst) => Ok(PromptResponse::new(StopReason::Cancelled)),
            Outcome::Interrupted => Ok(PromptResponse::new(StopReason::Cancelled)),
            Outcome::Answered | Outcome::Escalated => Ok(PromptResponse::new(StopReason::EndTurn)),
            Outcome::Failed => bail!(failure),
        }
    }
}

/// Passes warnings on for the editor, which shows nothing of standard error.
struct Relay {
    own: Arc<dyn Reporter>,
    warnings: Sender<String>,
}

impl Reporter for Relay {
    fn note(&self, text: &str) {
        self.own.note(text);
    }

    fn warn(&self, text: &str) {
        self.own.warn(text);
        let _ = self.warnings.send(text.into());
    }

    fn begin(&self, label: &str, total: u64, in_bytes: bool) {
        self.own.begin(label, total, in_bytes);
    }

    fn advance(&self, done: u64) {
        self.own.advance(done);
    }

    fn end(&self) {
        self.own.end();
    }
}
