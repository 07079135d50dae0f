//! Opens and lists the editor's sessions, and hands each prompt to its session.

use super::Editor;
use super::session::{self, Open};
use crate::protocol::Event;
use crate::setup::Setup;
use crate::setup::options::AgentArgs;
use crate::setup::session::Models;
use crate::tools::mcp::ServerSettings;
use crate::units::brief;
use agent_client_protocol::v1::schema::{
    ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, LoadSessionResponse, McpServer, NewSessionRequest,
    NewSessionResponse, SessionId, SessionInfo,
};
use anyhow::{Context, Result, bail, ensure};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const LISTED_SESSIONS: usize = 50;

pub struct Worker {
    setup: Setup,
    args: AgentArgs,
    models: Arc<Mutex<Models>>,
    sessions: HashMap<SessionId, Open>,
}

impl Worker {
    pub fn new(setup: &Setup, args: &AgentArgs) -> Self {
        Self { setup: setup.clone(), args: args.clone(), models: Arc::default(), sessions: HashMap::new() }
    }

    pub fn new_session(&mut self, request: NewSessionRequest, editor: Editor) -> Result<NewSessionResponse> {
        self.open(request.cwd, request.mcp_servers, None, editor).map(NewSessionResponse::new)
    }

    pub fn load_session(&mut self, request: LoadSessionRequest, editor: Editor) -> Result<LoadSessionResponse> {
        let id = request.session_id.to_string();
        ensure!(self.setup.sessions().ids()?.contains(&id), "there is no session `{id}`; begin a new one");
        // Its journal is locked for as long as it is open.
        self.sessions.remove(&request.session_id);
        self.open(request.cwd, request.mcp_servers, Some(id), editor).map(|_| LoadSessionResponse::new())
    }

    fn open(
        &mut self,
        folder: PathBuf,
        servers: Vec<McpServer>,
        resume: Option<String>,
        editor: Editor,
    ) -> Result<SessionId> {
        ensure!(folder.is_absolute(), "`cwd` must be an absolute path");
        let args = AgentArgs { directory: Some(folder), resume, continues: false, ..self.args.clone() };
        let setup =
            Setup { editor_servers: servers.into_iter().map(server).collect::<Result<_>>()?, ..self.setup.clone() };
        let (id, open) = Open::start(setup, args, editor, Arc::clone(&self.models))?;
        self.sessions.insert(id.clone(), open);
        Ok(id)
    }

    pub fn list_sessions(&self, request: &ListSessionsRequest) -> Result<ListSessionsResponse> {
        let sessions = self.setup.sessions();
        let folder = request.cwd.as_ref().map(|folder| folder.canonicalize().unwrap_or(folder.clone()));
        let skipped =
            request.cursor.as_ref().map_or(Ok(0), |cursor| cursor.parse()).context("that cursor is not ours")?;
        let mut listed = Vec::new();
        for (index, id) in sessions.ids()?.into_iter().enumerate().skip(skipped) {
            if listed.len() == LISTED_SESSIONS {
                return Ok(ListSessionsResponse::new(listed).next_cursor(index.to_string()));
            }
            let Ok(session) = sessions.skim(&id, &["task"]) else { continue };
            let workspace = Path::new(&session.header.workspace);
            if let Some(Event::Task { text, .. }) = session.events.first()
                && folder.as_ref().is_none_or(|folder| folder == workspace)
            {
                let time = session.times.last().map(ToString::to_string);
                listed.push(SessionInfo::new(id, workspace).title(brief(text, 80)).updated_at(time));
            }
        }
        Ok(ListSessionsResponse::new(listed))
    }

    pub fn prompt(&self, prompt: session::Prompt) {
        match self.sessions.get(&prompt.request.session_id) {
            Some(open) => open.send(prompt),
            None => prompt.refuse(),
        }
    }
}

fn server(server: McpServer) -> Result<(String, ServerSettings)> {
    match server {
        McpServer::Stdio(server) => {
            let command = Some(server.command.to_string_lossy().into());
            let env = server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Ok((server.name, ServerSettings { command, args: server.args, env, ..ServerSettings::default() }))
        }
        McpServer::Http(server) => {
            let headers = server.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Ok((server.name, ServerSettings { url: Some(server.url), headers, ..ServerSettings::default() }))
        }
        _ => bail!("an MCP server must use stdio or HTTP; remove the others from the editor's settings"),
    }
}
