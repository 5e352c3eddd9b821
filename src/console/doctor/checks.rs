//! What doctor looks at on one host.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};

use super::{Finding, Status};
use crate::console::launch::mpirun::Mpirun;
use crate::console::launch::{Site, mpi_worker, own_program, probe, srun};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::model::VERSION;
use crate::model::names::some_of;
use crate::model::setup::{is_fabric_setting, is_secret};
use crate::model::units::{memory_text, three_digits};
use crate::net::nics::{self, Devices};

pub fn all() -> Vec<Finding> {
    let settings = LaunchSettings::default();
    let mpi = mpi_worker(&settings);
    let mpirun = Mpirun::find(None, mpi.as_ref().ok().map(|(_, probe)| probe));
    let devices = Devices::of_this_host();
    vec![
        fact("fabscope", format!("{VERSION}, {}", own_program().unwrap_or_default())),
        fact("system", system()),
        needed(
            "ssh",
            version_of("ssh", "-V"),
            "install an ssh client, to reach hosts without a scheduler",
        ),
        needed(
            "mpirun",
            mpirun.and_then(|mpirun| version_of(&mpirun.program, "--version")),
            "load an MPI module, or set `program` in [launch]",
        ),
        needed("srun", slurm(), "load the site's Slurm module; without Slurm, use mpirun or ssh"),
        needed(
            "mpi",
            mpi.map(|(worker, probe)| format!("{}, in {worker}", probe.library)),
            "load the MPI's module and build with `--features mpi`, or set `mpi_worker`",
        ),
        needed(
            "mpi compilers",
            mpi_compilers(),
            "load an MPI module, to build a fabscope-mpi for it",
        ),
        needed(
            "libfabric",
            library(&["probe", "libfabric"], &settings),
            "install libfabric, or name its library in FABSCOPE_LIBFABRIC",
        ),
        needed(
            "ucx",
            library(&["probe", "ucx"], &settings),
            "install UCX, or name its library in FABSCOPE_UCX; check UCX_TLS",
        ),
        needed(
            "gpus",
            library(&["probe-gpus"], &settings),
            "for CUDA memory, use a host with a GPU and its driver",
        ),
        needed(
            "rdma",
            rdma(&devices),
            "if the host has an RDMA card, check its driver, cable and subnet manager",
        ),
        fact(
            "interfaces",
            nics::addresses()
                .iter()
                .map(|(name, _)| name)
                .unique()
                .map(|name| nic(&devices, name))
                .join(", "),
        ),
        locked_memory(&devices),
        fact(
            "open files",
            getrlimit(Resource::RLIMIT_NOFILE)
                .map_or("unknown".into(), |(soft, hard)| format!("{soft}, and up to {hard}")),
        ),
        cpus(),
        ptrace(),
        fact("settings", fabric_settings()),
    ]
}

fn fact(name: &str, detail: String) -> Finding {
    Finding { name: name.into(), status: Status::Ok, detail, remedy: None }
}

pub fn needed(name: &str, found: Result<String>, remedy: &str) -> Finding {
    found.map_or_else(
        |error| Finding {
            status: Status::Missing,
            remedy: Some(remedy.into()),
            ..fact(name, format!("{error:#}"))
        },
        |detail| fact(name, detail),
    )
}

fn limit(name: &str, detail: String, is_enough: bool, remedy: &str) -> Finding {
    let status = if is_enough { Status::Ok } else { Status::Warning };
    Finding { status, remedy: (!is_enough).then(|| remedy.into()), ..fact(name, detail) }
}

fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let path = which::which(program).ok().with_context(|| format!("no {program} on PATH"))?;
    probe::output_of(Command::new(path).args(arguments)).with_context(|| format!("{program} fails"))
}

fn version_of(program: &str, flag: &str) -> Result<String> {
    let text = output(program, &[flag])?;
    let line = text.lines().find(|line| line.contains(|c: char| c.is_ascii_digit()));
    Ok(format!("{}, {}", line.unwrap_or("no version"), which::which(program)?.display()))
}

fn read(file: &str) -> Option<String> {
    Some(std::fs::read_to_string(file).ok()?.trim().into())
}

