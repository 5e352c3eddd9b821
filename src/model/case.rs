//! A case: one benchmark with every key resolved. A case at one size is a point.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::catalogue::{Access, AtomicKind, Benchmark, Form, Pattern, Peers, Shape};
use super::collective::{Collective, Root};
use super::element::{Datatype, Op};
use super::fabric_options::{
    CollectivesBy, Completion, CqFormat, EndpointType, FabricOptions, Needs,
};
use super::gpu::{GpuOptions, read_sides, write_sides};
use super::layout::Layout;
use super::names::{choose, named_enum, saved_as_text};
use super::topology::Topology;
use super::units::{MIB, doubling, size_text};

named_enum! {
    pub enum Backend: "backend" {
        Mpi,
        Libfabric,
        Ucx,
        Tcp,
        /// Only in imported results.
        Nccl,
    }
}

impl Backend {
    /// Reads the name of a backend that fabscope can measure.
    pub fn runnable(typed: &str) -> Result<Backend, String> {
        let all = Backend::VARIANTS.iter().copied().filter(|backend| *backend != Backend::Nccl);
        choose("backend", typed, &all.collect::<Vec<_>>())
    }
}

named_enum! {
    pub enum Validate: "validation mode" { Sample, All, Off }
}

named_enum! {
    pub enum MemoryKind: "memory type" { Host, Cuda, CudaManaged, CudaPinned }
}

named_enum! {
    pub enum Pairing: "pairing" {
        /// Rank i with rank i + half, as in OSU.
        Block,
        /// Each even rank with the next.
        Cyclic,
    }
}

named_enum! {
    /// What keeps the ranks in step between the iterations of a collective.
    pub enum Barrier: "barrier" { Library, Messages }
}

named_enum! {
    pub enum RmaWindow: "window kind" { Create, Allocate, Dynamic }
}

named_enum! {
    pub enum RmaSync: "sync mode" { Flush, FlushLocal, Lock, LockAll, Fence, Pscw }
}

impl RmaWindow {
    /// As OSU's heading names it.
    pub fn mpi_call(self) -> &'static str {
        match self {
            RmaWindow::Create => "MPI_Win_create",
            RmaWindow::Allocate => "MPI_Win_allocate",
            RmaWindow::Dynamic => "MPI_Win_create_dynamic",
        }
    }
}

impl RmaSync {
    /// As OSU's heading names it.
    pub fn mpi_call(self) -> &'static str {
        match self {
            RmaSync::Flush => "MPI_Win_flush",
            RmaSync::FlushLocal => "MPI_Win_flush_local",
            RmaSync::Lock => "MPI_Win_lock/unlock",
            RmaSync::LockAll => "MPI_Win_lock_all/unlock_all",
            RmaSync::Fence => "MPI_Win_fence",
            RmaSync::Pscw => "MPI_Win_post/start/complete/wait",
        }
    }
}

named_enum! {
    /// Whether the one-sided operations of a timed window each have a buffer.
    pub enum Buffers: "buffer use" { Distinct, Shared }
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
        read_sides(typed).map(|(first, second)| Memory(first, second))
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_sides(f, self.0, self.1)
    }
}

saved_as_text!(Memory);

/// The `ranks` of an imported case whose tool did not tell them.
pub const UNKNOWN_RANKS: u32 = 0;
pub const DEFAULT_WINDOW: u32 = 64;
pub const DEFAULT_PRECISION: f64 = 0.02;
pub const DEFAULT_TIME: Duration = Duration::from_millis(20);

