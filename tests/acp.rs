//! `sconce acp`, driven by the protocol's official client library.

use crate::common::Place;
use crate::common::script::*;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Agent, Client, Error, Lines, on_receive_notification, on_receive_request};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::Mutex;

/// What the user does about a request for permission.
#[derive(Clone, Copy)]
enum Choice {
    Pick(PermissionOptionKind),
    /// Cancels the prompt, and leaves the request unanswered.
    Cancel,
    /// Leaves it unanswered.
    Ignore,
    /// Allows the call, and cancels once it runs.
    AllowThenCancel,
}

/// Gives each update and each request for permission, as JSON.
fn edit_with(
    place: &Place,
    script: &Script,
    choices: &[Choice],
    work: impl AsyncFnOnce(ConnectionTo<Agent>) -> Result<(), Error>,
) -> Vec<Value> {
    let mut command = place.command(&["acp", "--endpoint", &script.address, "--memory", "off"]);
    let mut child = command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (output, (lines, mut incoming)) = (child.stdout.take().unwrap(), tokio::sync::mpsc::unbounded_channel());
    std::thread::spawn(move || BufReader::new(output).lines().try_for_each(|line| lines.send(line)));
    let outgoing = futures::sink::unfold(child.stdin.take().unwrap(), async |mut input, line: String| {
        writeln!(input, "{line}").map(|()| input)
    });
    let transport =
        Lines::new(Box::pin(outgoing), futures::stream::poll_fn(move |context| incoming.poll_recv(context)));
    let (seen, mut choices, mut unanswered) = (Mutex::new(Vec::new()), choices.iter(), Vec::new());
    let cancels = Mutex::new(false);
    let client = Client
        .v1()
        .on_receive_notification(
            async |notification: SessionNotification, agent: ConnectionTo<Agent>| {
                let update = json!(notification.update);
                if update["status"] == "in_progress" && std::mem::take(&mut *cancels.lock().unwrap()) {
                    agent.send_notification(CancelNotification::new(notification.session_id))?;
                }
                seen.lock().unwrap().push(update);
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, agent: ConnectionTo<Agent>| {
                seen.lock()
                    .unwrap()
                    .push(json!({"sessionUpdate": "permission", "content": json!(request.tool_call)["content"]}));
                let kind = match *choices.next().unwrap() {
                    Choice::Pick(kind) => kind,
                    Choice::AllowThenCancel => {
                        *cancels.lock().unwrap() = true;
                        PermissionOptionKind::AllowOnce
                    }
                    Choice::Ignore => {
                        unanswered.push(responder);
                        return Ok(());
                    }
                    Choice::Cancel => {
                        unanswered.push(responder);
                        return agent.send_notification(CancelNotification::new(request.session_id));
                    }
                };
                let option = request.options.into_iter().find(|option| option.kind == kind).unwrap().option_id;
                responder.respond(RequestPermissionResponse::new(RequestPermissionOutcome::Selected(
                    SelectedPermissionOutcome::new(option),
                )))
            },
            on_receive_request!(),
        )
        .connect_with(transport, async |agent: ConnectionTo<Agent>| {
            let greeting = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
            assert!(greeting.agent_capabilities.load_session);
            work(agent).await
        });
    futures::executor::block_on(client).unwrap();
    assert!(child.wait().unwrap().success());
    seen.into_inner().unwrap()
}

async fn begin(agent: &ConnectionTo<Agent>, place: &Place) -> Result<SessionId, Error> {
    Ok(agent.send_request(NewSessionRequest::new(place.path(""))).block_task().await?.session_id)
}

async fn ask(agent: &ConnectionTo<Agent>, session: &SessionId, text: &str) -> Result<StopReason, Error> {
    Ok(agent.send_request(PromptRequest::new(session.clone(), vec![text.into()])).block_task().await?.stop_reason)
}

fn of_kind<'a>(seen: &'a [Value], kind: &str) -> Vec<&'a Value> {
    seen.iter().filter(|update| update["sessionUpdate"] == kind).collect()
}

fn said(seen: &[Value], kind: &str) -> String {
    of_kind(seen, kind).iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
}

fn statuses(seen: &[Value]) -> Vec<&str> {
    of_kind(seen, "tool_call_update").iter().filter_map(|update| update["status"].as_str()).collect()
}

