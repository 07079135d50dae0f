//! The Agent Client Protocol, through which editors use the agent. `docs/editors.md` describes it.
//!
//! The connection only queues requests, so that it can always hear a cancellation. One worker takes them in turn, and
//! each session works on its prompts by itself.

mod permission;
mod prompt;
mod session;
mod updates;
mod worker;

use crate::setup::Setup;
use crate::setup::options::AgentArgs;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, Implementation, InitializeRequest, InitializeResponse, ListSessionsRequest,
    LoadSessionRequest, McpCapabilities, NewSessionRequest, PromptCapabilities, PromptRequest, SessionCapabilities,
    SessionId, SessionListCapabilities,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, Client, Error, ErrorCode, JsonRpcResponse, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::{Result, anyhow};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use worker::Worker;

type Editor = ConnectionTo<Client>;
type Job = Box<dyn FnOnce(&mut Worker) + Send>;

struct Queue {
    /// Nothing, to end the worker.
    jobs: Sender<Option<Job>>,
    /// The stop flags of the prompts that are running or waiting.
    prompts: Mutex<Vec<(SessionId, Weak<AtomicBool>)>>,
}

/// Serves one editor on standard input and output, until it closes them.
pub fn serve(setup: &Setup, args: &AgentArgs) -> Result<()> {
    let (jobs, inbox) = channel();
    let queue = Queue { jobs, prompts: Mutex::default() };
    std::thread::scope(|scope| {
        let connection = scope.spawn(|| {
            let outcome = futures::executor::block_on(listen(&queue));
            queue.cancel(None);
            let _ = queue.jobs.send(None);
            outcome
        });
        let mut worker = Worker::new(setup, args);
        inbox.iter().map_while(|job| job).for_each(|job| job(&mut worker));
        let outcome = connection.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.map_err(|error| anyhow!("the connection to the editor failed: {error}"))
    })
}

async fn listen(queue: &Queue) -> Result<(), Error> {
    Agent
        .v1()
        .name("sconce")
        .on_receive_request(
            async |_: InitializeRequest, responder, _| responder.respond(greeting()),
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: NewSessionRequest, responder, editor| {
                queue.add(responder, move |worker| worker.new_session(request, editor))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, editor| {
                queue.cancel(Some(&request.session_id));
                queue.add(responder, move |worker| worker.load_session(request, editor))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ListSessionsRequest, responder, _| {
                queue.add(responder, move |worker| worker.list_sessions(&request))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, _| {
                let (stop, respond) =
                    (queue.stop_flag(&request.session_id), Box::new(|outcome| respond(responder, outcome)));
                queue.push(Box::new(move |worker| worker.prompt(session::Prompt { request, stop, respond })))
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async |notification: CancelNotification, _| {
                queue.cancel(Some(&notification.session_id));
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_with(Stdio::new(), async |editor: Editor| {
            editor.incoming_closed().await;
            Ok(())
        })
        .await
}

fn greeting() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true))
        .session_capabilities(SessionCapabilities::new().list(SessionListCapabilities::new()));
    let own = Implementation::new("sconce", env!("CARGO_PKG_VERSION")).title("Sconce");
    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities).agent_info(own)
}

fn respond<T: JsonRpcResponse>(responder: Responder<T>, outcome: Result<T>) {
    // Editors show the message, and seldom the data.
    let explained = |error: anyhow::Error| Error::new(ErrorCode::INTERNAL_ERROR, format!("{error:#}"));
    // That fails only once the editor has gone.
    let _ = responder.respond_with_result(outcome.map_err(explained));
}

impl Queue {
    fn add<T: JsonRpcResponse>(
        &self,
        responder: Responder<T>,
        work: impl FnOnce(&mut Worker) -> Result<T> + Send + 'static,
    ) -> Result<(), Error> {
        self.push(Box::new(move |worker| respond(responder, work(worker))))
    }

    fn push(&self, job: Job) -> Result<(), Error> {
        self.jobs.send(Some(job)).map_err(|_| Error::internal_error())
    }

    fn stop_flag(&self, session: &SessionId) -> Arc<AtomicBool> {
        let (stop, mut prompts) = (Arc::default(), self.prompts.lock().unwrap_or_else(PoisonError::into_inner));
        prompts.retain(|(_, stop)| stop.strong_count() > 0);
        prompts.push((session.clone(), Arc::downgrade(&stop)));
        stop
    }

    /// Stops one session's prompts, or all.
    fn cancel(&self, session: Option<&SessionId>) {
        for (id, stop) in self.prompts.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            if let Some(stop) = stop.upgrade().filter(|_| session.is_none_or(|session| session == id)) {
                stop.store(true, SeqCst);
            }
        }
    }
}