/// A key that the benchmark or backend does not take is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Case {
    pub benchmark: Benchmark,
    pub backend: Backend,
    pub provider: Option<String>,
    /// Names the launch settings, where the profile has several.
    pub variant: Option<String>,
    pub memory: Memory,
    pub window: Option<u32>,
    /// Null only in an imported result.
    #[serde(with = "ranks_or_null")]
    #[schemars(with = "Option<u32>")]
    pub ranks: u32,
    pub datatype: Option<Datatype>,
    pub op: Option<Op>,
    pub layout: Option<Layout>,
    pub threads: Option<u32>,
    pub children: Option<u32>,
    pub pairing: Option<Pairing>,
    /// Timed messages take their buffers in turn from a pool of this many bytes. 0 reuses one.
    pub rotate: Option<u64>,
    pub root: Option<Root>,
    pub in_place: Option<bool>,
    pub topology: Option<Topology>,
    pub barrier: Option<Barrier>,
    pub test_calls: Option<u32>,
    pub rma_window: Option<RmaWindow>,
    pub sync: Option<RmaSync>,
    pub buffers: Option<Buffers>,
    pub contended: Option<bool>,
    #[serde(flatten)]
    pub fabric: FabricOptions,
    #[serde(flatten)]
    pub gpu: GpuOptions,
    pub validate: Validate,
    /// Half the interval's width, as a fraction of the figure, at which a point ends.
    pub precision: f64,
    pub time_limit_ns: u64,
    pub fixed_iterations: Option<u64>,
    pub warmup: Option<u64>,
    /// Each round visits the sizes in another order.
    pub shuffle: Option<bool>,
}

mod ranks_or_null {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::UNKNOWN_RANKS;

    pub fn serialize<S: Serializer>(ranks: &u32, serializer: S) -> Result<S::Ok, S::Error> {
        Some(*ranks).filter(|ranks| *ranks != UNKNOWN_RANKS).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
        Ok(Option::deserialize(deserializer)?.unwrap_or(UNKNOWN_RANKS))
    }
}

impl Case {
    /// The case with no key that can be absent.
    pub fn bare(benchmark: Benchmark, backend: Backend) -> Case {
        Case {
            benchmark,
            backend,
            provider: None,
            variant: None,
            memory: Memory::HOST,
            window: None,
            ranks: 2,
            datatype: None,
            op: None,
            layout: None,
            threads: None,
            children: None,
            pairing: None,
            rotate: None,
            root: None,
            in_place: None,
            topology: None,
            barrier: None,
            test_calls: None,
            rma_window: None,
            sync: None,
            buffers: None,
            contended: None,
            fabric: FabricOptions::default(),
            gpu: GpuOptions::default(),
            validate: Validate::Sample,
            precision: DEFAULT_PRECISION,
            time_limit_ns: DEFAULT_TIME.as_nanos() as u64,
            fixed_iterations: None,
            warmup: None,
            shuffle: None,
        }
    }

