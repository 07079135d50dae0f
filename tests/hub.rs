//! Installing models, against a hub on loopback that the test runs.

mod common;

use common::{Output, Place, SMALL_MODEL, finish};
use serde_json::json;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Serves `test/tiny`, which has one GGUF file. While `flaky` is set, downloads break off.
fn serve(flaky: Arc<AtomicBool>) -> String {
    let (listener, model) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::fs::read(&*SMALL_MODEL).unwrap());
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let listing = json!([{"type": "file", "oid": "1", "size": model.len(), "path": "tiny-q8_0.gguf"}]).to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request: Vec<String> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let line = request.first().map_or("", String::as_str);
            let (status, body) = match line {
                _ if line.contains("/api/models/test/tiny/tree/") => ("200 OK", listing.as_bytes()),
                _ if line.contains("/test/tiny/resolve/main/tiny-q8_0.gguf") => ("200 OK", &model[..]),
                _ => ("404 Not Found", &[][..]),
            };
            let _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let sent = if flaky.load(Ordering::SeqCst) { body.len().min(9999) } else { body.len() };
            let _ = stream.write_all(&body[..if line.starts_with("HEAD") { 0 } else { sent }]);
        }
    });
    endpoint
}

fn online(place: &Place, endpoint: &str, args: &[&str]) -> Output {
    finish(place.command(args).env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", endpoint).env("NO_PROXY", "127.0.0.1"))
}

#[test]
fn a_model_is_pulled_whole_then_used_offline_and_removed() {
    let (place, flaky) = (Place::new(), Arc::new(AtomicBool::new(true)));
    let hub = serve(Arc::clone(&flaky));
    let installed = || place.run(&["model", "list"]).success().matches("installed").count();
    assert_eq!((online(&place, &hub, &["model", "pull", "test/tiny:Q8_0"]).status, installed()), (Some(1), 0));

    flaky.store(false, Ordering::SeqCst);
    let first_run = online(&place, &hub, &["generate", "Hi.", "-n", "1", "-m", "test/tiny:Q8_0"]);
    assert!(
        first_run.status == Some(0) && first_run.stderr.starts_with("Fetching test/tiny (145 MB)"),
        "{}",
        first_run.stderr
    );
    assert_eq!(place.run(&["generate", "Hi.", "-n", "1", "-m", "test/tiny"]).success(), first_run.stdout);
    assert_eq!(
        (place.run(&["model", "show", "test/tiny", "--json"]).json()["layers"].as_u64(), installed()),
        (Some(30), 1)
    );

    place.run(&["model", "rm", "test/tiny"]).success();
    assert_eq!(installed(), 0);
    place.run(&["model", "rm", "test/tiny"]).assert_one_error("not installed");
    place.run(&["model", "rm", &SMALL_MODEL]).assert_one_error("your own file");
}

#[test]
fn what_the_hub_cannot_give_is_one_clear_error() {
    let (place, hub) = (Place::new(), serve(Arc::default()));
    online(&place, &hub, &["model", "pull", "test/other"]).assert_one_error("the hub has no model `test/other`");
    online(&place, &hub, &["model", "pull", "test/tiny:Q2_K"]).assert_one_error("tiny-q8_0.gguf");
    online(&place, &hub, &["model", "pull", "test/tiny:Q8_0", "--offline"]).assert_one_error("Sconce is offline");

    // This hub hangs up on everyone.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    online(&place, &dead, &["run", "Hello.", "-m", "smollm2-1.7b"]).assert_one_error("can't reach the hub");
}