#[test]
fn an_approved_edit_is_made_a_refused_one_is_not_and_the_session_loads_again() {
    let place = Place::new();
    place.write("a.ini", "size = 1\n");
    let edit = |old: &str, new: &str| edit("a.ini", old, new);
    let script = Script::new([edit("1", "2"), answer("Raised."), edit("2", "3"), answer("Left."), answer("It was 1.")]);
    let choices = [PermissionOptionKind::AllowOnce, PermissionOptionKind::RejectOnce].map(Choice::Pick);
    let seen = edit_with(&place, &script, &choices, async |agent| {
        let session = begin(&agent, &place).await?;
        assert_eq!(ask(&agent, &session, "Raise it.").await?, StopReason::EndTurn);
        assert_eq!(place.read("a.ini"), "size = 2\n");
        assert_eq!(ask(&agent, &session, "Once more.").await?, StopReason::EndTurn);
        Ok(())
    });
    assert_eq!(place.read("a.ini"), "size = 2\n");
    let diff = json!({"type": "diff", "path": place.path("a.ini"), "oldText": "size = 1\n", "newText": "size = 2\n"});
    assert_eq!(of_kind(&seen, "permission")[0]["content"][0], diff);
    assert_eq!(
        (&of_kind(&seen, "tool_call")[0]["kind"], statuses(&seen)),
        (&json!("edit"), vec!["in_progress", "completed", "failed"])
    );
    let answers = said(&seen, "agent_message_chunk");
    assert!(answers.starts_with("Raised.\n\nChanged a.ini."), "{answers}");

    let loaded = edit_with(&place, &script, &[], async |agent| {
        let listed = agent.send_request(ListSessionsRequest::new().cwd(place.path(""))).block_task().await?.sessions;
        assert_eq!(listed[0].title.as_deref(), Some("Raise it."));
        let session = listed[0].session_id.clone();
        for _ in 0..2 {
            agent.send_request(LoadSessionRequest::new(session.clone(), place.path(""))).block_task().await?;
        }
        ask(&agent, &session, "What was it?").await.map(drop)
    });
    assert_eq!(said(&loaded, "user_message_chunk"), "Raise it.Once more.".repeat(2));
    assert_eq!(said(&loaded, "agent_message_chunk"), answers.repeat(2) + "It was 1.");
    assert!(
        json!(loaded).to_string().contains("+size = 2")
            && script.request(4)["messages"].to_string().contains("Raised.")
    );
}

#[test]
fn a_cancel_stops_a_command_or_a_question_and_the_session_goes_on() {
    let (place, script) = (Place::new(), Script::new([shell("sleep 600"), write("a.txt", "a"), answer("Still here.")]));
    let seen = edit_with(&place, &script, &[Choice::AllowThenCancel, Choice::Cancel], async |agent| {
        let session = begin(&agent, &place).await?;
        for (text, expected) in
            [("Wait.", StopReason::Cancelled), ("Write.", StopReason::Cancelled), ("Hi.", StopReason::EndTurn)]
        {
            assert_eq!(ask(&agent, &session, text).await?, expected);
        }
        Ok(())
    });
    assert_eq!(
        (statuses(&seen), &*said(&seen, "agent_message_chunk")),
        (vec!["in_progress", "failed", "failed"], "Still here.")
    );
    assert!(!place.path("a.txt").exists());
}

