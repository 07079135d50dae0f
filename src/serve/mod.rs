//! The model behind OpenAI's and Anthropic's protocols. `docs/server.md` describes it.

mod anthropic;
mod chat;
mod completion;
mod custom;
mod error;
mod fields;
mod first_tool;
mod guard;
mod guided;
mod history;
mod logprobs;
mod metrics;
mod openai;
mod plain;
mod responses;
mod single;
mod stops;
mod work;

pub use guard::Guard;

use crate::chat::LocalModel;
use crate::config::Scaffolding;
use crate::protocol::{Reply, Sampling, Samplings, Usage};
use anyhow::Result;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use error::{ApiError, Protocol};
use sconce_models::embedding::Embedder;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const LARGEST_BODY: usize = 8_000_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const POSTED: [&str; 6] = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/completions",
    "/v1/embeddings",
    "/v1/messages",
    "/v1/messages/count_tokens",
];

pub struct Settings {
    pub name: String,
    pub model: LocalModel,
    pub parameters: usize,
    /// For what a request leaves unsaid.
    pub samplings: Samplings,
    pub scaffolding: Scaffolding,
    pub guard: Guard,
    /// Requests that may be running or waiting.
    pub capacity: usize,
    pub load_embedder: Box<dyn Fn() -> Result<Embedder> + Send + Sync>,
}

struct Server {
    settings: Settings,
    in_flight: Arc<AtomicUsize>,
    history: Mutex<history::History>,
    responses: Mutex<responses::Store>,
    metrics: Mutex<metrics::Metrics>,
    embedder: Mutex<Option<Embedder>>,
}

impl Server {
    fn new(settings: Settings) -> Self {
        Self {
            settings,
            in_flight: Arc::default(),
            history: Mutex::default(),
            responses: Mutex::default(),
            metrics: Mutex::default(),
            embedder: Mutex::default(),
        }
    }
}

/// The reply that `/v1/chat/completions` gives to `body`, with no socket in between.
pub fn complete_chat(
    model: &LocalModel,
    sampling: Sampling,
    scaffolding: &Scaffolding,
    body: &Value,
) -> Result<(Reply, Usage)> {
    let server = Server::new(Settings {
        name: String::new(),
        model: model.clone(),
        parameters: 0,
        samplings: Samplings { reasoning: sampling, direct: sampling },
        scaffolding: scaffolding.clone(),
        guard: Guard { key: None, hosts: Vec::new(), is_loopback: true },
        capacity: 1,
        load_embedder: Box::new(|| anyhow::bail!("a chat needs no embedding model")),
    });
    let (chat, limits) = openai::read(&server, body)?;
    let completion = chat.complete(&server, &limits, &work::Sink::unheard())?;
    Ok((completion.reply, completion.usage))
}

impl std::ops::Deref for Server {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.settings
    }
}

/// One request's crash must not take the server with it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Serves until the process ends.
pub fn serve(listener: std::net::TcpListener, settings: Settings) -> Result<()> {
    let threads = settings.capacity + 1;
    let routes = axum::Router::new().fallback(answer).with_state(Arc::new(Server::new(settings)));
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(threads).enable_all().build()?;
    runtime.block_on(async {
        let listener = axum::serve::ListenerExt::tap_io(tokio::net::TcpListener::from_std(listener)?, |stream| {
            _ = stream.set_nodelay(true)
        });
        Ok(axum::serve(listener, routes).await?)
    })
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let protocol = Protocol::of(request.uri().path());
    let response = route(Arc::clone(&server), request).await.unwrap_or_else(|error| error.response(protocol));
    *locked(&server.metrics).responses.entry(response.status().as_u16()).or_default() += 1;
    response
}

async fn route(server: Arc<Server>, request: Request) -> Result<Response, ApiError> {
    let path = request.uri().path().trim_end_matches('/').to_owned();
    server.guard.check(request.headers(), path != "/health")?;
    let model = || {
        let (name, context) = (&server.name, server.model.window.context);
        json!({"id": name, "object": "model", "created": 0, "owned_by": "sconce", "max_model_len": context, "meta": {"n_params": server.parameters}})
    };
    match (request.method(), path.as_str()) {
        (&Method::GET | &Method::HEAD, "/health") => return Ok(Json(json!({"status": "ok"})).into_response()),
        (&Method::GET, "/metrics") => {
            let text = locked(&server.metrics).text(server.in_flight.load(Ordering::Relaxed));
            return Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text).into_response());
        }
        (&Method::GET, "/v1/models") => {
            return Ok(Json(json!({"object": "list", "data": [model()], "has_more": false})).into_response());
        }
        (&Method::GET, path) if path.starts_with("/v1/models/") => return Ok(Json(model()).into_response()),
        (method @ (&Method::GET | &Method::DELETE), path) if let Some(id) = path.strip_prefix("/v1/responses/") => {
            return responses::stored(&server, id, method == Method::DELETE);
        }
        (&Method::POST, path) if POSTED.contains(&path) => {}
        (_, path) if POSTED.contains(&path) => return Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "use POST")),
        _ => {
            return Err(ApiError::new(
                StatusCode::NOT_FOUND,
                format!("there is no such route; POST to {}", POSTED.join(", ")),
            ));
        }
    }
    let bytes = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(request.into_body(), LARGEST_BODY)).await;
    let bytes = bytes.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
    let bytes = bytes.map_err(|_| {
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short, or over {LARGEST_BODY} bytes"))
    })?;
    let body = crate::json::from_message(&bytes)
        .map(Value::Object)
        .map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, format!("the body is not a JSON object: {error}")))?;
    drop(bytes);
    let at_once: fn(&Server, &Value) -> Result<Value> = match path.as_str() {
        "/v1/chat/completions" => return openai::chat(server, body).await,
        "/v1/responses" => return responses::create(server, body).await,
        "/v1/completions" => return plain::completions(server, body).await,
        "/v1/messages" => return anthropic::messages(server, body).await,
        "/v1/embeddings" => plain::embeddings,
        _ => anthropic::count_tokens,
    };
    let place = server.admit()?;
    let outcome = tokio::task::spawn_blocking(move || (at_once(&server, &body), place).0).await;
    Ok(Json(outcome.map_err(anyhow::Error::from).flatten().map_err(ApiError::from_any)?).into_response())
}
