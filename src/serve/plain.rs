//! `/v1/completions` and `/v1/embeddings`, which use no template.

use super::error::ApiError;
use super::fields::{Limits, refuse};
use super::openai::Chunks;
use super::stops::Stops;
use super::work::{Completion, Piece, Sink};
use super::{Server, locked, logprobs};
use crate::engine::{Request, Sampler, Scoring, Update};
use crate::protocol::{Finish, Reply};
use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use axum::response::Response;
use base64::Engine as _;
use sconce_models::embedding::Role;
use sconce_models::tokenizer::{Markup, Utf8Stream};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The protocol's default.
const USUAL_TOKENS: usize = 16;
const MOST_INPUTS: usize = 2048;
/// Of all the inputs of one request for embeddings.
const MOST_INPUT_BYTES: usize = 1_000_000;

pub async fn completions(server: Arc<Server>, body: Value) -> Result<Response, ApiError> {
    refuse(&body, &["response_format", "json_schema", "guided_json"]).map_err(ApiError::invalid)?;
    let (limits, spelling) =
        (Limits::read(&body, server.samplings.direct).map_err(ApiError::invalid)?, Chunks::new(&server, &body, false));
    let is_streamed = limits.is_streamed;
    server.start(move |server, sink| complete(server, &body, &limits, sink))?.respond(is_streamed, spelling).await
}

fn prompt(server: &Server, given: &Value) -> Result<Vec<u32>> {
    let (tokenizer, window) = (&server.model.tokenizer, server.model.window);
    let ids = match given {
        Value::Array(items) if items.len() == 1 && !items[0].is_number() => return prompt(server, &items[0]),
        Value::String(text) => {
            window.check_bytes(text.len())?;
            tokenizer.encode_start(&Markup::trusted(text.as_str()))?
        }
        _ => serde_json::from_value(given.clone())
            .ok()
            .context("`prompt` must be one string, or one list of token ids")?,
    };
    ensure!(
        ids.iter().all(|id| (*id as usize) < tokenizer.vocab_size()),
        "`prompt` has an id that is not in the vocabulary"
    );
    window.check(ids.len()).map(|()| ids)
}

fn complete(server: &Server, body: &Value, limits: &Limits, sink: &Sink) -> Result<Completion> {
    let (prompt, sampler) =
        (prompt(server, &body["prompt"]).map_err(ApiError::invalid)?, &mut Sampler::new(limits.sampling));
    let (mut stops, mut characters) = (Stops::new(&limits.stops), Utf8Stream::default());
    let (is_echoed, tokenizer) = (body["echo"] == true, &server.model.tokenizer);
    let scoring = limits.logprobs.map(|alternatives| Scoring { alternatives, includes_prompt: is_echoed });
    let echo = if is_echoed { tokenizer.decode(&prompt) } else { String::new() };
    [Piece::Begun, Piece::Text(echo.clone())].into_iter().for_each(|piece| sink.send(piece));
    let request = Request::new(&prompt, limits.max_tokens.unwrap_or(USUAL_TOKENS), sampler, &sink.stop);
    let generation = server.model.generator.generate(Request { scoring, ..request }, &mut |update| {
        if let Update::Token(id) = update {
            sink.send(Piece::Text(stops.push(&characters.push(tokenizer.piece(id)))));
            sink.stop.fetch_or(stops.found.is_some(), Ordering::Relaxed);
        }
        Ok(())
    })?;
    sink.send(Piece::Text(stops.push(&characters.finish()) + stops.rest()));
    let finish = if stops.found.is_some() { Finish::Stop } else { generation.finish };
    let logprobs = scoring.map(|_| {
        let mut scores = generation.scores;
        if stops.found.is_some() {
            let written = scores.split_off(scores.len().saturating_sub(generation.ids.len()));
            scores.extend(logprobs::of_text(written, &stops.text, tokenizer));
        }
        logprobs::in_columns(is_echoed.then_some(prompt[0]), &scores, tokenizer)
    });
    Ok(Completion {
        logprobs,
        reply: Reply { text: echo + &stops.text, finish, ..Reply::default() },
        usage: generation.usage,
        stopped_at: stops.found.cloned(),
    })
}

pub fn embeddings(server: &Server, body: &Value) -> Result<Value> {
    let given = body["input"].as_array().map_or(std::slice::from_ref(&body["input"]), Vec::as_slice);
    let texts: Option<Vec<&str>> = given.iter().map(Value::as_str).collect();
    let texts = texts.filter(|texts| (1..=MOST_INPUTS).contains(&texts.len()));
    let texts = texts.ok_or_else(|| {
        ApiError::new(
            StatusCode::BAD_REQUEST,
            format!(
                "`input` must be a string or up to {MOST_INPUTS} of them; token ids are another model's, so send text"
            ),
        )
    })?;
    if texts.iter().map(|text| text.len()).sum::<usize>() > MOST_INPUT_BYTES {
        let cause = format!("`input` has over {MOST_INPUT_BYTES} bytes in all; send it in several requests");
        return Err(ApiError::new(StatusCode::BAD_REQUEST, cause).into());
    }
    let mut slot = locked(&server.embedder);
    let embedder = match &mut *slot {
        Some(embedder) => embedder,
        empty => empty.insert((server.load_embedder)().map_err(|error| {
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, format!("there is no embedding model: {error:#}"))
        })?),
    };
    let item = |(index, vector): (usize, Vec<f32>)| {
        let packed = || {
            base64::engine::general_purpose::STANDARD
                .encode(vector.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>())
        };
        json!({"object": "embedding", "index": index, "embedding": if body["encoding_format"] == "base64" { json!(packed()) } else { json!(vector) }})
    };
    let (vectors, tokens) = embedder.embed_whole(&texts, Role::Stored)?;
    if !body["dimensions"].is_null() && body["dimensions"] != vectors[0].len() {
        return Err(ApiError::new(StatusCode::BAD_REQUEST, format!("`dimensions` must be {}", vectors[0].len())).into());
    }
    let data: Vec<_> = vectors.into_iter().enumerate().map(item).collect();
    Ok(
        json!({"object": "list", "data": data, "model": embedder.entry.name, "usage": {"prompt_tokens": tokens, "total_tokens": tokens}}),
    )
}
