//! GPU memory: a case's keys for it, what a launch needs for it, and what a rank found.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Member;
use super::case::{Backend, Case, Memory, MemoryKind, RmaSync, RmaWindow};
use super::catalogue::Pattern;
use super::fabric_options::{CollectivesBy, Completion, EndpointType};
use super::names::{named_enum, saved_as_text};

pub const STAGING_HINT: &str = "`staged = true` goes through host memory, on any backend";

named_enum! {
    /// What uses a managed buffer between transfers, and so where its pages move.
    pub enum Toucher: "toucher" { Gpu, Host, None }
}

named_enum! {
    pub enum ComputeOn: "place to compute" { Host, Gpu, Both }
}

/// A value for the first side, and one for the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Touch(pub Toucher, pub Toucher);

/// Reads `a:b`, or `a` for both sides.
pub fn read_sides<T: FromStr<Err = String>>(typed: &str) -> Result<(T, T), String> {
    let (first, second) = typed.split_once(':').unwrap_or((typed, typed));
    Ok((first.parse()?, second.parse()?))
}

pub fn write_sides<T: fmt::Display + PartialEq>(f: &mut fmt::Formatter, a: T, b: T) -> fmt::Result {
    if a == b { write!(f, "{a}") } else { write!(f, "{a}:{b}") }
}

impl FromStr for Touch {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        read_sides(typed).map(|(first, second)| Touch(first, second))
    }
}

impl fmt::Display for Touch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_sides(f, self.0, self.1)
    }
}

saved_as_text!(Touch);

/// `None` is a key that the case does not take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuOptions {
    /// Transfers pass through pinned host memory.
    pub staged: Option<bool>,
    pub touch: Option<Touch>,
    pub prefetch: Option<bool>,
    /// Beside a non-blocking collective. `None` is also the host.
    pub compute: Option<ComputeOn>,
}

/// What a launch needs of CUDA.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GpuNeeds {
    /// The kinds of GPU memory that the library itself is handed.
    pub direct: BTreeSet<MemoryKind>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GpuSetup {
    pub needs: GpuNeeds,
    pub choice: GpuChoice,
    /// The user's word that MPI takes GPU memory, whatever it says.
    pub assume_cuda_aware: bool,
}

/// Among the devices that `CUDA_VISIBLE_DEVICES` leaves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum GpuChoice {
    /// The ranks of a host take the devices in turn.
    ByLocalRank(u32),
    Named(u32),
}

