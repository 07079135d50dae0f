//! Memory and past sessions, through the real binary.

use crate::common::{Place, finish};
use base64::prelude::*;
use rand::prelude::*;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|entry| entry["text"].as_str().unwrap()).collect()
}

#[test]
fn memories_are_added_superseded_found_carried_and_forgotten() {
    let (place, other) = (Place::new(), Place::new());
    let first = place.run(&["memory", "add", "I prefer window seats."]);
    let second = place.run(&["memory", "add", "No more window seats."]);
    assert!(
        first.stderr.contains("by keyword only")
            && !second.stderr.contains("keyword")
            && second.stderr.contains("--replaces 1")
    );
    assert!(place.run(&["memory", "add", "No more window seats.", "--replaces", "1"]).stderr.contains("supersedes 1"));
    assert_eq!(texts(&place.run(&["memory", "search", "\"seats OR (", "--json"]).json()), ["No more window seats."]);
    assert!(place.run(&["memory", "list"]).success().contains("[superseded by 2] I prefer"));
    place.run(&["memory", "add", "My password is hunter22."]).assert_one_error("never stored");

    other.write("export", place.run(&["memory", "export"]).success());
    other.run(&["memory", "import", "export"]).success();
    place.run(&["memory", "forget", second.success().trim()]).success();
    assert_eq!(
        [&place, &other].map(|place| texts(&place.run(&["memory", "search", "seats", "--json"]).json()).len()),
        [0, 1]
    );
    place.run(&["memory", "restore", "1"]).success();
    assert_eq!(texts(&place.run(&["memory", "search", "seats", "--json"]).json()), ["I prefer window seats."]);
    place.run(&["memory", "forget", "2"]).assert_one_error("no memory 2");
}

#[test]
fn a_forgotten_memory_comes_back_neither_from_a_past_run_nor_from_a_resumed_one() {
    use crate::common::script::{Script, answer, call};
    let place = Place::new();
    place.run(&["memory", "add", "My locker is in Zermatt, number 4821."]).success();
    let ask = |task: &str, replies: Vec<Value>, flags: &[&str]| {
        let script = Script::new(replies);
        finish(&mut place.command(&[&["run", task, "--endpoint", &script.address], flags].concat())).success();
        format!("{:?}", script.requests.lock().unwrap())
    };
    assert!(
        ask("Which number has my locker?", vec![answer("It is 4821. Look in Zermatt! Anything else?")], &[])
            .contains("4821")
    );
    place.run(&["memory", "forget", "1"]).success();
    let resumed = ask("Say it again.", Vec::new(), &["--continue"]);
    let recalled = ask("Look back.", vec![call("recall", json!({"query": "anything else locker"}))], &[]);
    for seen in [resumed, recalled] {
        assert!(seen.contains("Anything else?") && !seen.contains("4821") && !seen.contains("Zermatt"), "{seen}");
    }
}

#[test]
fn on_the_recall_suite_meaning_and_keywords_together_beat_either() {
    let report = finish(crate::common::sconce(&crate::common::downloads()).args(["eval", "recall", "--json"])).json();
    let score = |name: &str| report["scores"][name].as_f64().unwrap();
    assert!(report["memories"] == 1000 && score("queries") >= 100.0, "{report}");
    assert!(
        score("recall") > score("keywords").max(score("meaning")).max(0.88) && score("false_recall") <= 0.1,
        "{report}"
    );
    paraphrases_are_found_with_and_without_the_english_model();
    crate::reference::the_sentence_encoder_matches_candle_s_bert();
}

