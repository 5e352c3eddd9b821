//! A case: one benchmark with every key resolved. A case at one size is a point.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::catalogue::{Benchmark, Pattern};
use super::names::{named_enum, saved_as_text};

named_enum! {
    pub enum Backend: "backend" { Mpi, Libfabric, Tcp }
}

named_enum! {
    pub enum Validate: "validation mode" { Sample, All, Off }
}

named_enum! {
    pub enum MemoryKind: "memory type" { Host, Cuda, CudaManaged }
}

/// Where the buffers of the first and the second side live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory(pub MemoryKind, pub MemoryKind);

impl Memory {
    pub const HOST: Memory = Memory(MemoryKind::Host, MemoryKind::Host);
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (first, second) = typed.split_once(':').unwrap_or((typed, typed));
        Ok(Memory(first.parse()?, second.parse()?))
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0 == self.1 { write!(f, "{}", self.0) } else { write!(f, "{}:{}", self.0, self.1) }
    }
}

saved_as_text!(Memory);

pub const DEFAULT_WINDOW: u32 = 64;
pub const DEFAULT_PRECISION: f64 = 0.02;
pub const DEFAULT_TIME: Duration = Duration::from_millis(20);

/// A key that the benchmark or backend does not take is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub benchmark: Benchmark,
    pub backend: Backend,
    pub provider: Option<String>,
    pub memory: Memory,
    pub window: Option<u32>,
    pub ranks: u32,
    pub validate: Validate,
    /// Half the interval's width, as a fraction of the figure, at which a point ends.
    pub precision: f64,
    pub time_limit_ns: u64,
    pub fixed_iterations: Option<u64>,
    pub warmup: Option<u64>,
}

impl Case {
    /// The case with every key at its default.
    pub fn new(benchmark: Benchmark, backend: Backend) -> Case {
        Case {
            benchmark,
            backend,
            provider: None,
            memory: Memory::HOST,
            window: (benchmark.pattern != Pattern::Pingpong).then_some(DEFAULT_WINDOW),
            ranks: 2,
            validate: Validate::Sample,
            precision: DEFAULT_PRECISION,
            time_limit_ns: DEFAULT_TIME.as_nanos() as u64,
            fixed_iterations: None,
            warmup: None,
        }
    }

    /// The backend with its provider: `mpi`, `libfabric/shm`.
    pub fn path(&self) -> String {
        match &self.provider {
            Some(provider) => format!("{}/{provider}", self.backend),
            None => self.backend.to_string(),
        }
    }

    /// The keys that differ from their defaults, as `window 16`.
    pub fn details(&self) -> Vec<String> {
        let usual = Case::new(self.benchmark, self.backend);
        let mut details = Vec::new();
        if self.memory != usual.memory {
            details.push(self.memory.to_string());
        }
        if let Some(window) = self.window.filter(|_| self.window != usual.window) {
            details.push(format!("window {window}"));
        }
        if self.ranks != usual.ranks {
            details.push(format!("{} ranks", self.ranks));
        }
        if self.validate != usual.validate {
            details.push(format!("validate {}", self.validate));
        }
        details
    }
}

/// `bandwidth libfabric/shm, window 16`
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.benchmark, self.path())?;
        self.details().iter().try_for_each(|detail| write!(f, ", {detail}"))
    }
}
