//! Builds the strict fake libfabric. It needs a C compiler and libfabric's headers.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake_fabric");

/// The providers with tagged `rdm` endpoints. `iwarp` has only `msg`, and `usnic` only `dgram`.
pub const PERSONALITIES: [&str; 4] = ["verbs", "efa", "cxi", "gni"];

/// The file to name in `FABSCOPE_LIBFABRIC`.
pub fn library() -> PathBuf {
    let flags = ["-shared", "-fPIC", "-Wl,--version-script=exports.map"];
    let files = "arithmetic.c completions.c connections.c inbox.c messages.c objects.c offers.c \
                 one_sided.c regions.c transfers.c";
    build("libfabric-fake.so", flags.into_iter().chain(files.split(' ')))
}

/// A program that breaks the rule named in its arguments.
pub fn client() -> PathBuf {
    build("client", [Path::new("client.c"), &library()])
}

/// Builds once for each state of the sources. A file appears whole or not at all, so parallel
/// tests at worst build it twice.
fn build(name: &str, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> PathBuf {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fake-{:x}", digest()));
    let product = directory.join(name);
    if !product.exists() {
        fs::create_dir_all(&directory).unwrap();
        let scratch = tempfile::tempdir_in(&directory).unwrap();
        let draft = scratch.path().join(name);
        let output = Command::new(env::var_os("CC").unwrap_or("cc".into()))
            .current_dir(SOURCES)
            .args(["-O1", "-g", "-Wall", "-D_GNU_SOURCE", "-o"])
            .arg(&draft)
            .args(arguments)
            .output()
            .expect("the fake fabric needs a C compiler");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // Unlike a rename, this never replaces a file that another test is using.
        let linked = fs::hard_link(draft, &product);
        assert!(product.exists(), "{linked:?}");
    }
    product
}

fn digest() -> u64 {
    let mut files: Vec<_> = fs::read_dir(SOURCES).unwrap().map(|e| e.unwrap().path()).collect();
    files.sort();
    let mut hasher = DefaultHasher::new();
    for file in files {
        fs::read(file).unwrap().hash(&mut hasher);
    }
    hasher.finish()
}
