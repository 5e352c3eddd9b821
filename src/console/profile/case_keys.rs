//! The keys of a case: how each is read and written, and which cases take it.

use std::fmt;
use std::time::Duration;

use super::document::{boolean, count};
use super::plan::PlannedCase;
use crate::model::case::{Backend, Case};
use crate::model::units::{parse_duration, parse_percent, percent_text};

pub const MAX_RANKS: u64 = 65_536;
const MAX_WINDOW: u64 = 65_536;
const MAX_ITERATIONS: u64 = 1_000_000_000_000;

/// These keys shape the plan, and are read before the others.
pub const SHAPING_KEYS: [(&str, &str); 3] = [
    ("benchmark", "a name from the list above"),
    ("backend", "mpi, libfabric or tcp; default: the first usable one"),
    ("sizes", "8, \"4KiB\", \"1..4MiB\" (doubling), \"1K..8K+1K\" or a list; default: OSU's"),
];

pub struct CaseKey {
    pub name: &'static str,
    pub help: &'static str,
    pub takes: fn(&Case) -> bool,
    pub set: fn(&mut PlannedCase, &str) -> Result<(), String>,
    /// The value as `set` reads it.
    pub get: fn(&PlannedCase) -> Option<String>,
}

impl fmt::Display for CaseKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A key that is one field of the case, always present or (with `?`) optional.
macro_rules! key {
    ($name:literal, $help:literal, $takes:expr, ? $field:ident, $read:expr) => {
        CaseKey {
            name: $name,
            help: $help,
            takes: $takes,
            set: |planned, typed| $read(typed).map(|value| planned.case.$field = Some(value)),
            get: |planned| planned.case.$field.as_ref().map(ToString::to_string),
        }
    };
    ($name:literal, $help:literal, $takes:expr, $field:ident, $read:expr) => {
        CaseKey {
            name: $name,
            help: $help,
            takes: $takes,
            set: |planned, typed| $read(typed).map(|value| planned.case.$field = value),
            get: |planned| Some(planned.case.$field.to_string()),
        }
    };
}

fn any(_: &Case) -> bool {
    true
}

fn small_count(typed: &str, least: u64, most: u64) -> Result<u32, String> {
    count(typed, least..=most).map(|number| number as u32)
}

fn provider(typed: &str) -> Result<String, String> {
    match typed.trim() {
        "" => Err("the provider's name is empty".into()),
        name => Ok(name.to_lowercase()),
    }
}

pub static CASE_KEYS: &[CaseKey] = &[
    key!(
        "provider",
        "libfabric's provider; default: the best for the placement",
        |case| case.backend == Backend::Libfabric,
        ?provider,
        provider
    ),
    key!("ranks", "processes to start; default 2", any, ranks, |t| small_count(t, 2, MAX_RANKS)),
    key!("memory", "host, cuda, cuda-managed, or \"cuda:host\" per side", any, memory, str::parse),
    key!("window", "messages in flight; default 64", |case| case.window.is_some(), ?window, |t| {
        small_count(t, 1, MAX_WINDOW)
    }),
    key!("validate", "sample (default), all or off", any, validate, str::parse),
    CaseKey {
        name: "precision",
        help: "a point ends when its interval is within this; default \"2%\"",
        takes: any,
        set: |planned, typed| parse_percent(typed).map(|value| planned.case.precision = value),
        get: |planned| Some(percent_text(planned.case.precision)),
    },
    CaseKey {
        name: "time",
        help: "or when it has had this long; default \"20ms\"",
        takes: any,
        set: |planned, typed| {
            parse_duration(typed).map(|time| planned.case.time_limit_ns = time.as_nanos() as u64)
        },
        get: |planned| {
            let time = Duration::from_nanos(planned.case.time_limit_ns);
            Some(humantime::format_duration(time).to_string())
        },
    },
    key!(
        "iterations",
        "an exact count of timed iterations per point",
        any,
        ?fixed_iterations,
        |t| count(t, 1..=MAX_ITERATIONS)
    ),
    key!("warmup", "an exact count of untimed iterations before them", any, ?warmup, |t| count(
        t,
        0..=MAX_ITERATIONS
    )),
    CaseKey {
        name: "optional",
        help: "true skips the case if its backend or memory is missing",
        takes: any,
        set: |planned, typed| boolean(typed).map(|value| planned.optional = value),
        get: |planned| planned.optional.then(|| "true".into()),
    },
];

pub fn names() -> Vec<&'static str> {
    let shaping = SHAPING_KEYS.iter().map(|(name, _)| *name);
    shaping.chain(CASE_KEYS.iter().map(|key| key.name)).collect()
}
