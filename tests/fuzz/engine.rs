//! The program that `scripts/fuzz` builds. `PARSER` names what it feeds.
#![no_main]

mod parsers;

static PARSER: std::sync::LazyLock<String> =
    std::sync::LazyLock::new(|| std::env::var("PARSER").expect("PARSER is set"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| parsers::feed(&PARSER, bytes));
