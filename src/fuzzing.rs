//! Entry points for `.ci/fuzz`. Each may refuse its input, but must not panic, hang or allocate without bound.

use crate::bundle::manifest;
use crate::chat::dialect;
use crate::config::DialectName;
use crate::journal::{Session, Stats};
use crate::protocol::ToolSpec;
use clap::ValueEnum;
use sconce_models::tokenizer::Tokenizer;
use sconce_models::{Shape, gguf::Gguf};
use serde_json::json;

pub fn run(target: &str, bytes: &[u8]) {
    let as_file = || {
        tempfile::NamedTempFile::new()
            .inspect(|file| std::fs::write(file.path(), bytes).expect("a scratch file"))
            .expect("a scratch file")
    };
    match target {
        "gguf" => {
            let Ok(file) = Gguf::open(as_file().path()) else { return };
            let _ = Shape::read(&file)
                .map(|shape| (shape.cache_bytes_per_token(sconce_models::CacheType::F16), shape.recurrent_bytes()));
            let _ = Tokenizer::from_gguf(&file)
                .and_then(|tokenizer| tokenizer.encode_start(&tokenizer.escape("ab <|im_end|> é\n1")));
        }
        "dialects" => {
            let properties = json!({"s": {"type": "string"}, "n": {"type": ["integer", "null"]}, "e": {"enum": ["a", 1]}, "o": {"type": "object"}});
            let tools = [ToolSpec {
                name: "t".into(),
                description: String::new(),
                parameters: json!({"type": "object", "properties": properties}),
            }];
            DialectName::value_variants()
                .iter()
                .for_each(|name| _ = dialect::named(*name).read(&String::from_utf8_lossy(bytes), &tools));
        }
        "journal" => {
            let file = as_file();
            for session in [None, Some(&["task", "step", "done"][..])]
                .map(|types| Session::read(file.path(), types))
                .into_iter()
                .flatten()
            {
                session.episodes().iter().for_each(|episode| _ = episode.describe());
                Stats::of(session.episodes(), &[]);
            }
        }
        "manifest" => {
            let Ok(sums) = manifest::parse(bytes) else { return };
            assert!(sums.keys().all(|name| {
                std::path::Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)))
            }));
            assert_eq!(manifest::parse(manifest::write(&sums).as_bytes()).ok(), Some(sums));
        }
        _ => panic!("there is no target {target}"),
    }
}

#[test]
fn the_seeds_and_findings_of_each_target_pass() {
    let folders = crate::files::entries(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz").as_ref()).unwrap();
    let inputs: Vec<_> = folders
        .iter()
        .filter(|folder| folder.is_dir())
        .flat_map(|folder| crate::files::entries(folder).unwrap())
        .collect();
    assert!(inputs.len() >= 4);
    for path in inputs {
        run(path.parent().unwrap().file_name().unwrap().to_str().unwrap(), &std::fs::read(&path).unwrap());
    }
}
