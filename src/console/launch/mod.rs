//! Starting ranks: which programs to run, with which arguments.

mod mpirun;
pub mod placement;
pub mod probe;
pub mod processes;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use self::mpirun::Mpirun;
use super::profile::launch_keys::{LaunchSettings, Launcher};
use super::profile::plan::{LaunchKey, PlannedCase};
use crate::model::case::Backend;
use crate::model::catalogue::Benchmark;
use crate::model::protocol::{ENV_VARIABLE, Probe, RANK_VARIABLE};

/// One program to start.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// An error here means that the backend cannot run on this host.
pub fn invocations(settings: &LaunchSettings, key: &LaunchKey) -> Result<Vec<Invocation>> {
    let mut env = Vec::new();
    if !settings.env.is_empty() {
        env.push((ENV_VARIABLE.into(), serde_json::to_string(&settings.env)?));
    }
    let (worker, mpi) = match key.backend {
        Backend::Mpi => {
            let (worker, probe) = mpi_worker(settings)?;
            (vec![worker], Some(probe))
        }
        _ => {
            // Or loading libfabric's PSM provider takes over the rank's signals.
            env.push(("IPATH_NO_BACKTRACE".into(), "1".into()));
            (vec![own_program()?, "worker".into()], None)
        }
    };
    let by_mpirun = match settings.launcher {
        Launcher::Mpirun => true,
        Launcher::Auto => mpi.is_some(),
        Launcher::Local if mpi.is_some() => bail!("MPI ranks need mpirun, but `launcher` is local"),
        Launcher::Local => false,
    };
    if by_mpirun {
        return Ok(vec![
            Mpirun::find(settings, mpi.as_ref())?.invocation(settings, key, worker, env),
        ]);
    }
    let rank = |rank: u32| {
        let env = [env.clone(), vec![(RANK_VARIABLE.into(), rank.to_string())]].concat();
        Invocation { words: worker.clone(), env }
    };
    Ok((0..key.ranks).map(rank).collect())
}

fn own_program() -> Result<String> {
    let path = std::env::current_exe().context("cannot find fabscope's own program")?;
    Ok(path.to_string_lossy().into_owned())
}

fn mpi_worker(settings: &LaunchSettings) -> Result<(String, Probe)> {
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
    let probe =
        probe::ask(&worker, settings).with_context(|| format!("{worker} does not start"))?;
    Ok((worker, probe))
}

/// The library that a launch would use on this host, or why it cannot run.
pub fn check(settings: &LaunchSettings, key: &LaunchKey) -> Result<Vec<Invocation>> {
    if key.backend == Backend::Libfabric {
        let Probe { library, providers, .. } = probe::ask(&own_program()?, settings)?;
        let core = key.provider.as_ref().and_then(|name| name.split(';').next());
        if let Some(wanted) = core.filter(|wanted| !providers.iter().any(|name| name == wanted)) {
            bail!(
                "{library} has no usable provider \"{wanted}\"; it has: {}",
                providers.join(", ")
            );
        }
    }
    invocations(settings, key)
}

/// The first of MPI, libfabric and tcp that can run.
pub fn first_usable(settings: &LaunchSettings) -> Backend {
    let key = |backend| PlannedCase::new(Benchmark::all()[0], backend).launch_key();
    // A profile that names an MPI means MPI. Measuring something else would hide its fault.
    if settings.mpi_worker.is_some() || settings.program.is_some() {
        return Backend::Mpi;
    }
    let usable = |backend: &Backend| check(settings, &key(*backend)).is_ok();
    [Backend::Mpi, Backend::Libfabric].into_iter().find(usable).unwrap_or(Backend::Tcp)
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
