//! Replays the fuzzer's seeds, and each input with which it has found a fault.

mod parsers;

use std::fs::{read, read_dir};

#[test]
fn every_kept_input_is_refused_or_usable() {
    let folders = read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/inputs")).unwrap();
    for folder in folders.map(Result::unwrap) {
        for file in read_dir(folder.path()).unwrap().map(Result::unwrap) {
            println!("{}", file.path().display());
            parsers::feed(folder.file_name().to_str().unwrap(), &read(file.path()).unwrap());
        }
    }
}
