//! One run of another tool, as its reader hands it on.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;

use super::commands::Command;
use super::printed::Printed;
use super::{Hints, untold};
use crate::model::case::{Backend, Case, Memory, MemoryKind, UNKNOWN_RANKS};
use crate::model::catalogue::{Benchmark, Pattern, Peers};
use crate::model::element::Datatype;
use crate::model::result::Phase;
use crate::model::setup::RankInfo;

pub struct Run {
    pub line: usize,
    pub backend: Backend,
    /// With its version, where it prints one.
    pub tool: String,
    /// What the tool calls the test.
    pub test: String,
    pub command: Command,
    pub ranks: Vec<RankInfo>,
    pub tables: Vec<(Case, Vec<Row>)>,
    /// Why it, or a part of it, is not in the result.
    pub left_out: Option<String>,
    /// Lines that start as a row does, and are none.
    pub damaged: Vec<usize>,
    pub is_cut_short: bool,
    /// The tool has printed its last line.
    pub is_over: bool,
    /// The tool's summary of all ranks says that the data was right.
    pub is_vouched_for: bool,
    /// The first line that tells of each.
    pub wrong_data: Option<String>,
    pub crash: Option<String>,
}

/// What a row says of its data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Check {
    #[default]
    None,
    /// The row says that it was right, and would say so too if another rank had found otherwise.
    Claimed,
    Passed,
    Failed,
}

/// Times are nanoseconds, and rates are per second over all pairs.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub size: u64,
    /// Of an iteration. Where there is a window, of one message.
    pub time: Option<Printed>,
    pub bytes: Option<Printed>,
    pub messages: Option<Printed>,
    pub bus_bytes: Option<Printed>,
    pub iterations: Option<u64>,
    /// The 50th, 90th and 99th.
    pub percentiles: [Option<f64>; 3],
    /// `time` is that of one rank, in a test where all take time.
    pub is_slowest_rank: bool,
    pub rank_range: [Option<f64>; 2],
    pub overlap: Option<f64>,
    pub phases: BTreeMap<Phase, f64>,
    pub check: Check,
    /// Why the tool has no figure for it.
    pub skipped: Option<String>,
}

pub const NO_ROCM: &str = "fabscope has no ROCm memory";
pub const NO_EQUAL: &str = "fabscope has no benchmark that measures the same";
pub const UNTITLED: &str = "the next table has lost the heading that says which test it is";

impl Run {
    pub fn new(line: usize, backend: Backend, tool: &str, test: &str) -> Run {
        Run {
            line,
            backend,
            tool: tool.into(),
            test: test.into(),
            command: Command::default(),
            ranks: Vec::new(),
            tables: Vec::new(),
            left_out: None,
            damaged: Vec::new(),
            is_cut_short: false,
            is_over: false,
            is_vouched_for: false,
            wrong_data: None,
            crash: None,
        }
    }

    /// `line 3, OSU 7.4 Latency Test`
    pub fn place(&self) -> String {
        format!("line {}, {} {}", self.line, self.tool, self.test).trim_end().into()
    }

    pub fn leave_out(&mut self, why: &str) {
        self.left_out.get_or_insert_with(|| why.into());
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.tables.iter().flat_map(|(_, rows)| rows)
    }
}

pub fn named(name: &str) -> Benchmark {
    name.parse().expect("readers name benchmarks of the catalogue")
}

/// A case with only the keys that hold for every tool, and those that the user gave.
pub fn blank_case(benchmark: Benchmark, backend: Backend, hints: &Hints) -> Case {
    let has_window = Case::new(benchmark, backend).window.is_some();
    Case {
        window: hints.window.filter(|_| has_window),
        ranks: if is_one_pair(benchmark) { 2 } else { hints.ranks.unwrap_or(UNKNOWN_RANKS) },
        memory: hints.memory.unwrap_or(Memory::HOST),
        ..Case::bare(benchmark, backend)
    }
}

pub fn is_one_pair(benchmark: Benchmark) -> bool {
    use Pattern::*;
    matches!(benchmark.pattern, TwoSided(_, Peers::OnePair) | OneSided(..) | Atomic(_))
}

/// For a table that does not name its test: the user's word, if it is among the tool's `tests`.
pub fn asked_benchmark(tool: &str, tests: &[&str], hints: &Hints) -> Result<Benchmark> {
    hints.benchmark.filter(|benchmark| tests.contains(&benchmark.name.as_str())).ok_or_else(|| {
        untold(format!(
            "this table of {tool} does not say which test it is. Give --benchmark with one of: {}",
            tests.iter().join(", ")
        ))
    })
}

/// For a row that does not tell its exact size: the one of the user's that `fits` it.
pub fn asked_size(why: &str, hints: &Hints, fits: impl Fn(u64) -> bool) -> Result<u64> {
    let fitting = hints.sizes.iter().flatten().copied().filter(|size| fits(*size));
    fitting.unique().exactly_one().map_err(|mut several| match several.next() {
        Some(_) => untold(format!("{why}. Several of --sizes fit that: give only the right one")),
        None if hints.sizes.is_empty() => untold(format!("{why}. Give it with --sizes")),
        None => untold(format!("{why}. Nothing in --sizes fits that")),
    })
}

/// From a tool's names for the memory of the two sides.
pub fn memory(first: &str, second: &str) -> Result<Memory, String> {
    let kind = |name: &str| match name.to_lowercase().as_str() {
        "host" | "h" => Ok(MemoryKind::Host),
        "cuda" | "device" | "d" => Ok(MemoryKind::Cuda),
        "cuda-managed" | "managed" | "m" | "md" | "mh" => Ok(MemoryKind::CudaManaged),
        other => Err(format!("fabscope has no {other} memory")),
    };
    Ok(Memory(kind(first)?, kind(second)?))
}

/// `None` for plain bytes, which characters are unless they are computed with.
pub fn mpi_datatype(name: &str, is_computed_with: bool) -> Result<Option<Datatype>, String> {
    Ok(Some(match name {
        "MPI_BYTE" | "MPI_CHAR" | "MPI_SIGNED_CHAR" if !is_computed_with => return Ok(None),
        "MPI_CHAR" | "MPI_SIGNED_CHAR" => Datatype::Int8,
        "MPI_UNSIGNED_CHAR" => Datatype::Uint8,
        "MPI_SHORT" => Datatype::Int16,
        "MPI_UNSIGNED_SHORT" => Datatype::Uint16,
        "MPI_INT" => Datatype::Int32,
        "MPI_UNSIGNED" => Datatype::Uint32,
        "MPI_LONG" | "MPI_LONG_LONG" | "MPI_LONG_LONG_INT" => Datatype::Int64,
        "MPI_UNSIGNED_LONG" | "MPI_UNSIGNED_LONG_LONG" => Datatype::Uint64,
        "MPI_FLOAT" => Datatype::Float,
        "MPI_DOUBLE" => Datatype::Double,
        "MPI_LONG_DOUBLE" => Datatype::LongDouble,
        other
            if let Some(Ok(sized)) = other
                .strip_prefix("MPI_")
                .and_then(|name| name.strip_suffix("_T"))
                .map(str::parse) =>
        {
            sized
        }
        other => return Err(format!("fabscope has no datatype {other}")),
    }))
}

/// Whether it has an op, and so elements that are numbers.
pub fn computes(benchmark: Benchmark) -> bool {
    Case::new(benchmark, Backend::Mpi).op.is_some()
}
