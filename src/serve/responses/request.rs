//! Reads a request for a response into a chat.

use crate::protocol::{Message, Reply, Status, ToolResult};
use crate::serve::chat::{Chat, ToolChoice};
use crate::serve::fields::{Limits, list, optional, refuse, refuse_new_pictures, required, text};
use crate::serve::{Server, custom, locked, openai};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::collections::HashMap;

const FORGOTTEN: &str = "is not stored here, since only the latest responses are, until the server stops; \
                         send the whole conversation as `input`";

pub struct Request {
    pub chat: Chat,
    pub limits: Limits,
    pub tools: Tools,
    /// The whole conversation, with the part that was stored.
    pub items: Vec<Value>,
}

/// The client's tools, by the names under which the model knows them.
pub type Tools = HashMap<String, ClientTool>;

pub struct ClientTool {
    pub name: String,
    pub namespace: Option<String>,
    pub is_custom: bool,
}

pub fn read(server: &Server, body: &Value) -> Result<Request> {
    refuse(body, &["background", "conversation", "prompt", "json_schema", "guided_json"])?;
    ensure!(body["response_format"].is_null(), "this route takes a schema in `text.format`, not in `response_format`");
    let (mut chat, items) = (Chat::default(), items(server, body)?);
    refuse_new_pictures(&items)?;
    chat.instruct(text(&body["instructions"]).context("`instructions`")?);
    for (index, item) in items.iter().enumerate() {
        add(&mut chat, item).with_context(|| format!("item {index} of the input"))?;
    }
    let tools = declare(&mut chat, server, body)?;
    let choice = &body["tool_choice"];
    chat.choice =
        ToolChoice::read(if choice["type"] == "allowed_tools" { &choice["mode"] } else { choice }, full_name)?;
    let format = &body["text"]["format"];
    chat.schema = match format["type"].as_str() {
        _ if format.is_null() => None,
        Some("text") => None,
        Some("json_object") => Some(json!({"type": "object"})),
        Some("json_schema") => Some(required(format, "schema").context("`text.format`")?),
        _ => bail!("the type of `text.format` must be text, json_object or json_schema"),
    };
    chat.allows_one_call = optional(body, "parallel_tool_calls")? == Some(false);
    chat.ask_for_effort(&body["reasoning"]["effort"], server);
    let (chat, limits) = chat.finish(server, body)?;
    Ok(Request { chat, limits, tools, items })
}

fn items(server: &Server, body: &Value) -> Result<Vec<Value>> {
    let store = locked(&server.responses);
    let mut items = match optional::<String>(body, "previous_response_id")? {
        Some(id) => store.conversation(&id).with_context(|| format!("the previous response {FORGOTTEN}"))?,
        None => Vec::new(),
    };
    if body["input"].is_string() {
        items.push(json!({"role": "user", "content": body["input"]}));
        return Ok(items);
    }
    let given = list(body, "input")?;
    server.model.window.check(given.len().max(1))?;
    let mut recalled_bytes = 0;
    for item in given {
        if item["type"] == "item_reference" || item["type"].is_null() && item["role"].is_null() {
            let id: String = required(item, "id").context("an item of `input` needs a `role` or a `type`")?;
            let stored = store.item(&id).with_context(|| format!("an item that `input` refers to {FORGOTTEN}"))?;
            recalled_bytes += stored.to_string().len();
            server.model.window.check_bytes(recalled_bytes)?;
            items.push(stored.clone());
        } else {
            items.push(item.clone());
        }
    }
    Ok(items)
}

/// One reply comes back as several items: its reasoning, its text, and each of its calls.
fn add(chat: &mut Chat, item: &Value) -> Result<()> {
    match item["type"].as_str().unwrap_or("message") {
        "message" => {
            let content = text(&item["content"])?;
            match required::<String>(item, "role")?.as_str() {
                "system" | "developer" => chat.instruct(content),
                "user" => chat.push(Message::User(content), Vec::new()),
                "assistant" => chat.extend_reply(Reply { text: content, ..Reply::default() }, Vec::new()),
                role => bail!("there is no role `{role}`"),
            }
        }
        kind @ ("function_call" | "custom_tool_call") => {
            let mut call = if kind == "function_call" {
                openai::read_call(item)?
            } else {
                custom::call(String::new(), &required::<String>(item, "input")?)
            };
            call.name = full_name(item)?;
            chat.extend_reply(Reply { calls: vec![call], ..Reply::default() }, vec![required(item, "call_id")?]);
        }
        "function_call_output" | "custom_tool_call_output" => {
            let result = ToolResult::new(Status::Ok, text(&item["output"])?);
            chat.give_result(&required::<String>(item, "call_id")?, Message::Result(result));
        }
        // The tokens of our own reasoning come back from the server's history. A search was another provider's.
        "reasoning" | "web_search_call" => {}
        kind => bail!(
            "the type `{}` is not supported; send messages, calls and their outputs",
            crate::units::brief(kind, 40)
        ),
    }
    Ok(())
}

/// Tools that the provider would run, such as `web_search`, are left out. Codex sends one by default.
fn declare(chat: &mut Chat, server: &Server, body: &Value) -> Result<Tools> {
    let mut given = Vec::new();
    for tool in list(body, "tools")? {
        if tool["type"] == "namespace" {
            let namespace: String = required(tool, "name").context("a namespace")?;
            given.extend(list(tool, "tools")?.iter().map(|tool| (Some(namespace.clone()), tool)));
        } else {
            given.push((None, tool));
        }
    }
    let allowed = body["tool_choice"]["tools"].as_array();
    let mut tools = Tools::new();
    for (namespace, tool) in given {
        let is_custom = match required::<String>(tool, "type").context("a tool")?.as_str() {
            "function" => false,
            "custom" => true,
            _ => continue,
        };
        let name: String = required(tool, "name").context("a tool has its `name` beside its `type` on this route")?;
        if allowed.is_some_and(|allowed| allowed.iter().all(|tool| tool["name"] != name)) {
            continue;
        }
        let full = joined(namespace.as_deref(), &name);
        if is_custom {
            custom::declare(chat, server, full.clone(), tool)?;
        } else {
            chat.declare(full.clone(), optional(tool, "description")?, optional(tool, "parameters")?)?;
        }
        tools.insert(full, ClientTool { name, namespace, is_custom });
    }
    Ok(tools)
}

fn full_name(object: &Value) -> Result<String> {
    Ok(joined(object["namespace"].as_str(), &required::<String>(object, "name")?))
}

fn joined(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or(name.into(), |namespace| format!("{namespace}__{name}"))
}