    /// The case with every key at its default, which is the peer's.
    pub fn new(benchmark: Benchmark, backend: Backend) -> Case {
        let (pattern, form, shape) = (benchmark.pattern, benchmark.form, benchmark.shape());
        let (is_mpi, is_libfabric) = (backend == Backend::Mpi, backend == Backend::Libfabric);
        let is_ucx = backend == Backend::Ucx;
        let collective = |test: fn(Collective) -> bool| benchmark.collective().is_some_and(test);
        let is_two_sided = matches!(pattern, Pattern::TwoSided(..));
        let is_atomic = matches!(pattern, Pattern::Atomic(_));
        let is_copy = pattern == Pattern::Copy;
        let is_remote = is_atomic || matches!(pattern, Pattern::OneSided(..));
        let is_stream = shape.is_some_and(|shape| shape != Shape::Latency);
        let (datatype, op) = match pattern {
            Pattern::Atomic(AtomicKind::Compare) => (Some(Datatype::Int64), Some(Op::Cswap)),
            Pattern::Atomic(_) => (Some(Datatype::Int64), Some(Op::Sum)),
            Pattern::Pack { .. } => (Some(Datatype::Double), None),
            _ if collective(Collective::reduces) => (Some(Datatype::Float), Some(Op::Sum)),
            _ => (None, None),
        };
        let rotates = (is_two_sided || is_copy || collective(|c| c != Collective::Barrier))
            && form != Form::Persistent;
        let syncs = collective(|c| c != Collective::Barrier) || form == Form::NonBlocking;
        let writes = matches!(
            pattern,
            Pattern::OneSided(_, Access::Put | Access::WriteData)
                | Pattern::Atomic(AtomicKind::Update)
        );
        Case {
            memory: if is_copy { Memory::COPIES[0] } else { Memory::HOST },
            window: is_stream.then_some(DEFAULT_WINDOW).or((is_atomic || is_copy).then_some(1)),
            datatype,
            op,
            layout: matches!(pattern, Pattern::Pack { .. }).then_some(Layout::Contiguous),
            threads: is_two_sided.then_some(1),
            children: is_two_sided.then_some(0),
            pairing: matches!(pattern, Pattern::TwoSided(_, Peers::AllPaired))
                .then_some(Pairing::Block),
            rotate: rotates.then_some(0),
            root: collective(Collective::has_root).then_some(Root::Fixed(0)),
            in_place: (is_mpi && collective(Collective::can_be_in_place)).then_some(false),
            topology: collective(Collective::has_topology).then_some(Topology::RING),
            barrier: syncs.then_some(if is_mpi { Barrier::Library } else { Barrier::Messages }),
            test_calls: (form == Form::NonBlocking).then_some(0),
            rma_window: ((is_mpi || is_ucx) && is_remote).then_some(RmaWindow::Allocate),
            sync: (is_mpi && is_remote).then_some(match shape {
                Some(Shape::TwoWayStream) => RmaSync::Pscw,
                _ => RmaSync::Flush,
            }),
            buffers: (is_remote && is_stream).then_some(if is_mpi {
                Buffers::Distinct
            } else {
                Buffers::Shared
            }),
            contended: (is_atomic && pattern != Pattern::Atomic(AtomicKind::Compare))
                .then_some(false),
            fabric: FabricOptions {
                completion: ((is_libfabric || is_ucx) && writes).then_some(Completion::Delivery),
                collectives: (is_libfabric && collective(|_| true)).then_some(CollectivesBy::Auto),
                ..FabricOptions::default()
            },
            ..Case::bare(benchmark, backend)
        }
    }

    pub fn known_ranks(&self) -> Option<u32> {
        Some(self.ranks).filter(|ranks| *ranks != UNKNOWN_RANKS)
    }

    /// Only an imported case can lack it. Its times are then those of a window of one.
    pub fn lacks_its_window(&self) -> bool {
        self.window.is_none() && Case::new(self.benchmark, self.backend).window.is_some()
    }