/// Needs the models that the recall suite has fetched.
fn paraphrases_are_found_with_and_without_the_english_model() {
    let place = Place::new();
    let install = |name: &str| {
        std::fs::create_dir_all(place.path("../home/embedders")).unwrap();
        let [source, link] =
            [crate::common::downloads(), place.path("../home")].map(|home| home.join("embedders").join(name));
        std::os::unix::fs::symlink(source, link).unwrap();
    };
    let best_scores = || {
        ["Which pet is mine?", "我养什么宠物？"].map(|query| {
            let hits = place.run(&["memory", "search", query, "--json"]).json();
            assert_eq!(texts(&hits)[0], "I have a small dog.");
            hits[0]["score"].as_f64().unwrap()
        })
    };
    install("paraphrase-multilingual-MiniLM-L12-v2");
    let [first, second] =
        ["I have a small dog.", "The standup is at nine."].map(|text| place.run(&["memory", "add", text]));
    assert!(first.stderr.contains("English embedding model") && !second.stderr.contains("English"));
    let without = best_scores();
    install("all-mpnet-base-v2");
    let with = best_scores();
    assert!((with[0] - without[0]).abs() > 0.01 && (with[1] - without[1]).abs() < 0.001, "{with:?} {without:?}");
}

#[test]
fn a_user_s_own_queries_are_scored_against_their_memory_and_a_drop_is_noticed() {
    let place = Place::new();
    place.run(&["memory", "add", "The boiler is in the cellar."]).success();
    for (query, recall) in [("boiler", 1.0), ("heating", 0.0)] {
        place.write("own.jsonl", json!({"query": query, "relevant": [1]}).to_string());
        assert_eq!(place.run(&["eval", "own.jsonl", "--json"]).json()["scores"]["recall"], recall);
    }
    assert!(place.run(&["session", "stats"]).stderr.contains("dropped to 0.00 from 1.00"));
}

/// Kills it at a random moment of the time that it usually takes. Gives what it had printed, and whether the kill landed.
fn killed(mut command: Command, usual: Duration, rng: &mut impl Rng) -> (String, bool) {
    let (mut child, mut printed) =
        (command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap(), String::new());
    std::thread::sleep(usual.mul_f64(rng.random_range(0.0..1.3)));
    child.kill().unwrap();
    child.stdout.take().unwrap().read_to_string(&mut printed).unwrap();
    (printed, child.wait().unwrap().code().is_none())
}

#[test]
fn no_acknowledged_memory_is_lost_to_a_kill_or_to_a_second_writer() {
    let place = Place::new();
    let add = |name: &str| place.command(&["memory", "add", &format!("Parcel {name} has arrived.")]);
    let mut times = [(); 5].map(|()| {
        let started = Instant::now();
        finish(&mut add("P-0000"));
        started.elapsed()
    });
    times.sort();
    let (usual, rng) = (times[2], &mut rand_chacha::ChaCha8Rng::seed_from_u64(0));
    let acknowledged = std::thread::scope(|scope| {
        let steady = scope.spawn(|| {
            (0..40)
                .map(|n| format!("S-{n:04}"))
                .inspect(|name| _ = finish(&mut add(name)).success())
                .collect::<Vec<_>>()
        });
        let (mut survivors, mut landed) = (Vec::new(), 0);
        for name in (0..2000).map(|n| format!("K-{n:04}")) {
            let (printed, has_landed) = killed(add(&name), usual, rng);
            survivors.extend((!printed.is_empty()).then_some(name));
            landed += usize::from(has_landed);
            if landed == 100 {
                break;
            }
        }
        assert_eq!(landed, 100, "too few kills landed");
        [survivors, steady.join().unwrap()].concat()
    });
    let stored = place.run(&["memory", "list", "--json"]).success().to_owned();
    assert!(acknowledged.iter().all(|name| stored.contains(name)), "{acknowledged:?}");
}