impl Default for GpuChoice {
    fn default() -> Self {
        GpuChoice::ByLocalRank(0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct GpuInfo {
    /// Its number among the devices that the rank can see.
    pub ordinal: u32,
    pub name: String,
    pub pci_address: String,
    /// It also tells the MIG instances of one card apart.
    pub uuid: String,
    /// The newest CUDA version that the driver supports: `12.4`.
    pub cuda_version: String,
}

/// What a rank can do, as found before anything is sent from GPU memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GpuReadiness {
    /// Why it has no GPU.
    pub missing: Option<String>,
    /// Why its library does not take a kind of memory.
    pub refused: BTreeMap<MemoryKind, String>,
    pub free_bytes: u64,
}

impl MemoryKind {
    pub fn is_on_gpu(self) -> bool {
        matches!(self, MemoryKind::Cuda | MemoryKind::CudaManaged)
    }
}

impl Memory {
    /// To the GPU, from it, and within it.
    pub const COPIES: [Memory; 3] = [
        Memory(MemoryKind::CudaPinned, MemoryKind::Cuda),
        Memory(MemoryKind::Cuda, MemoryKind::CudaPinned),
        Memory(MemoryKind::Cuda, MemoryKind::Cuda),
    ];

    fn kinds(self) -> [MemoryKind; 2] {
        [self.0, self.1]
    }

    pub fn is_on_gpu(self) -> bool {
        self.0.is_on_gpu() || self.1.is_on_gpu()
    }
}

impl Case {
    /// Also sets the defaults that follow from it.
    pub fn set_memory(&mut self, memory: Memory) {
        let pattern = self.benchmark.pattern;
        let has_buffers = self.benchmark.has_sizes();
        let is_messages = matches!(pattern, Pattern::TwoSided(..) | Pattern::Collective(_));
        let travels = has_buffers && !self.is_local() && memory.is_on_gpu();
        let is_touched =
            travels && is_messages && memory.kinds().contains(&MemoryKind::CudaManaged);
        self.memory = memory;
        self.gpu.staged = travels.then_some(false);
        self.gpu.touch = is_touched.then_some(Touch(Toucher::Gpu, Toucher::Gpu));
        self.gpu.prefetch = is_touched.then_some(true);
        if memory.is_on_gpu() {
            // A library allocates host memory only.
            self.rma_window = self.rma_window.map(|_| RmaWindow::Create);
        }
    }

    /// The first side is the one that sends first. Where all do the same, it is rank 0.
    fn of_side<T>(&self, member: Member, first: T, second: T) -> T {
        let is_first = match self.benchmark.pattern {
            Pattern::TwoSided(..) => self.role(member).leads,
            _ => member == 0,
        };
        if is_first { first } else { second }
    }

    pub fn memory_of(&self, member: Member) -> MemoryKind {
        self.of_side(member, self.memory.0, self.memory.1)
    }

    pub fn toucher_of(&self, member: Member) -> Toucher {
        let touch = self.gpu.touch.filter(|_| self.memory_of(member) == MemoryKind::CudaManaged);
        touch.map_or(Toucher::None, |touch| self.of_side(member, touch.0, touch.1))
    }

    pub fn is_staged(&self) -> bool {
        self.gpu.staged == Some(true)
    }

    /// Whether the library is handed GPU memory on either side.
    pub fn is_direct(&self) -> bool {
        self.gpu.staged == Some(false)
    }

    pub fn computes_on(&self) -> ComputeOn {
        self.gpu.compute.unwrap_or(ComputeOn::Host)
    }

    pub fn needs_gpu_on(&self, member: Member) -> bool {
        self.memory_of(member) != MemoryKind::Host
            || self.computes_on() != ComputeOn::Host
            || self.benchmark.pattern == Pattern::Copy
    }

    /// `None` if no rank needs a GPU.
    pub fn gpu_needs(&self) -> Option<GpuNeeds> {
        let direct = self.memory.kinds().into_iter().filter(|k| k.is_on_gpu() && self.is_direct());
        (self.memory != Memory::HOST || self.computes_on() != ComputeOn::Host)
            .then(|| GpuNeeds { direct: direct.collect() })
    }

    /// What `member` allocates for this size on its host, and on its GPU.
    pub fn host_and_gpu_bytes(&self, size: u64, member: Member) -> (u64, u64) {
        let extent = self.extent(size, member);
        let parts = match self.benchmark.pattern {
            Pattern::Copy => [(self.memory.0, extent.send), (self.memory.1, extent.recv)],
            _ => [(self.memory_of(member), extent.total()), (MemoryKind::Host, 0)],
        };
        let sum = |counts: &dyn Fn(MemoryKind) -> bool| {
            let parts = parts.iter().filter(|(kind, _)| counts(*kind));
            parts.fold(0, |sum: u64, (_, bytes)| sum.saturating_add(*bytes))
        };
        // Managed pages may be on either.
        (sum(&|kind| kind != MemoryKind::Cuda || self.is_staged()), sum(&MemoryKind::is_on_gpu))
    }

    /// Why the case makes no sense in its memory.
    pub(super) fn wrong_memory(&self) -> Option<&'static str> {
        let (pattern, fabric) = (self.benchmark.pattern, &self.fabric);
        let ends_early = self.sync == Some(RmaSync::FlushLocal)
            || matches!(fabric.completion, Some(Completion::Local | Completion::Transmit));
        let needs_host = fabric.endpoint == Some(EndpointType::Dgram)
            || fabric.prefix == Some(true)
            || fabric.inject_size > Some(0)
            || fabric.collectives == Some(CollectivesBy::Provider);
        let is_direct_ucx = self.is_direct() && self.backend == Backend::Ucx;
        Some(match pattern {
            Pattern::Copy if !self.memory.is_on_gpu() => "a copy needs GPU memory at one end",
            Pattern::Pack { .. } if self.memory != Memory::HOST => "packing takes host memory only",
            Pattern::Atomic(_) if self.is_staged() => "a staged operation would not be atomic",
            _ if self.is_staged() && ends_early => "a staged operation must complete at its target",
            _ if self.is_direct() && self.rma_window == Some(RmaWindow::Allocate) => {
                "a window that the library allocates is host memory: use `rma_window` create"
            }
            Pattern::Atomic(_) if is_direct_ucx => "UCX's atomics take host memory only",
            _ if is_direct_ucx && fabric.tagged == Some(false) => {
                "active messages take GPU memory only if it is `staged`"
            }
            _ if self.is_direct() && needs_host => {
                "datagrams, a prefix, injection and a provider's collectives take GPU memory only \
                 if it is `staged`"
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Validate;
    use crate::model::units::MIB;

    fn case(benchmark: &str, memory: &str) -> Case {
        let mut case = Case::new(benchmark.parse().unwrap(), Backend::Mpi);
        case.set_memory(memory.parse().unwrap());
        Case { ranks: 4, validate: Validate::Off, ..case }
    }

    #[test]
    fn the_first_side_sends_first_or_is_rank_0() {
        let sides = |benchmark| {
            let case = case(benchmark, "cuda:host");
            [0, 1, 2, 3].map(|member| u8::from(case.needs_gpu_on(member)))
        };
        assert_eq!(sides("message-rate"), [1, 1, 0, 0]);
        assert_eq!(sides("fan-in"), [0, 1, 1, 1]);
        assert_eq!(sides("allreduce"), [1, 0, 0, 0]);
    }

    #[test]
    fn staging_takes_the_memory_twice_and_asks_nothing_of_the_library() {
        let direct = case("pingpong", "cuda");
        let gpu = GpuOptions { staged: Some(true), ..direct.gpu };
        let staged = Case { gpu, ..direct.clone() };
        assert_eq!(direct.host_and_gpu_bytes(MIB, 0), (0, 2 * MIB));
        assert_eq!(staged.host_and_gpu_bytes(MIB, 0), (2 * MIB, 2 * MIB));
        assert_eq!(case("copy", "host:cuda").host_and_gpu_bytes(MIB, 0), (MIB, MIB));
        assert_eq!([direct, staged].map(|case| case.gpu_needs().unwrap().direct.len()), [1, 0]);
        assert_eq!(case("pingpong", "host").gpu_needs(), None);
    }
}
