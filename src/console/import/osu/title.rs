//! `OSU MPI-CUDA Non-blocking Allreduce Latency Test v7.5`

use itertools::Itertools;

use crate::console::import::lines::starts_with_digit;
use crate::console::import::run::named;
use crate::model::case::Backend;
use crate::model::catalogue::Benchmark;
use crate::model::collective::Collective;

/// The programs that the catalogue has under another's name, and that name.
const ALIASES: [(&str, &str); 2] =
    [("osu_latency_mp", "osu_latency"), ("osu_get_acc_latency", "osu_fop_latency")];

pub struct Title {
    pub tool: String,
    pub test: String,
    pub backend: Backend,
    pub device: Option<String>,
    /// Those that OSU prints this title for, the usual one first. None if fabscope has no equal.
    pub benchmarks: Vec<Benchmark>,
}

impl Title {
    pub fn read(comment: &str) -> Option<Title> {
        let rest = comment.strip_prefix("OSU ")?;
        let version = rest.rsplit_once(" v").filter(|(_, version)| starts_with_digit(version));
        let test = version.map_or(rest, |(test, _)| test);
        let lower = test.to_lowercase();
        let (first, what) =
            lower.strip_suffix(" test")?.trim_start_matches("one sided ").split_once(' ')?;
        let (api, device) =
            first.split_once('-').map_or((first, None), |(api, device)| (api, Some(device)));
        let device = device.or((api == "nccl").then_some("cuda"));
        Some(Title {
            tool: version.map_or("OSU".into(), |(_, version)| format!("OSU {version}")),
            test: test.into(),
            backend: if api == "nccl" { Backend::Nccl } else { Backend::Mpi },
            device: device.map(String::from),
            benchmarks: names(api, what).iter().map(|name| named(name)).collect(),
        })
    }

    pub fn can_be_of(&self, program: &str) -> bool {
        let alias = ALIASES.iter().find(|(alias, _)| *alias == program);
        let program =
            alias.map_or(program, |(_, name)| name).replace("_xccl", "").replace("_nccl", "");
        self.benchmarks.iter().any(|benchmark| benchmark.peer.as_ref() == Some(&program))
    }
}

fn names(api: &str, what: &str) -> Vec<String> {
    let names: &[&str] = match (api, what) {
        ("mpi" | "nccl", "latency" | "multi-process latency") => &["pingpong"],
        ("mpi" | "nccl", "bandwidth") => &["bandwidth", "fan-in", "fan-out"],
        ("mpi" | "nccl", "bi-directional bandwidth") => &["bibandwidth"],
        ("mpi", "latency persistent") => &["pingpong-persistent"],
        ("mpi", "bandwidth persistent") => &["bandwidth-persistent"],
        ("mpi", "bi-directional bandwidth persistent") => &["bibandwidth-persistent"],
        ("mpi", "multi latency") => &["multi-pingpong"],
        ("mpi", "multiple bandwidth / message rate") => &["message-rate"],
        ("mpi", "all-to-allw personalized exchange latency") => {
            &["alltoallw", "neighbor-alltoallw"]
        }
        ("mpi_put", "latency") => &["put-latency"],
        ("mpi_put", "bandwidth") => &["put-bandwidth"],
        ("mpi_put", "bi-directional bandwidth") => &["put-bibandwidth"],
        ("mpi_get", "latency") => &["get-latency"],
        ("mpi_get", "bandwidth") => &["get-bandwidth"],
        ("mpi_accumulate", "latency") => &["atomic"],
        ("mpi_fetch_and_op" | "mpi_get_accumulate", "latency") => &["fetch-atomic"],
        ("mpi_compare_and_swap", "latency") => &["compare-atomic"],
        ("mpi" | "nccl", _) => return Vec::from_iter(collective(what)),
        _ => &[],
    };
    names.iter().map(|name| name.to_string()).collect()
}

fn collective(what: &str) -> Option<String> {
    let name = what.split(' ').filter_map(|word| match word {
        "non-blocking" | "persistent" | "personalized" | "exchange" | "latency" => None,
        "neighborhood" => Some("neighbor"),
        "broadcast" => Some("bcast"),
        word => Some(word),
    });
    let collective: Collective =
        { name }.join("-").replace("all-to-all", "alltoall").parse().ok()?;
    Some(match what {
        _ if what.contains("non-blocking") => format!("i{collective}"),
        _ if what.contains("persistent") => format!("{collective}-persistent"),
        _ => collective.to_string(),
    })
}