#[test]
fn no_finished_step_is_lost_to_a_kill_and_the_session_always_goes_on() {
    let (place, rng) = (Place::new(), &mut rand_chacha::ChaCha8Rng::seed_from_u64(0));
    let quick = [
        "-m",
        &place.tiny_model(),
        "--ctx",
        "30000",
        "--json",
        "--scaffolding",
        "none",
        "--max-tokens",
        "3",
        "--memory",
        "off",
    ];
    finish(&mut place.command(&[&["run", "Hello."], &quick[..]].concat()));
    let (mut shown, mut landed) = (Vec::new(), 0);
    for round in 0..100 {
        let mut command = place.command(&[&["run", &format!("Say {round}."), "--resume", "last"], &quick[..]].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let before = shown.len();
        shown.extend(lines.by_ref().take(rng.random_range(1..7)));
        std::thread::sleep(Duration::from_micros(rng.random_range(0..2000)));
        child.kill().unwrap();
        shown.extend(lines);
        landed += usize::from(child.wait().unwrap().code().is_none());
        assert!(shown.len() > before, "round {round} could not resume");
    }
    assert!(landed >= 50, "only {landed} kills landed");
    let journal = place.run(&["session", "show", "--json"]);
    let mut recorded = journal.success().lines();
    shown.retain(|line| !line.starts_with("{\"type\":\"text\""));
    assert!(shown.iter().all(|line| recorded.any(|stored| stored.starts_with(&line[..line.len() - 1]))));
    assert!(shown.iter().filter(|line| line.contains("\"step\"")).count() > 10);
}

#[test]
fn a_run_replays_identically_and_is_shown_found_and_counted() {
    let place = Place::new();
    place.write("note.txt", "The code is 4711.\n");
    place.run(&[
        "run",
        "What is the gatecode in @note.txt?",
        "--max-steps",
        "2",
        "--max-tokens",
        "30",
        "--scaffolding",
        "no-triage",
    ]);
    std::fs::remove_file(place.path("note.txt")).unwrap();
    let replay = place.run(&["session", "replay", "last", "--json"]).json();
    assert!(replay["identical"] == true && replay["compared"].as_u64() > Some(1), "{replay}");
    // So hot that the model can't just copy its prompt, which it would do alike under any system prompt.
    let sampled = ["--scaffolding", "none", "--max-tokens", "30", "--max-steps", "1", "--temperature", "2"];
    place.run(&[&["run", "Tell a story."], &sampled[..]].concat());
    place.write("system", "You are a pirate, and answer only in capitals.");
    let replayed = |flags: &[&str]| place.run(&[&["session", "replay"], flags].concat()).success().to_owned();
    let (same, other) = (replayed(&[]), replayed(&["--system", "system"]));
    assert!(same.contains("identical") && other.starts_with("Task 1, step 1 differs"), "{same}{other}");

    // A word that the sampled story can't have by chance.
    let found = place.run(&["session", "search", "gatecodes", "--json"]).json();
    assert_eq!((found.as_array().unwrap().len(), &found[0]["calls"][0]["name"]), (1, &json!("read_file")));
    assert!(
        place.run(&["session", "show", found[0]["session"].as_str().unwrap()]).success().contains("The code is 4711.")
    );
    let stats = place.run(&["session", "stats", "--json"]).json();
    assert!(stats["tasks"].as_array().unwrap().len() == 2 && stats["tools"]["read_file"]["calls"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_shows_hostile_content_as_text_in_a_browser() {
    let place = Place::new();
    let hostile = "</pre></title><script>document.title='run'</script><img src=x onerror=alert(1)>";
    let events = [
        json!({"type": "task", "text": hostile, "prompt": hostile}),
        json!({"type": "preview", "id": hostile, "text": format!("+{hostile}\n-old\n")}),
    ];
    place.write("s.jsonl", format!("{}{}\n{}\n", include_str!("fixtures/session-v1.jsonl"), events[0], events[1]));
    place.run(&["session", "show", "s.jsonl", "--html", "page.html"]).success();
    let browser = ["chromium", "chromium-browser", "google-chrome"]
        .into_iter()
        .find(|name| Command::new(name).arg("--version").output().is_ok());
    let mut command = Command::new(browser.expect("Chromium is on PATH"));
    command.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    command
        .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", place.path("profile").display()));
    // Chromium as a snap has a `/tmp` of its own, so it gets the page itself and not its path.
    let address = format!("data:text/html;base64,{}", BASE64_STANDARD.encode(place.read("page.html")));
    let page = finish(command.arg("--dump-dom").arg(address)).stdout;
    assert!(
        page.contains("<title>Sconce session s</title>")
            && page.contains("<del>-old</del>")
            && page.contains("reading prompts"),
        "{page}"
    );
    assert!(page.matches("&lt;script&gt;").count() == 4 && !page.contains("<script") && !page.contains("<img"));
}
