//! Starting ranks: which programs to run, with which arguments.

pub mod allocation;
pub mod layout;
pub mod mpirun;
mod output;
pub mod placement;
pub mod probe;
pub mod processes;
mod segments;
pub mod srun;
pub mod ssh;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use self::allocation::Job;
use self::layout::Layout;
use self::mpirun::Mpirun;
use self::srun::Srun;
use super::profile::launch_keys::{LaunchSettings, Launcher};
use super::profile::plan::{LaunchKey, Plan, PlannedCase};
use crate::model::case::Backend;
use crate::model::catalogue::Benchmark;
use crate::model::names::some_of;
use crate::model::protocol::{
    ENV_VARIABLE, PATH_VARIABLES, Probe, RANK_VARIABLE, TCP_INTERFACE_VARIABLE,
};
use crate::model::setup::is_fabric_setting;

/// One program to start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
    /// For `ssh`: what to start on its host.
    pub starts: Vec<Invocation>,
}

/// How one launch is started.
#[derive(Default)]
pub struct Recipe {
    pub launcher: &'static str,
    pub invocations: Vec<Invocation>,
    pub layout: Layout,
    /// Every rank runs on this host, so the console listens on loopback.
    pub stays_here: bool,
    /// A `fabscope serve` that is the last rank.
    pub server: Vec<SocketAddr>,
    /// The launcher hangs behind a firewall, but has another way once that is known.
    pub fails_behind_firewall: bool,
    /// What to try when ranks never connect.
    pub advice: Option<&'static str>,
    /// The MPI of the worker.
    pub library: Option<String>,
}

/// What the run knows of the cluster.
#[derive(Default)]
pub struct Site {
    pub job: Option<Job>,
    /// Compute hosts cannot open connections to this one.
    pub firewalled: bool,
    /// A step that had a dead host may never end, and holds on to the others.
    pub has_lost_a_step: bool,
}

impl Site {
    pub fn current() -> Site {
        Site { job: Job::from_variables(&|name| std::env::var(name).ok()), ..Site::default() }
    }

    fn job_env(&self) -> Vec<(String, String)> {
        self.job.iter().flat_map(|job| job.env.clone()).collect()
    }
}

/// An error here means that the backend cannot run from this host.
pub fn recipe(settings: &LaunchSettings, key: &LaunchKey, site: &Site) -> Result<Recipe> {
    let mut rank = Invocation::default();
    if !settings.env.is_empty() {
        rank.env.push((ENV_VARIABLE.into(), serde_json::to_string(&settings.env)?));
    }
    let mut mpi = None;
    if key.backend == Backend::Mpi {
        ensure!(
            settings.connect.is_none(),
            "MPI needs a launcher: --connect has libfabric, ucx and tcp"
        );
        let (worker, probe) = mpi_worker(settings)?;
        (rank.words, mpi) = (vec![worker], Some(probe));
    } else {
        // Or loading libfabric's PSM provider takes over the rank's signals.
        rank.env.push(("IPATH_NO_BACKTRACE".into(), "1".into()));
        rank.words = vec![own_program()?, "worker".into()];
    }
    let recipe = match &settings.connect {
        Some(server) => super::serve::recipe(server, numbered(&rank, 0))?,
        None => by_launcher(settings, key.ranks, site, rank, mpi.as_ref())?,
    };
    Ok(Recipe { library: mpi.map(|mpi| mpi.library), ..recipe })
}

fn by_launcher(
    settings: &LaunchSettings,
    ranks: u32,
    site: &Site,
    rank: Invocation,
    mpi: Option<&Probe>,
) -> Result<Recipe> {
    let layout = Layout::new(settings, site, ranks)?;
    let under_slurm = site.job.is_some() || settings.asks_for_slurm();
    let by_srun = || Srun::find(settings, mpi);
    let by_mpirun = || Mpirun::find(settings.program.as_deref(), mpi);
    let srun = match settings.launcher {
        Launcher::Srun => Some(by_srun()?),
        Launcher::Auto if settings.names_srun() => Some(by_srun()?),
        // An MPI for which Slurm has no plugin still has its own launcher.
        Launcher::Auto if under_slurm && settings.program.is_none() => match mpi {
            Some(_) => by_srun().ok(),
            None => Some(by_srun()?),
        },
        _ => None,
    };
    if let Some(srun) = srun {
        return Ok(srun.recipe(&settings.args, layout, site, rank));
    }
    match (settings.launcher, mpi) {
        (Launcher::Local, Some(_)) => bail!("MPI ranks need mpirun, but `launcher` is local"),
        (Launcher::Local, None) => local(layout, &rank),
        (Launcher::Ssh, None) => ssh::each_rank(settings, layout, &rank),
        (Launcher::Ssh, Some(_)) => {
            ssh::from_first_host(settings, Mpirun::find(None, mpi)?.recipe(&[], layout, site, rank))
        }
        (Launcher::Auto, None) if settings.program.is_none() => match layout.names_others() {
            true => ssh::each_rank(settings, layout, &rank),
            false => local(layout, &rank),
        },
        _ => Ok(by_mpirun()?.recipe(&settings.args, layout, site, rank)),
    }
}

fn local(layout: Layout, rank: &Invocation) -> Result<Recipe> {
    ensure!(
        layout.counts.len() <= 1,
        "`ranks_per_host` asks for {} hosts: name them in `hosts`",
        layout.counts.len()
    );
    let invocations = (0..layout.ranks).map(|number| numbered(rank, number)).collect();
    Ok(Recipe { launcher: "local", invocations, layout, stays_here: true, ..Recipe::default() })
}

fn numbered(rank: &Invocation, number: u32) -> Invocation {
    let mut rank = rank.clone();
    rank.env.push((RANK_VARIABLE.into(), number.to_string()));
    rank
}