    /// What one `time_ns` sample is.
    pub fn sample_meaning(&self) -> &'static str {
        if self.lacks_its_window() { "time per message" } else { self.benchmark.sample_meaning() }
    }

    pub fn datatype_name(&self) -> String {
        self.datatype.map_or("bytes".into(), |datatype| datatype.to_string())
    }

    /// The bytes of one element.
    pub fn width(&self) -> u64 {
        self.datatype.map_or(1, Datatype::width)
    }

    /// Every size must be a multiple of this.
    pub fn grain(&self) -> u64 {
        let per_rank = self.benchmark.collective() == Some(Collective::ReduceScatterBlock);
        self.width()
            * self.layout.as_ref().map_or(1, Layout::tile)
            * if per_rank { self.ranks.into() } else { 1 }
    }

    /// OSU's range, from one element.
    pub fn default_sizes(&self) -> Vec<u64> {
        let largest = match self.benchmark.pattern {
            _ if !self.benchmark.has_sizes() => return vec![0],
            Pattern::Atomic(_) => 0,
            Pattern::Collective(_) => MIB,
            Pattern::Copy => 64 * MIB,
            _ => 4 * MIB,
        };
        doubling(self.grain(), largest.max(self.grain()))
    }

    /// Whether validation is on and there is a model to check against.
    pub fn is_checked(&self) -> bool {
        let has_meaning =
            self.op.zip(self.datatype).is_none_or(|(op, datatype)| op.is_defined_on(datatype));
        self.validate != Validate::Off && has_meaning && self.benchmark.pattern != Pattern::Startup
    }

    /// At 0 B a two-sided message still has its length, but nothing else has anything to check.
    pub fn is_checked_at(&self, size: u64) -> bool {
        let tells_length = matches!(self.benchmark.pattern, Pattern::TwoSided(..))
            && self.fabric.cq_format != Some(CqFormat::Context);
        let has_evidence = size > 0 || !self.benchmark.has_sizes() || tells_length;
        self.is_checked() && has_evidence
    }

    pub fn needs(&self) -> Needs {
        match self.benchmark.pattern {
            _ if !matches!(self.backend, Backend::Libfabric | Backend::Ucx) => Needs::Messages,
            Pattern::Collective(_) if self.is_direct() => Needs::Messages,
            Pattern::Collective(_)
                if self.fabric.collectives.is_some_and(|by| by != CollectivesBy::Messages) =>
            {
                Needs::Collectives
            }
            Pattern::OneSided(_, Access::WriteData) => Needs::RmaData,
            Pattern::OneSided(..) => Needs::Rma,
            Pattern::Atomic(_) => Needs::Atomics,
            _ => Needs::Messages,
        }
    }

    /// The backend with its provider: `mpi`, `libfabric/shm`.
    pub fn path(&self) -> String {
        match &self.provider {
            Some(provider) => format!("{}/{provider}", self.backend),
            None => self.backend.to_string(),
        }
    }

    /// As it is saved: every key, and null for those that it does not take.
    pub fn keys(&self) -> serde_json::Map<String, serde_json::Value> {
        let Ok(serde_json::Value::Object(keys)) = serde_json::to_value(self) else {
            unreachable!("a case is a table")
        };
        keys
    }

    /// What the variants of a case share. Each may choose its own endpoint.
    pub fn without_variant(&self) -> Case {
        let mut case = Case { variant: None, ..self.clone() };
        case.fabric.endpoint = None;
        case
    }

    /// The op and datatype, then the keys that differ from their defaults, as `window 16`.
    pub fn details(&self) -> Vec<String> {
        let mut usual = Case::new(self.benchmark, self.backend);
        usual.fabric.endpoint = Some(EndpointType::Rdm);
        usual.set_memory(self.memory);
        let mut details = Vec::from_iter(self.op.map(|op| op.to_string()));
        details.extend(self.datatype.map(|datatype| datatype.to_string()));
        macro_rules! unusual {
            ($($($field:ident).+ => $format:literal),* $(,)?) => {$(
                if let Some(value) = self.$($field).+.as_ref().filter(|_| self.$($field).+ != usual.$($field).+) {
                    details.push(format!($format, value));
                }
            )*};
        }
        if self.memory != Memory::HOST {
            details.push(self.memory.to_string());
        }
        details.extend(self.is_staged().then(|| "staged".into()));
        unusual!(
            window => "window {}", layout => "{}", threads => "{} threads", children => "{} children",
            pairing => "{} pairs", root => "root {}", in_place => "in_place {}", topology => "{}",
            barrier => "barrier {}", test_calls => "{} test calls", rma_window => "{}", sync => "{}",
            buffers => "{} buffers", contended => "contended {}", fabric.endpoint => "{}",
            fabric.tagged => "tagged {}", fabric.inject_size => "inject_size {}",
            fabric.prefix => "prefix {}", fabric.cq_data => "cq_data {}",
            fabric.cq_format => "cq_format {}", fabric.counters => "counters {}",
            fabric.wait => "wait {}", fabric.completion => "completion {}",
            fabric.collectives => "collectives {}", fabric.peer_errors => "peer_errors {}",
            gpu.touch => "touch {}", gpu.prefetch => "prefetch {}", gpu.compute => "compute {}",
            shuffle => "shuffle {}",
        );
        details.extend(
            self.rotate.filter(|pool| *pool > 0).map(|pool| format!("rotate {}", size_text(pool))),
        );
        if self.known_ranks().is_some_and(|ranks| ranks != usual.ranks) {
            details.push(format!("{} ranks", self.ranks));
        }
        if self.validate != usual.validate {
            details.push(format!("validate {}", self.validate));
        }
        details.extend(self.variant.as_ref().map(|variant| format!("variant {variant}")));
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