fn system() -> String {
    let release = read("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let kernel = read("/proc/sys/kernel/osrelease").unwrap_or_default();
    format!(
        "{}, kernel {kernel}, {}",
        name.unwrap_or("Linux").trim_matches('"'),
        std::env::consts::ARCH
    )
}

fn slurm() -> Result<String> {
    // With no configuration, Slurm's programs would search the network for one.
    let is_set_up =
        ["SLURM_CONF", "SLURM_CONF_SERVER"].iter().any(|name| std::env::var_os(name).is_some())
            || ["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf"]
                .iter()
                .any(|folder| read(&format!("{folder}/slurm.conf")).is_some());
    if let Some(path) = which::which("srun").ok().filter(|_| !is_set_up) {
        return Ok(format!("{}; not run, since no slurm.conf is in a usual place", path.display()));
    }
    let version = version_of("srun", "--version")?;
    let job = Site::current().job.map_or("no allocation".into(), |job| {
        format!("in job {} on {}", job.id, some_of(job.hosts))
    });
    Ok(format!("{version}; MPI plugins {}; {job}", srun::plugins("srun")?.join(", ")))
}

fn mpi_compilers() -> Result<String> {
    let names = ["mpicc", "mpicc.openmpi", "mpicc.mpich", "mpiicx"];
    let found = names.into_iter().flat_map(|name| which::which_all(name).into_iter().flatten());
    let found = found
        .unique_by(|path| path.canonicalize().ok())
        .map(|path| path.display().to_string())
        .join(", ");
    ensure!(!found.is_empty(), "no mpicc on PATH");
    Ok(found)
}

fn library(question: &[&str], settings: &LaunchSettings) -> Result<String> {
    let probe = probe::answer_to(&own_program()?, question, settings)?;
    Ok(format!("{}: {}", probe.library, probe.providers.join(", ")))
}

fn rdma(devices: &Devices) -> Result<String> {
    let (all, active) = (devices.rdma(), devices.active_rdma());
    ensure!(!all.is_empty(), "no device");
    ensure!(!active.is_empty(), "no link is up on {}", all.join(", "));
    let text = |name: &String| {
        if active.contains(name) { nic(devices, name) } else { format!("{name} (down)") }
    };
    Ok(all.iter().map(text).join(", "))
}

fn nic(devices: &Devices, name: &str) -> String {
    let speed =
        devices.bits_per_s(name).map(|bits| format!(" {} Gbit/s", three_digits(bits as f64 / 1e9)));
    let node = devices.numa_node(name).map(|node| format!(" on NUMA node {node}"));
    format!("{name}{}{}", speed.unwrap_or_default(), node.unwrap_or_default())
}

fn locked_memory(devices: &Devices) -> Finding {
    let (bytes, _) = getrlimit(Resource::RLIMIT_MEMLOCK).unwrap_or_default();
    let is_unlimited = bytes == RLIM_INFINITY;
    let detail = if is_unlimited { "unlimited".into() } else { memory_text(bytes) };
    let remedy = "RDMA pins its buffers: `ulimit -l unlimited`, or ask for it in limits.conf";
    limit("locked memory", detail, is_unlimited || devices.rdma().is_empty(), remedy)
}

fn cpus() -> Finding {
    let count = std::thread::available_parallelism().map_or(1, usize::from);
    let governor = read("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
    let detail = format!(
        "{count} usable{}",
        governor.map(|name| format!(", governor {name}")).unwrap_or_default()
    );
    limit(
        "cpus",
        detail,
        count >= 2,
        "two ranks on this host would share a core: ask for more CPUs",
    )
}

fn ptrace() -> Finding {
    let scope = read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or("0".into());
    let remedy = "shared memory falls back to two copies: ask for kernel.yama.ptrace_scope = 0";
    limit("ptrace scope", scope.clone(), ["0", "1"].contains(&scope.as_str()), remedy)
}

fn fabric_settings() -> String {
    let all = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into_owned(), value));
    let shown = all.filter(|(name, _)| is_fabric_setting(name) && !is_secret(name)).sorted();
    let shown = shown.map(|(name, value)| format!("{name}={}", value.display())).join(" ");
    if shown.is_empty() { "none in the environment".into() } else { shown }
}
