//! Who may ask. A web page can make a browser send requests to a local port, under a name of the page's choosing.

use super::error::ApiError;
use axum::http::{HeaderMap, StatusCode, header};
use reqwest::Url;
use sha2::{Digest, Sha256};
use std::net::IpAddr;

pub struct Guard {
    pub key: Option<String>,
    /// Names by which it may be reached, besides loopback's.
    pub hosts: Vec<String>,
    pub is_loopback: bool,
}

impl Guard {
    pub fn check(&self, headers: &HeaderMap, needs_key: bool) -> Result<(), ApiError> {
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let host_of = |url: &str| {
            Url::parse(url)
                .ok()
                .filter(|url| url.username().is_empty())?
                .host_str()
                .map(|host| host.trim_matches(['[', ']']).to_owned())
        };
        let is_ours = |host: &String| {
            crate::machine::is_loopback(host) || self.hosts.iter().any(|name| name.eq_ignore_ascii_case(host))
        };
        // An address can't be made to lead elsewhere, as a name can.
        let is_reachable = |host: &String| is_ours(host) || !self.is_loopback && host.parse::<IpAddr>().is_ok();
        if text("host").is_some_and(|host| !host_of(&format!("http://{host}")).as_ref().is_some_and(is_reachable)) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "the Host header names another host; --allow-host adds a name",
            ));
        }
        if text("origin").is_some_and(|origin| !host_of(origin).as_ref().is_some_and(is_ours)) {
            return Err(ApiError::new(
                StatusCode::FORBIDDEN,
                "the Origin header names another site; --allow-host adds one",
            ));
        }
        let Some(key) = self.key.as_ref().filter(|_| needs_key) else { return Ok(()) };
        let bearer =
            text(header::AUTHORIZATION.as_str()).and_then(|value| value.split_once(' ')).map(|(_, token)| token);
        // Comparing hashes takes a time that says nothing of the key.
        match [bearer, text("x-api-key")]
            .into_iter()
            .flatten()
            .any(|given| Sha256::digest(given.trim()) == Sha256::digest(key))
        {
            true => Ok(()),
            false => Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "the key is missing or wrong; send it as a bearer token, or as x-api-key",
            )),
        }
    }
}
