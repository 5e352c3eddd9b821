//! What a launch ran on, as the ranks saw it from inside.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Rank;
use super::case::Backend;
use super::fabric_options::EndpointType;
use super::gpu::GpuInfo;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub backend: Backend,
    pub variant: Option<String>,
    #[serde(flatten)]
    pub fabric: Fabric,
    /// `local`, `mpirun`, `srun`, `ssh`, `custom` or `serve`; `import` for another tool's output.
    pub launcher: String,
    pub command: Vec<String>,
    pub slurm_job: Option<String>,
    /// Fabric settings only.
    pub env: BTreeMap<String, String>,
    pub clock: Option<ClockInfo>,
    pub ranks: Vec<RankInfo>,
    /// More busy threads than cores on some host.
    pub oversubscribed: bool,
    /// The first and last lines that the launcher and the ranks printed, with repeats folded.
    pub output: Vec<String>,
}

/// What a backend says of itself once it is open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fabric {
    /// With its version: `Open MPI v4.1.4`.
    pub library: String,
    /// libfabric's full name for the provider: `tcp;ofi_rxm`.
    pub provider: Option<String>,
    pub endpoint: Option<EndpointType>,
    /// `shm`, `tcp`, `verbs`, ..., a mix such as `shm+tcp`, or `unknown`.
    pub transport: String,
    /// How the transport is known.
    pub transport_from: Option<String>,
    /// libfabric's domain, whose name starts with its device's, or UCX's network device.
    pub domain: Option<String>,
    /// The transports and devices that UCX chose for data: `rc_mlx5/mlx5_0:1`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lanes: Vec<String>,
    /// The level that MPI granted.
    pub thread_level: Option<String>,
    /// The largest message, in bytes.
    pub max_message: Option<u64>,
    /// The most receives that can be posted at once.
    pub max_posted: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClockInfo {
    /// `tsc` or `monotonic`.
    pub source: String,
    /// The smallest step that the clock shows.
    pub tick_ns: f64,
    /// One read, back to back. It is never subtracted from a figure.
    pub read_ns: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RankInfo {
    pub rank: Rank,
    pub host: String,
    pub pid: u32,
    /// The CPUs that the measuring threads may run on.
    pub cpus: Vec<usize>,
    /// Whether each measuring thread is held to one CPU.
    pub pinned: bool,
    /// That of its CPUs, if they all have the same.
    pub numa_node: Option<u32>,
    pub nic: Option<Nic>,
    /// If its launch uses GPUs.
    pub gpu: Option<GpuInfo>,
    /// The release of its host's kernel.
    pub kernel: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Nic {
    pub name: String,
    /// How it is known to be the one in use.
    pub name_from: String,
    pub numa_node: Option<u32>,
    /// Whether it is on the rank's NUMA node.
    pub near: Option<bool>,
    pub link_bits_per_s: Option<u64>,
    pub firmware: Option<String>,
}

pub const UNKNOWN_TRANSPORT: &str = "unknown";
/// The `launcher` of a launch that another tool made.
pub const IMPORTED: &str = "import";

impl Fabric {
    pub fn uses_tcp(&self) -> bool {
        self.transport.split('+').any(|part| part == "tcp")
    }
}

impl RankInfo {
    /// `rank 0 cn01 cpu 2`
    pub fn placement(&self) -> String {
        let cpus = match self.pinned {
            true => format!("cpu {}", self.cpus.iter().join(",")),
            false => "unpinned".into(),
        };
        let gpu = self.gpu.as_ref().map(|gpu| format!(" gpu {}", gpu.ordinal)).unwrap_or_default();
        format!("rank {} {} {cpus}{gpu}", self.rank, self.host)
    }
}

impl Launch {
    pub fn is_imported(&self) -> bool {
        self.launcher == IMPORTED
    }

    /// Where the ranks ran, in one line.
    pub fn placement(&self) -> String {
        match &self.ranks[..] {
            [] if self.is_imported() => "hosts unknown".into(),
            ranks if self.is_imported() => {
                let hosts = ranks.iter().map(|rank| &rank.host).unique().collect_vec();
                match hosts[..] {
                    [first, _, _, _, .., last] => {
                        format!("{} hosts: {first} ... {last}", hosts.len())
                    }
                    _ => format!("on {}", hosts.iter().join(", ")),
                }
            }
            [first, _, _, _, .., last] => {
                format!(
                    "{} ranks: {} ... {}",
                    self.ranks.len(),
                    first.placement(),
                    last.placement()
                )
            }
            ranks => ranks.iter().map(RankInfo::placement).join(", "),
        }
    }

    /// Why the placement may distort the figures.
    pub fn placement_warning(&self) -> Option<&'static str> {
        let mut cpus = self.ranks.iter().flat_map(|r| r.cpus.iter().map(|cpu| (&r.host, cpu)));
        if self.is_imported() {
            None
        } else if self.oversubscribed {
            Some("more ranks than cores: the figures measure the scheduler")
        } else if self.ranks.iter().any(|rank| !rank.pinned) {
            Some("ranks are not pinned")
        } else if !cpus.all_unique() {
            Some("ranks share a core")
        } else {
            None
        }
    }
}

/// Whether an environment variable's name is that of a fabric library's setting.
pub fn is_fabric_setting(name: &str) -> bool {
    const PREFIXES: [&str; 9] =
        ["FI_", "UCX_", "OMPI_MCA_", "MPICH_", "MPIR_CVAR_", "I_MPI_", "MV2_", "PSM2_", "PSM3_"];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether an environment variable's name marks its value as one that must not be saved.
pub fn is_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    // The last two are Open MPI's: a list of any variables, and the job's key.
    ["TOKEN", "SECRET", "PASSW", "CREDENTIAL", "BASE_ENV_LIST", "PRECONDITION_TRANSPORTS"].iter().any(|word| name.contains(word))
        // Whole words only: an InfiniBand PKEY is a setting.
        || name.split('_').any(|word| ["KEY", "APIKEY", "AUTH", "PASS", "COOKIE"].contains(&word))
}
