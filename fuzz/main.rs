//! The program that `.ci/fuzz` builds. FUZZ_TARGET names what it feeds.
#![no_main]

static TARGET: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sconce::fuzzing::run(&TARGET, bytes));
