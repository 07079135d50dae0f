use super::*;
use serde_json::json;

const APP: &str = r#"import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

STOCK = {"bolt": 12, "nut": 30}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = 200, {"count": STOCK[self.path[1:]]}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"#;

const CLIENT: &str = r#"cat >/tmp/get.py <<'END'
import http.client, os, sys, time
for attempt in range(300):
    try:
        link = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
        link.request("GET", sys.argv[1])
        break
    except ConnectionRefusedError:
        time.sleep(0.1)
reply = link.getresponse()
print(reply.status, reply.read().decode())
END"#;

#[test]
fn a_server_that_is_started_and_queried() {
    let start = || shell("python3 app.py >server.log 2>&1 &");
    let stop = |job: usize| call("shell_job", json!({"job": job, "stop": true}));
    let lookup =
        "name = self.path[1:]\n        status, body = (200, {\"count\": STOCK[name]}) if name in STOCK else (404, {})";
    let steps = vec![
        works(read("app.py"), "os.environ"),
        works(shell("export PORT=8412"), "printed nothing"),
        works(shell(CLIENT), "printed nothing"),
        works(start(), "Job 1"),
        works(shell("python3 /tmp/get.py /bolt"), r#"200 {"count": 12}"#),
        fails(shell("python3 /tmp/get.py /washer"), "RemoteDisconnected"),
        works(shell("tail -n 5 server.log"), "KeyError: 'washer'"),
        works(edit("app.py", "status, body = 200, {\"count\": STOCK[self.path[1:]]}", lookup), "Changed"),
        works(stop(1), "was stopped"),
        works(start(), "Job 2"),
        works(shell("python3 /tmp/get.py /washer; python3 /tmp/get.py /nut"), "404 {}\n200 {\"count\": 30}"),
        works(stop(2), "was stopped"),
        works(shell("rm server.log"), "printed nothing"),
    ];
    let task = "Some requests get an empty reply. Run the service, find out which, and fix it.";
    let (place, added) = play(&[("app.py", APP)], task, steps, "An unknown part crashed the handler. It now gets 404.");
    assert!(added.ends_with("\n\nChanged app.py.") && place.read("app.py").contains("404"), "{added}");
}
