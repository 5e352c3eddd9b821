//! Open MPI's and MPICH's `mpirun`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Invocation, probe};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::console::profile::plan::LaunchKey;
use crate::model::protocol::Probe;

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    OpenMpi,
    Hydra,
    /// Gets only what the MPI standard asks of `mpiexec`.
    Other,
}

pub struct Mpirun {
    program: String,
    flavour: Flavour,
}

impl Mpirun {
    /// The profile's `program`, else the launcher that came with the worker's MPI.
    pub fn find(settings: &LaunchSettings, mpi: Option<&Probe>) -> Result<Mpirun> {
        let path = match &settings.program {
            Some(given) => which::which(given)
                .ok()
                .with_context(|| format!("`program` names {given}, which is not a program"))?,
            None => {
                // Debian installs both MPIs side by side, and plain `mpirun` is either one.
                let own = mpi.map(|mpi| match mpi.library.starts_with("Open MPI") {
                    true => "mpirun.openmpi",
                    false => "mpirun.mpich",
                });
                let folders = [mpi.and_then(|mpi| mpi.mpi_bin.as_deref()), Some("")];
                let names = || own.into_iter().chain(["mpirun", "mpiexec"]);
                (folders.into_iter().flatten())
                    .flat_map(|folder| names().map(move |name| Path::new(folder).join(name)))
                    .find_map(|candidate| which::which(candidate).ok())
                    .context("there is no mpirun on PATH: set `program` in [launch]")?
            }
        };
        let version = probe::output_of(Command::new(&path).arg("--version")).unwrap_or_default();
        let flavour = if version.contains("OpenRTE") || version.contains("Open MPI") {
            Flavour::OpenMpi
        } else if version.contains("HYDRA") {
            Flavour::Hydra
        } else {
            Flavour::Other
        };
        Ok(Mpirun { program: path.to_string_lossy().into_owned(), flavour })
    }

    pub fn invocation(
        self,
        settings: &LaunchSettings,
        key: &LaunchKey,
        worker: Vec<String>,
        mut env: Vec<(String, String)>,
    ) -> Invocation {
        let has = |option: &str| settings.args.iter().any(|arg| arg.contains(option));
        let mut words = vec![self.program, "-n".into(), key.ranks.to_string()];
        // Ranks pin themselves, the same way under every launcher, unless `args` binds them.
        if self.flavour == Flavour::OpenMpi
            && !["bind-to", "map-by", "rankfile", "cpu-"].into_iter().any(has)
        {
            words.extend(["--bind-to".into(), "none".into()]);
        }
        if self.flavour == Flavour::OpenMpi {
            if !has("oversubscribe") {
                words.push("--oversubscribe".into());
            }
            let mut switch_on = |name: &str| env.push((name.into(), "1".into()));
            if nix::unistd::geteuid().is_root() {
                switch_on("OMPI_ALLOW_RUN_AS_ROOT");
                switch_on("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM");
            }
            // Open MPI counts ranks against the host's cores, not threads against the allowed ones.
            let cpus = std::thread::available_parallelism().map_or(1, usize::from);
            if (key.ranks * key.threads) as usize > cpus {
                switch_on("OMPI_MCA_mpi_yield_when_idle");
            }
        }
        words.extend(settings.args.iter().cloned().chain(worker));
        Invocation { words, env }
    }
}
