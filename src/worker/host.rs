//! What a rank can see and set of its host: rank, CPUs, memory and fabric settings.

use std::collections::BTreeMap;
use std::fs::read_to_string;
use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::model::protocol::{Cpu, Hello, RANK_VARIABLES};
use crate::model::setup::{is_fabric_setting, is_secret};
use crate::net::{host_name, nics};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// What launchers add for their own use. It differs in each launch.
const LAUNCHER_PREFIXES: [&str; 9] = [
    "OMPI_MCA_orte_",
    "OMPI_MCA_ess",
    "OMPI_MCA_pmix",
    "OMPI_MCA_initial_wdir",
    "OMPI_MCA_num_procs",
    "OMPI_MCA_num_restarts",
    "OMPI_MCA_cpu_type",
    "OMPI_MCA_shmem_RUNTIME",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
];

pub fn hello() -> Result<Hello> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u32>().ok();
    let (rank, world) = RANK_VARIABLES
        .iter()
        .find_map(|(rank, size)| Some((number(rank)?, size.and_then(number))))
        .context("the launcher set no variable that tells this process its rank")?;
    let addresses = nics::addresses().into_iter().map(|(_, address)| address.to_string());
    Ok(Hello {
        rank,
        world,
        host: host_name(),
        aliases: addresses.chain(std::env::var("SLURMD_NODENAME")).collect(),
        pid: std::process::id(),
        cpus: allowed_cpus()?.into_iter().map(cpu).collect(),
    })
}

/// The CPUs that the calling thread may run on.
pub fn allowed_cpus() -> Result<Vec<usize>> {
    let set = sched_getaffinity(THIS_THREAD).context("cannot read the CPU affinity")?;
    Ok((0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect())
}

fn cpu(id: usize) -> Cpu {
    Cpu { id, core: core_of(id), numa_node: numa_node_of(&[id]) }
}

fn core_of(cpu: usize) -> usize {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    let siblings = read_to_string(path).unwrap_or_default();
    siblings.trim().split([',', '-']).next().and_then(|first| first.parse().ok()).unwrap_or(cpu)
}

/// The NUMA node of these CPUs, if they all have the same.
pub fn numa_node_of(cpus: &[usize]) -> Option<u32> {
    let node = |cpu: &usize| {
        let mut entries = std::fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?;
        entries
            .find_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok())
    };
    cpus.iter().map(node).all_equal_value().ok()?
}

/// Sets variables for the libraries that are yet to start.
#[allow(unsafe_code)]
pub fn set_for_libraries(variables: &[(&str, String)]) {
    for (name, value) in variables {
        // SAFETY: the one caller runs before the rank has started any thread or library.
        unsafe { std::env::set_var(name, value) };
    }
}

/// Holds the calling thread to `cpus`. With none, it stays as it is.
pub fn bind_thread(cpus: &[usize]) -> Result<()> {
    if cpus.is_empty() {
        return Ok(());
    }
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|cpu| set.set(*cpu))?;
    sched_setaffinity(THIS_THREAD, &set).with_context(|| format!("cannot bind to CPUs {cpus:?}"))
}

pub fn current_cpu() -> Option<usize> {
    nix::sched::sched_getcpu().ok()
}

/// Moves the calling thread to another of its CPUs, if it is on this one. It stays as free as it was.
pub fn step_off(cpu: usize) -> Result<()> {
    if current_cpu() != Some(cpu) {
        return Ok(());
    }
    let allowed = allowed_cpus()?;
    let next = allowed.iter().find(|other| **other > cpu).unwrap_or(&allowed[0]);
    bind_thread(&[*next]).and_then(|()| bind_thread(&allowed))
}

/// The bytes that the ranks of this host can still take, within their job's limit.
pub fn available_memory() -> Option<u64> {
    let meminfo = read_to_string("/proc/meminfo").ok()?;
    let kib = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let free = kib.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024;
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    Some(cgroup_limit(&groups, Path::new("/sys/fs/cgroup")).map_or(free, |limit| limit.min(free)))
}

/// Schedulers set the limit on an ancestor of the rank's own control group.
fn cgroup_limit(groups: &str, mount: &Path) -> Option<u64> {
    let limits = groups.lines().filter_map(|line| {
        let (controller, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controller {
            "" => "memory.max",
            "memory" => "memory.limit_in_bytes",
            _ => return None,
        };
        let limit = |group: &Path| read_to_string(mount.join(controller).join(group).join(file));
        Path::new(group).ancestors().filter_map(|g| limit(g).ok()?.trim().parse::<u64>().ok()).min()
    });
    limits.min()
}

pub fn fabric_settings() -> BTreeMap<String, String> {
    let starts = |name: &str, prefixes: &[&str]| prefixes.iter().any(|p| name.starts_with(p));
    std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
        .filter(|(name, _): &(String, _)| {
            is_fabric_setting(name) && !starts(name, &LAUNCHER_PREFIXES) && !is_secret(name)
        })
        .collect()
}

pub fn kernel() -> Option<String> {
    Some(nix::sys::utsname::uname().ok()?.release().to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_limit_of_any_ancestor_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (group, limit) in [("slurm", "9000"), ("slurm/job", "4000"), ("slurm/job/step", "max")]
        {
            std::fs::create_dir_all(mount.path().join(group)).unwrap();
            std::fs::write(mount.path().join(group).join("memory.max"), limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/slurm/job/step\n", mount.path()), Some(4000));
        assert_eq!(cgroup_limit("0::/\n3:cpu:/slurm\n", mount.path()), None);
    }
}
