//! The keys of a case: how each is read and written, and which cases take it.

use std::fmt;
use std::time::Duration;

use strum::VariantArray;

use super::document::{boolean, count};
use super::plan::PlannedCase;
use super::require;
use crate::model::case::{Backend, Case, RmaSync, RmaWindow};
use crate::model::catalogue::{Form, Pattern};
use crate::model::collective::Collective;
use crate::model::element::{Datatype, Op};
use crate::model::gpu::ComputeOn;
use crate::model::units::{parse_duration, parse_percent, parse_size, percent_text};

pub const MAX_RANKS: u64 = 65_536;
const MAX_WINDOW: u64 = 65_536;
const MAX_THREADS: u64 = 1024;
const MAX_ITERATIONS: u64 = 1_000_000_000_000;

/// These keys shape the plan, and are read before the others.
pub const SHAPING_KEYS: [(&str, &str); 4] = [
    ("benchmark", "a name from the list above"),
    ("backend", "mpi, libfabric, ucx or tcp; default: the first usable one"),
    ("variant", "the variants that run the case; default: all"),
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
    // A case takes it if it has a default for it.
    ($name:literal, $help:literal, ? $($field:ident).+, $read:expr) => {
        key!($name, $help, |case| case.$($field).+.is_some(), ?$($field).+, $read)
    };
    ($name:literal, $help:literal, $takes:expr, ? $($field:ident).+, $read:expr) => {
        CaseKey {
            name: $name,
            help: $help,
            takes: $takes,
            set: |planned, typed| $read(typed).map(|value| planned.case.$($field).+ = Some(value)),
            get: |planned| planned.case.$($field).+.as_ref().map(ToString::to_string),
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

macro_rules! gate {
    ($field:ident, $help:literal, $read:expr, $write:expr) => {
        CaseKey {
            name: concat!("require.", stringify!($field)),
            help: $help,
            takes: any,
            set: |planned, typed| $read(typed).map(|value| planned.require.$field = Some(value)),
            get: |planned| Some(planned.require.$field.to_owned().map($write)?.to_string()),
        }
    };
}

fn any(_: &Case) -> bool {
    true
}

fn is_libfabric(case: &Case) -> bool {
    case.backend == Backend::Libfabric
}

fn is_ucx(case: &Case) -> bool {
    case.backend == Backend::Ucx
}

fn is_libfabric_or_ucx(case: &Case) -> bool {
    is_libfabric(case) || is_ucx(case)
}

fn is_two_sided(case: &Case) -> bool {
    matches!(case.benchmark.pattern, Pattern::TwoSided(..))
}

fn sends_libfabric_messages(case: &Case) -> bool {
    is_libfabric(case) && is_two_sided(case)
}

fn takes_datatype(case: &Case) -> bool {
    case.datatype.is_some() || case.benchmark.collective().is_some_and(|c| c != Collective::Barrier)
}

fn takes_layout(case: &Case) -> bool {
    case.layout.is_some() || case.backend == Backend::Mpi && is_two_sided(case)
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
        is_libfabric,
        ?provider,
        provider
    ),
    key!("ranks", "processes to start; default 2", any, ranks, |t| small_count(t, 2, MAX_RANKS)),
    CaseKey {
        name: "memory",
        help: "host, cuda, cuda-managed, cuda-pinned, or \"cuda:host\" per side",
        takes: any,
        set: |planned, typed| typed.parse().map(|memory| planned.case.set_memory(memory)),
        get: |planned| Some(planned.case.memory.to_string()),
    },
    key!("staged", "true copies GPU memory through pinned host memory", ?gpu.staged, boolean),
    key!("touch", "managed memory: gpu (default), host, none, or \"gpu:host\" per side", ?gpu.touch, str::parse),
    key!("prefetch", "false leaves large managed buffers to page faults", ?gpu.prefetch, boolean),
    CaseKey {
        name: "compute",
        help: "beside a non-blocking collective: host (default), gpu or both",
        takes: |case| case.benchmark.form == Form::NonBlocking,
        set: |planned, typed| {
            planned.case.gpu.compute = Some(typed.parse()?).filter(|on| *on != ComputeOn::Host);
            Ok(())
        },
        get: |planned| Some(planned.case.gpu.compute?.to_string()),
    },
    key!("window", "messages in flight; default 64, for atomics and copy 1", ?window, |t| {
        small_count(t, 1, MAX_WINDOW)
    }),
    key!("threads", "measuring threads per rank; default 1", ?threads, |t| small_count(
        t,
        1,
        MAX_THREADS
    )),
    key!("children", "idle forked children per rank; default 0", ?children, |t| small_count(
        t,
        0,
        MAX_THREADS
    )),
    key!("pairing", "block (default) or cyclic", ?pairing, str::parse),
    key!(
        "rotate",
        "timed messages rotate through this much memory; default 0",
        ?rotate,
        parse_size
    ),
    key!("root", "a rank (default 0) or rotate", ?root, str::parse),
    key!("in_place", "true passes MPI_IN_PLACE", ?in_place, boolean),
    key!(
        "topology",
        "ring (default), cart:D, stencil:D:RADIUS or \"graph:0>1 1>0\"",
        ?topology,
        str::parse
    ),
    key!("barrier", "between calls: library (MPI's default) or messages", ?barrier, str::parse),
    key!("test_calls", "MPI_Test calls during the compute; default 0", ?test_calls, |t| {
        small_count(t, 0, MAX_WINDOW)
    }),
    key!(
        "layout",
        "contiguous, vector:STRIDE:BLOCK or \"indexed:TILE:0+2 5+1\"",
        takes_layout,
        ?layout,
        str::parse
    ),
    key!("rma_window", "create, allocate (default), dynamic or all", ?rma_window, str::parse),
    key!("sync", "flush, flush-local, lock, lock-all, fence, pscw or all", ?sync, str::parse),
    key!(
        "buffers",
        "in a one-sided window: distinct (MPI's default) or shared",
        ?buffers,
        str::parse
    ),
    key!("contended", "true has every rank update one counter", ?contended, boolean),
    key!("endpoint", "rdm, msg or dgram; default: the first that the provider has", is_libfabric, ?fabric.endpoint, str::parse),
    key!("tagged", "false sends plain messages, on UCX active ones; default: tagged", |case| is_libfabric_or_ucx(case) && is_two_sided(case), ?fabric.tagged, boolean),
    key!("inject_size", "inject up to this size, 0 for never; default: the provider's", is_libfabric, ?fabric.inject_size, parse_size),
    key!("prefix", "true offers FI_MSG_PREFIX", sends_libfabric_messages, ?fabric.prefix, boolean),
    key!("cq_data", "true sends remote completion data with each message", sends_libfabric_messages, ?fabric.cq_data, boolean),
    key!("cq_format", "context, msg, data or tagged (default)", is_libfabric, ?fabric.cq_format, str::parse),
    key!("counters", "true waits on counters", is_libfabric, ?fabric.counters, boolean),
    key!("wait", "poll (default) or block", is_libfabric_or_ucx, ?fabric.wait, str::parse),
    key!("peer_errors", "true has UCX itself watch for a peer that fails", is_ucx, ?fabric.peer_errors, boolean),
    key!("completion", "of writes: delivery (default), transmit or local", ?fabric.completion, str::parse),
    key!("collectives", "libfabric's: auto (default), provider or messages", ?fabric.collectives, str::parse),
    key!("op", "sum, max, bxor, write, cswap, ... or all", ?op, str::parse),
    key!(
        "datatype",
        "int32, float, long-double-complex, ... or all",
        takes_datatype,
        ?datatype,
        str::parse
    ),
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
    key!("shuffle", "true visits the sizes in another order each round", any, ?shuffle, boolean),
    CaseKey {
        name: "optional",
        help: "true skips the case if its backend or memory is missing",
        takes: any,
        set: |planned, typed| boolean(typed).map(|value| planned.optional = value),
        get: |planned| planned.optional.then(|| "true".into()),
    },
    gate!(
        transport,
        "exit 1 unless it is this: shm, tcp, verbs, ...",
        require::transport,
        |name| name
    ),
    gate!(
        max_time,
        "or if a typical time is over this: \"2us\"",
        parse_duration,
        humantime::format_duration
    ),
    gate!(
        min_bandwidth,
        "or if a rate is under this: \"10GB/s\"",
        require::bandwidth,
        |rate| format!("{rate}B/s")
    ),
];

impl CaseKey {
    /// The values that `typed` stands for in this case, if it is `all` and the key has that.
    pub fn all(&self, typed: &str, case: &Case) -> Option<Vec<String>> {
        fn named<'a, T: ToString + 'a>(
            values: impl IntoIterator<Item = &'a T>,
        ) -> Option<Vec<String>> {
            Some(values.into_iter().map(T::to_string).collect())
        }
        match (self.name, case.benchmark.pattern) {
            _ if !typed.trim().eq_ignore_ascii_case("all") => None,
            ("rma_window", _) => named(RmaWindow::VARIANTS),
            ("sync", _) => named(RmaSync::VARIANTS),
            ("op", Pattern::Atomic(kind)) => {
                named(Op::VARIANTS.iter().filter(|op| kind.takes(**op)))
            }
            ("op", _) => named(Op::reductions()),
            ("datatype", Pattern::Pack { .. }) => named(Datatype::VARIANTS),
            ("datatype", _) => named(Datatype::arithmetic()),
            _ => None,
        }
    }
}

pub fn names() -> Vec<&'static str> {
    let shaping = SHAPING_KEYS.iter().map(|(name, _)| *name);
    shaping.chain(CASE_KEYS.iter().map(|key| key.name)).collect()
}
