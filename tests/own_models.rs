//! Models that other programs have downloaded, and models that are too large for their GPU.

use crate::common::{Output, Place, finish};
use sconce_models::gguf::Gguf;
use serde_json::json;

#[test]
fn other_programs_files_are_listed_and_run_in_place() {
    let place = Place::new();
    let run = |args: &[&str]| finish(place.command(args).env("HOME", place.path("../user")));
    let bytes = std::fs::read(place.tiny_model()).unwrap();
    let file = Gguf::open(place.tiny_model().as_ref()).unwrap();
    let private = crate::hub::checkpoints::altered(&file, |metadata, _| {
        metadata.insert("general.architecture".into(), "gptoss".into());
    });
    place.write("../hub-cache/hub/models--some--Tiny-GGUF/snapshots/abc/tiny-Q4_K_M.gguf", &bytes);
    place.write("../hub-cache/hub/models--some--Tiny-GGUF/snapshots/abc/mmproj-F16.gguf", "other");
    place.write("../llama-cache/some_tiny.gguf", &bytes);
    place.write("../llama-cache/half-00001-of-00002.gguf", &bytes);
    place.write("../user/.lmstudio/models/else/tiny/tiny-Q8_0.gguf", &bytes);
    place.write("../ollama/blobs/sha256-aa", &bytes);
    place.write("../ollama/blobs/sha256-bb", std::fs::read(private.path()).unwrap());
    for (name, kind, digest) in
        [("tiny/latest", "model", "aa"), ("own/20b", "model", "bb"), ("parts/1b", "tensor", "aa")]
    {
        let layer =
            json!({"mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": format!("sha256:{digest}")});
        place.write(
            &format!("../ollama/manifests/registry.ollama.ai/library/{name}"),
            json!({"layers": [layer]}).to_string(),
        );
    }

    let listed = run(&["model", "list", "--json"]).json();
    let found = listed.as_array().unwrap().iter().filter(|model| model.get("problem").is_some());
    let found: Vec<_> = found.map(|model| (model["name"].as_str().unwrap(), model["problem"].is_null())).collect();
    let expected = [
        ("hf:some/Tiny-GGUF/tiny-Q4_K_M", true),
        ("llama.cpp:some_tiny", true),
        ("lmstudio:else/tiny/tiny-Q8_0", true),
        ("ollama:own:20b", false),
        ("ollama:parts:1b", false),
        ("ollama:tiny:latest", true),
    ];
    assert_eq!(found, expected);

    let generate = |name: &str| run(&["generate", "Hi.", "-n", "1", "-m", name]);
    let runnable = expected.iter().filter(|(_, runs)| *runs).map(|(name, _)| *name);
    for name in runnable.chain(["ollama:tiny", "some/tiny-gguf", "else/tiny:q8_0"]) {
        let output = generate(name);
        assert!(output.status == Some(0) && !output.stderr.contains("Fetching"), "{name}: {}", output.stderr);
    }
    assert!(!place.path("../home/models").exists());
    generate("ollama:own:20b").assert_one_error("ollama:own:20b uses the architecture `gptoss`, which is Ollama's own");
    generate("ollama:parts:1b").assert_one_error("Ollama's own layout");
    generate("ollama:absent").assert_one_error("sconce model list");
    run(&["model", "rm", "ollama:tiny"]).assert_one_error("your own file");
}

#[test]
fn ollama_s_own_layouts_and_adapters_are_named_as_the_cause() {
    let place = Place::new();
    let file = Gguf::open(place.tiny_model().as_ref()).unwrap();
    let renamed =
        crate::hub::checkpoints::altered(&file, |metadata, _| _ = metadata.remove("qwen2.feed_forward_length"));
    place.write("../ollama/blobs/sha256-aa", std::fs::read(place.tiny_model()).unwrap());
    place.write("../ollama/blobs/sha256-bb", std::fs::read(renamed.path()).unwrap());
    let layer = |kind: &str, digest: &str| json!({"mediaType": format!("application/vnd.ollama.image.{kind}"), "digest": format!("sha256:{digest}")});
    for (name, layers, cause) in [
        ("tuned", vec![layer("model", "aa"), layer("adapter", "bb")], "has a LoRA adapter"),
        ("own", vec![layer("model", "bb")], "is in Ollama's own layout ("),
    ] {
        place.write(
            &format!("../ollama/manifests/registry.ollama.ai/library/{name}/latest"),
            json!({"layers": layers}).to_string(),
        );
        place.run(&["generate", "Hi.", "-m", &format!("ollama:{name}")]).assert_one_error(cause);
    }
}

#[test]
fn lm_studio_s_models_are_listed_wherever_it_keeps_them() {
    let place = Place::new();
    let bytes = std::fs::read(place.tiny_model()).unwrap();
    place.write("../user/.lmstudio-home-pointer", format!("{}\n", place.path("studio").display()));
    place.write("studio/settings.json", json!({"downloadsFolder": place.path("disk")}).to_string());
    place.write("studio/models/a/b/one.gguf", &bytes);
    place.write("disk/a/b/two.gguf", &bytes);
    let listed = finish(place.command(&["model", "list", "--json"]).env("HOME", place.path("../user")));
    assert!(["lmstudio:a/b/one", "lmstudio:a/b/two"].iter().all(|name| listed.success().contains(name)));
}

#[test]
fn a_model_too_large_for_its_device_is_split_and_a_passed_trial_is_remembered() {
    let place = Place::new();
    let generate = |megabytes: &str| -> Output {
        let device = ["--device", "candle-cpu", "--ctx", "256", "--gpu-memory", megabytes];
        place.run(&[&["generate", "The capital of France is", "--raw", "-n", "1"][..], &device].concat())
    };
    let split = generate("640");
    assert!(split.stderr.contains("Running on candle-cpu, with the matrices of"), "{}", split.stderr);
    assert_eq!(split.success(), generate("2000").success());
    assert_eq!(std::fs::read_dir(place.path("../home/state/gpu-trials")).unwrap().count(), 2);
    generate("100").assert_one_error("the model needs 0.6 GB");
}
