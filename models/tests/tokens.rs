//! Token ids against llama.cpp's. `benches/llama_cpp_tokens.py` made the fixture.

use sconce_models::gguf::{self, Gguf, Value};
use sconce_models::tokenizer::Tokenizer;
use serde_json::Value as Json;
use std::collections::BTreeMap;

fn tokenizer(kind: &str, pre: &str, words: &Json) -> Tokenizer {
    let strings = |list: &Json| -> Vec<Value> {
        list.as_array().unwrap().iter().map(|text| text.as_str().unwrap().into()).collect()
    };
    let unprintable: Vec<u32> = (0..0x21).chain(0x7f..0xa1).chain([0xad]).collect();
    let byte = |byte: u32| match unprintable.iter().position(|other| *other == byte) {
        _ if kind != "gpt2" => format!("<0x{byte:02X}>"),
        moved => char::from_u32(moved.map_or(byte, |index| 0x100 + index as u32)).unwrap().into(),
    };
    let controls = ["<unk>", "<s>", "</s>"].map(Value::from);
    let tokens: Vec<_> =
        controls.into_iter().chain((0..256).map(byte).map(Value::String)).chain(strings(&words["tokens"])).collect();
    let kind_of = |id: usize| {
        if id < 3 {
            3
        } else if id < 259 && kind != "gpt2" {
            6
        } else {
            1
        }
    };
    let entries = [
        ("model", kind.into()),
        ("pre", pre.into()),
        ("token_type", Value::Array((0..tokens.len()).map(|id| Value::Signed(kind_of(id))).collect())),
        ("scores", Value::Array((0..tokens.len()).map(|id| Value::Float(-(id as f64))).collect())),
        ("tokens", Value::Array(tokens)),
        ("merges", Value::Array(strings(&words["merges"]))),
        ("bos_token_id", Value::Unsigned(1)),
        ("eos_token_id", Value::Unsigned(2)),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let metadata = entries.into_iter().map(|(key, value)| (format!("tokenizer.ggml.{key}"), value)).collect();
    gguf::write(file.path(), &metadata, &[], |_| unreachable!()).unwrap();
    Tokenizer::from_gguf(&Gguf::open(file.path()).unwrap()).unwrap()
}

#[test]
fn each_pre_tokenizer_and_kind_of_vocabulary_matches_llama_cpp() {
    let fixture: BTreeMap<String, Json> = serde_json::from_str(include_str!("fixtures/tokens.json")).unwrap();
    let mut distinct = std::collections::HashSet::new();
    for ((kind, pre), expected) in fixture.iter().filter_map(|(name, ids)| Some((name.split_once(' ')?, ids))) {
        let tokenizer = tokenizer(kind, pre, &fixture[kind]);
        for (text, ids) in fixture["texts"].as_array().unwrap().iter().zip(expected.as_array().unwrap()) {
            assert_eq!(
                Json::from(tokenizer.encode_start(&tokenizer.escape(text.as_str().unwrap())).unwrap()),
                *ids,
                "{kind} {pre}: {text}"
            );
        }
        distinct.insert(expected.to_string().replace("[1,", "["));
    }
    assert!(distinct.len() >= 8, "the texts tell the six rules and the two other kinds apart");
}

/// The folder holds `NAME.gguf`, `NAME.gguf.inp` and `NAME.gguf.out`, as the `models` folder of llama.cpp's source does.
#[test]
#[ignore = "needs real vocabularies, in the folder that VOCABULARIES names"]
fn real_vocabularies_match_llama_cpp() {
    let (folder, mut checked) = (std::env::var("VOCABULARIES").unwrap(), 0);
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let [Ok(texts), Ok(ids)] =
            ["gguf.inp", "gguf.out"].map(|extension| std::fs::read_to_string(path.with_extension(extension)))
        else {
            continue;
        };
        let tokenizer = match Gguf::open(&path).and_then(|file| Tokenizer::from_gguf(&file)) {
            Err(error @ sconce_models::Error::Unsupported { .. }) => {
                println!("refused: {error}");
                continue;
            }
            tokenizer => tokenizer.unwrap(),
        };
        for (text, ids) in texts.split("\n__ggml_vocab_test__\n").zip(ids.lines()) {
            let mut ours = tokenizer.encode_start(&tokenizer.escape(text)).unwrap();
            ours.retain(|id| Some(*id) != tokenizer.bos());
            assert_eq!(
                ours,
                ids.split_whitespace().map(|id| id.parse().unwrap()).collect::<Vec<u32>>(),
                "{path:?}: {text:?}"
            );
            checked += 1;
        }
        println!("matches: {path:?}");
    }
    assert!(checked > 0);
}
