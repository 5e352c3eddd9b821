//! What console and ranks say over the control link: one JSON value per line.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::case::{Backend, Case, MemoryKind};
use super::fabric_options::{FabricOptions, Needs};
use super::fault::Damage;
use super::gpu::{GpuReadiness, GpuSetup};
use super::inject::Injection;
use super::links::Reading;
use super::result::{FailureKind, Figures};
use super::setup::{ClockInfo, Fabric, RankInfo};
use super::{Member, Rank};

/// The longest line from a rank.
pub const UP_FRAME_BYTES: usize = 16 << 20;
/// The longest line to a rank or through a relay. One holds the address of every member.
pub const DOWN_FRAME_BYTES: usize = 1 << 30;

/// Where the console listens, with commas between. Empty if it cannot be reached from outside.
pub const ADDRESS_VARIABLE: &str = "FABSCOPE_CONSOLE";
/// The launch's secret. It travels in the environment, which other users cannot read.
pub const TOKEN_VARIABLE: &str = "FABSCOPE_TOKEN";
/// The profile's `env` as JSON, so that it reaches the ranks and not the launcher.
pub const ENV_VARIABLE: &str = "FABSCOPE_RANK_ENV";
/// Set for ranks that the console starts itself.
pub const RANK_VARIABLE: &str = "FABSCOPE_RANK";
/// Rank and size variables. Slurm's come last: under mpirun they number its daemons.
pub const RANK_VARIABLES: [(&str, Option<&str>); 8] = [
    (RANK_VARIABLE, None),
    ("OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("PMI_RANK", Some("PMI_SIZE")),
    ("PMIX_RANK", None),
    ("PALS_RANKID", None),
    ("JSM_NAMESPACE_RANK", Some("JSM_NAMESPACE_SIZE")),
    ("FLUX_TASK_RANK", Some("FLUX_JOB_SIZE")),
    ("SLURM_PROCID", Some("SLURM_NTASKS")),
];

/// In place of the console's addresses: the link is open already, as the rank's stdin.
pub const LINK_ON_STDIN: &str = "stdin";
/// The interface or address on which the tcp backend listens.
pub const TCP_INTERFACE_VARIABLE: &str = "FABSCOPE_TCP_IFACE";
/// The files to load in place of the system's libfabric and UCX.
pub const LIBFABRIC_VARIABLE: &str = "FABSCOPE_LIBFABRIC";
pub const UCX_VARIABLE: &str = "FABSCOPE_UCX";
/// What decides which programs and libraries a rank finds.
pub const PATH_VARIABLES: [&str; 4] = ["PATH", "LD_LIBRARY_PATH", LIBFABRIC_VARIABLE, UCX_VARIABLE];
/// A rank that cannot reach the console prints this, then where the console can reach it.
pub const CALL_ME: &str = "fabscope-rank-listens-at=";

pub fn addresses_text(addresses: &[SocketAddr]) -> String {
    itertools::join(addresses, ",")
}

pub fn parse_addresses(text: &str) -> Vec<SocketAddr> {
    text.split(',').filter_map(|address| address.trim().parse().ok()).collect()
}

/// A rank's first line, after the handshake.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hello {
    pub rank: Rank,
    /// The number of ranks, if the launcher tells it.
    pub world: Option<u32>,
    pub host: String,
    /// Its addresses, and its name in Slurm.
    pub aliases: Vec<String>,
    pub pid: u32,
    /// The CPUs that the rank may use.
    pub cpus: Vec<Cpu>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cpu {
    pub id: usize,
    /// The lowest CPU of its physical core.
    pub core: usize,
    pub numa_node: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Up {
    /// The answer to [`Down::Ping`].
    Pulse(Pulse),
    /// The answer to [`Down::RollCall`].
    Present,
    Share {
        member: Member,
        bytes: Vec<u8>,
    },
    /// One per member, once its link is open.
    Ready(Box<Ready>),
    Measured {
        point: usize,
        figures: Box<Figures>,
        checked: u64,
        last: bool,
    },
    /// In place of `Measured`, once, in a job for a chosen pair.
    PairMeasured(Reading),
    WrongData {
        point: usize,
        from: Option<Rank>,
        message: u64,
        damage: Damage,
    },
    /// The library cannot do this point.
    Skipped {
        point: usize,
        reason: String,
    },
    /// One per member, after each [`Down::Run`] and [`Down::TryMemory`].
    Done,
    /// A job moved this much over TCP, although the transport was found to be another.
    UsedTcp {
        bytes: u64,
    },
    /// From the signal handler. The rank dies next, or after an abort once it is told to finish.
    Crashed {
        signal: i32,
        point: Option<usize>,
    },
    /// The rank then waits to be ended, so that its exit is not taken for the cause.
    Failed {
        kind: FailureKind,
        point: Option<usize>,
        message: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulse {
    /// The jobs that the rank has been given.
    pub jobs: u64,
    /// Grows with each batch of a job.
    pub steps: u64,
    pub point: Option<usize>,
    /// How long the batch under way should take, so that slow is not taken for stuck.
    pub expected: Duration,
    /// It has used next to no CPU time since its last pulse.
    pub asleep: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ready {
    pub rank: RankInfo,
    /// From its setup until its link was open.
    pub init_time: Duration,
    pub fabric: Fabric,
    pub env: BTreeMap<String, String>,
    pub clock: ClockInfo,
    pub host_memory: Option<u64>,
    pub gpu: GpuReadiness,
    /// The host's RDMA devices whose link is up.
    pub rdma_devices: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Down {
    Ping,
    /// After a failure. A pulse could be from before it.
    RollCall,
    Setup(Box<Setup>),
    /// Every member's [`Up::Share`], in order.
    Shared(Vec<Vec<u8>>),
    Run(Box<Job>),
    /// These two members trade one small message, each in its kind of memory.
    TryMemory([(Member, MemoryKind); 2]),
    Finish,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub backend: Backend,
    pub provider: Option<String>,
    pub fabric: FabricOptions,
    pub needs: Needs,
    pub thread_level: ThreadLevel,
    pub ranks: u32,
    pub threads: u32,
    pub one_host: bool,
    pub oversubscribed: bool,
    /// A CPU for each measuring thread, or none.
    pub pins: Vec<usize>,
    /// The CPUs on which nothing is measured.
    pub spare_cpus: Vec<usize>,
    pub nic: Option<String>,
    /// Only for a rank that uses a GPU in some case of the launch.
    pub gpu: Option<GpuSetup>,
    /// This rank or another hands the library GPU memory.
    pub any_direct: bool,
    /// The rank ends itself after hearing nothing for this long.
    pub silence_limit: Duration,
    pub injection: Option<Injection>,
    /// Set if all jobs are for chosen pairs. Only this one may talk before its first job.
    pub first_pair: Option<[Member; 2]>,
}

impl Setup {
    /// The kinds of GPU memory that the library is to be handed.
    pub fn direct_memory(&self) -> impl Iterator<Item = MemoryKind> {
        self.gpu.iter().flat_map(|gpu| &gpu.needs.direct).copied()
    }
}

super::names::named_enum! {
    pub enum ThreadLevel: "thread level" { Single, Funneled, Serialized, Multiple }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub case: Case,
    pub seed: u64,
    pub points: Vec<JobPoint>,
    /// The two that run a case of two ranks, the leader first. Only they get the job.
    pub pair: Option<[Member; 2]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct JobPoint {
    /// Its place in the result.
    pub id: usize,
    pub size: u64,
}

/// What `fabscope probe` and `fabscope-mpi probe` print: a library's own account of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probe {
    pub library: String,
    /// libfabric's usable providers, or UCX's transports.
    pub providers: Vec<String>,
    /// Where the `mpirun` of the worker's MPI should be.
    pub mpi_bin: Option<String>,
}