#[test]
fn the_editors_files_and_mistakes_meet_the_same_policy() {
    let (place, script) = (Place::new(), Script::new([]));
    for (name, text) in [("my notes.txt", "stored words"), (".env", "TOKEN=hunter2"), ("b.txt", "on disk")] {
        place.write(name, text);
    }
    let uri = |name: &str| reqwest::Url::from_file_path(place.path(name)).unwrap().to_string();
    let buffer = |text: &str, name: &str| {
        let contents = EmbeddedResourceResource::TextResourceContents(TextResourceContents::new(text, uri(name)));
        ContentBlock::Resource(EmbeddedResource::new(contents))
    };
    let link = ContentBlock::ResourceLink(ResourceLink::new("notes", uri("my notes.txt")));
    let blocks = vec!["Compare".into(), buffer("unsaved words", "b.txt"), link, buffer("TOKEN=hunter22", ".env")];
    let seen = edit_with(&place, &script, &[Choice::Pick(PermissionOptionKind::RejectOnce)], async |agent| {
        let session = begin(&agent, &place).await?;
        let picture = vec![ContentBlock::Image(ImageContent::new("AAAA", "image/png"))];
        let errors = [
            agent.send_request(PromptRequest::new(session.clone(), picture)).block_task().await.unwrap_err(),
            ask(&agent, &SessionId::new("none"), "Hi.").await.unwrap_err(),
            agent.send_request(LoadSessionRequest::new("../x", place.path(""))).block_task().await.unwrap_err(),
            agent.send_request(NewSessionRequest::new("relative")).block_task().await.unwrap_err(),
        ];
        for (error, expected) in errors.iter().zip(["only text", "not open", "no session", "absolute"]) {
            assert!(error.message.contains(expected), "{error}");
        }
        agent.send_request(PromptRequest::new(session, blocks)).block_task().await.map(drop)
    });
    let prompt = script.request(0)["messages"].to_string();
    assert!(
        prompt.contains("stored words") && prompt.contains("unsaved words") && !prompt.contains("hunter2"),
        "{prompt}"
    );
    assert!(of_kind(&seen, "permission")[0].to_string().contains("may hold secrets"));
}

#[test]
fn a_selection_is_a_place_and_an_outline_is_not_the_file() {
    let (place, script) = (Place::new(), Script::new([]));
    place.write("long.txt", (1..=2000).map(|number| format!("stored line {number}\n")).collect::<String>());
    let uri = |fragment: &str| format!("{}{fragment}", reqwest::Url::from_file_path(place.path("long.txt")).unwrap());
    let embedded = |text: &str, fragment: &str| {
        let contents = EmbeddedResourceResource::TextResourceContents(TextResourceContents::new(text, uri(fragment)));
        ContentBlock::Resource(EmbeddedResource::new(contents))
    };
    let link = ContentBlock::ResourceLink(ResourceLink::new("selection", uri("#L1905:1906")));
    edit_with(&place, &script, &[], async |agent| {
        for block in [link, embedded("edited line\n", "#L5:15"), embedded("# Outline\n\nheading [L1-9]", "")] {
            let session = begin(&agent, &place).await?;
            agent.send_request(PromptRequest::new(session, vec!["Explain".into(), block])).block_task().await?;
        }
        Ok(())
    });
    let [linked, selected, outlined] = [0, 1, 2].map(|index| script.request(index)["messages"].to_string());
    assert!(
        linked.contains("Explain long.txt:1905 (lines 1905 to 1906)")
            && linked.contains("editor:\\nstored line 1905\\nstored line 1906\\n")
    );
    assert!(selected.contains("Explain long.txt:5 (lines 5 to 15)") && selected.contains("edited line"));
    assert!(outlined.contains("stored line 77") && !outlined.contains("Outline"));
}

#[test]
fn an_open_approval_holds_up_no_other_session_and_a_server_that_can_t_start_is_named() {
    let (place, script) = (Place::new(), Script::new([write("a.txt", "a"), answer("Free.")]));
    let seen = edit_with(&place, &script, &[Choice::Ignore], async |agent| {
        let first = begin(&agent, &place).await?;
        let waiting = agent.send_request(PromptRequest::new(first.clone(), vec!["Write.".into()]));
        let server = McpServer::Stdio(McpServerStdio::new("broken", "/no/such/program"));
        let request = NewSessionRequest::new(place.path("")).mcp_servers(vec![server]);
        let second = agent.send_request(request).block_task().await?.session_id;
        while script.requests.lock().unwrap().is_empty() {
            std::thread::yield_now();
        }
        assert_eq!(ask(&agent, &second, "Hi.").await?, StopReason::EndTurn);
        agent.send_notification(CancelNotification::new(first))?;
        assert_eq!(waiting.block_task().await?.stop_reason, StopReason::Cancelled);
        Ok(())
    });
    let said = said(&seen, "agent_message_chunk");
    assert!(said.contains("the tools of `broken` are left out") && said.ends_with("Free."), "{said}");
}