/// The console's own variables that ranks need, for the launchers that pass on none.
fn forwarded() -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let others = [&PATH_VARIABLES[..], &[TCP_INTERFACE_VARIABLE]].concat();
    all.filter(|(name, _)| is_fabric_setting(name) || others.contains(&name.as_str())).collect()
}

pub fn own_program() -> Result<String> {
    let path = std::env::current_exe().context("cannot find fabscope's own program")?;
    Ok(path.to_string_lossy().into_owned())
}

/// The profile's `program`, or else `usual` from PATH.
fn program(given: Option<&str>, usual: &str) -> Result<String> {
    let path = which::which(given.unwrap_or(usual)).ok().with_context(|| match given {
        Some(given) => format!("`program` names {given}, which is not a program"),
        None => format!("there is no {usual} on PATH"),
    })?;
    Ok(path.to_string_lossy().into_owned())
}

pub fn mpi_worker(settings: &LaunchSettings) -> Result<(String, Probe)> {
    let path = match &settings.mpi_worker {
        Some(given) => which::which(given)
            .ok()
            .with_context(|| format!("`mpi_worker` names {given}, which is not a program"))?,
        None => which::which(PathBuf::from(own_program()?).with_file_name("fabscope-mpi"))
            .or_else(|_| which::which("fabscope-mpi"))
            .ok()
            .context(
                "there is no fabscope-mpi beside fabscope or on PATH: build with `--features mpi`",
            )?,
    };
    let worker = path.to_string_lossy().into_owned();
    let probe = probe::ask(&worker, Backend::Mpi, settings)
        .with_context(|| format!("{worker} does not start"))?;
    Ok((worker, probe))
}

/// Refuses settings that contradict each other, before anything is launched.
pub fn check_plan(plan: &Plan, site: &Site) -> Result<()> {
    plan.launches()
        .iter()
        .try_for_each(|(key, _)| check_settings(plan.settings(key), key, site))?;
    allocation::request(plan, site).map(drop)
}

fn check_settings(settings: &LaunchSettings, key: &LaunchKey, site: &Site) -> Result<()> {
    let names_others = !settings.hosts.iter().all(|host| layout::is_this_host(host));
    if settings.launcher == Launcher::Local {
        ensure!(!names_others, "`hosts` names other hosts, but `launcher` is local");
        ensure!(settings.slurm.is_none(), "`slurm` is set, but `launcher` is local");
    }
    let has_hosts = !settings.hosts.is_empty() || site.job.is_some() || settings.asks_for_slurm();
    ensure!(has_hosts || settings.launcher != Launcher::Ssh, "`launcher` is ssh: name the `hosts`");
    let placeholder = settings.args.iter().any(|arg| arg.contains("{hosts}"));
    ensure!(has_hosts || !placeholder, "`args` has {{hosts}}, but `hosts` is not set");
    if let Some(job) = site.job.as_ref().filter(|job| !job.hosts.is_empty())
        && matches!(settings.launcher, Launcher::Auto | Launcher::Srun)
        && let nodes = layout::Names::new(job.hosts.iter())
        && let Some(host) = settings.hosts.iter().find(|host| nodes.find(host).is_none())
    {
        let allocated = some_of(&job.hosts);
        bail!("`hosts` names {host}, but Slurm job {} has {allocated}", job.id);
    }
    if settings.connect.is_some() {
        let is_alone = settings.hosts.is_empty() && settings.launcher == Launcher::Auto;
        ensure!(
            is_alone && settings.slurm.is_none(),
            "--connect takes no `hosts`, `launcher` or `slurm`"
        );
        super::serve::token()?;
        ensure!(key.ranks == 2, "--connect has 2 ranks, not {}", key.ranks);
    }
    Layout::new(settings, site, key.ranks).map(drop)
}

/// How a launch would start, or why it cannot, as far as this host can tell.
pub fn check(settings: &LaunchSettings, key: &LaunchKey) -> Result<Recipe> {
    if matches!(key.backend, Backend::Libfabric | Backend::Ucx) {
        let Probe { library, providers, .. } = probe::ask(&own_program()?, key.backend, settings)?;
        let core = key.provider.as_ref().and_then(|name| name.split(';').next());
        if let Some(wanted) = core.filter(|wanted| !providers.iter().any(|name| name == wanted)) {
            bail!(
                "{library} has no usable provider \"{wanted}\"; it has: {}",
                providers.join(", ")
            );
        }
    }
    recipe(settings, key, &Site::current())
}

pub fn names_an_mpi(settings: &LaunchSettings) -> bool {
    let names_mpirun = settings.program.is_some()
        && !settings.names_srun()
        && matches!(settings.launcher, Launcher::Auto | Launcher::Mpirun);
    settings.connect.is_none() && (settings.mpi_worker.is_some() || names_mpirun)
}

/// The first of MPI, libfabric, UCX and tcp that can run.
pub fn first_usable(settings: &LaunchSettings) -> Backend {
    let key = |backend| PlannedCase::new(Benchmark::all()[0], backend).launch_key();
    // A profile that names an MPI means MPI. Measuring something else would hide its fault.
    if names_an_mpi(settings) {
        return Backend::Mpi;
    }
    let usable = |backend: &Backend| check(settings, &key(*backend)).is_ok();
    [Backend::Mpi, Backend::Libfabric, Backend::Ucx]
        .into_iter()
        .find(usable)
        .unwrap_or(Backend::Tcp)
}

/// Words as a line for a shell, quoted only where they need it.
pub fn command_line(words: &[String]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "=-_./,:%+@".contains(c);
    let quoted = words.iter().map(|word| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => shell_words::quote(word),
    });
    itertools::join(quoted, " ")
}
