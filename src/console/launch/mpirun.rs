//! Open MPI's and MPICH's `mpirun`, and any other launcher that a profile names.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::layout::Layout;
use super::{Invocation, Recipe, Site, forwarded, probe};
use crate::model::protocol::{ADDRESS_VARIABLE, Probe, TOKEN_VARIABLE};

/// Where one of these is set, `mpirun` takes its hosts from a scheduler.
const SCHEDULER_VARIABLES: [&str; 6] = [
    "PBS_NODEFILE",
    "LSB_JOBID",
    "PE_HOSTFILE",
    "FLUX_URI",
    "HYDRA_HOST_FILE",
    "OMPI_MCA_orte_default_hostfile",
];
const ADVICE: &str = "If the hosts cannot open connections to this one, mpirun's own daemons hang. \
    Then `--launcher ssh` starts mpirun on the first host; or use `--launcher srun`, or run \
    fabscope on a compute host";

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    OpenMpi,
    Hydra,
    /// Gets only what the MPI standard asks of `mpiexec`.
    Other,
}

pub struct Mpirun {
    pub program: String,
    flavour: Flavour,
}

impl Mpirun {
    /// The profile's `program`, else the launcher that came with the worker's MPI.
    pub fn find(given: Option<&str>, mpi: Option<&Probe>) -> Result<Mpirun> {
        let program = match given {
            Some(_) => super::program(given, "mpirun")?,
            None => beside(mpi).context("there is no mpirun on PATH: set `program` in [launch]")?,
        };
        let version = probe::output_of(Command::new(&program).arg("--version")).unwrap_or_default();
        let flavour = if version.contains("OpenRTE") || version.contains("Open MPI") {
            Flavour::OpenMpi
        } else if version.contains("HYDRA") || version.contains("Intel(R) MPI") {
            Flavour::Hydra
        } else {
            Flavour::Other
        };
        Ok(Mpirun { program, flavour })
    }

    pub fn recipe(self, args: &[String], layout: Layout, site: &Site, rank: Invocation) -> Recipe {
        let has = |option: &str| args.iter().any(|arg| arg.contains(option));
        let mut words = vec![self.program];
        let mut add = |more: &[&str]| words.extend(more.iter().map(|word| word.to_string()));
        let mut env = [site.job_env(), rank.env.clone()].concat();
        if !has("{ranks}") {
            add(&["-n", &layout.ranks.to_string()]);
        }
        let own_hosts = ["host", "machinefile", "rankfile"].into_iter().any(has)
            || args.iter().any(|arg| ["-H", "-f"].contains(&arg.as_str()));
        let per_host = layout.most_per_host().to_string();
        match (self.flavour, layout.hosts.is_empty()) {
            (Flavour::Other, _) => {}
            _ if layout.counts.is_empty() || has("{hosts}") => {}
            (Flavour::OpenMpi, false) => add(&["--host", &layout.with_slots()]),
            (Flavour::OpenMpi, true) if has("map-by") => {}
            (Flavour::OpenMpi, true) => add(&["--map-by", &format!("ppr:{per_host}:node")]),
            (Flavour::Hydra, false) => add(&["-hosts", &layout.with_slots()]),
            (Flavour::Hydra, true) => add(&["-ppn", &per_host]),
        }
        let stays_here = self.flavour != Flavour::Other
            && !(layout.names_others() || own_hosts || layout.counts.len() > 1)
            && SCHEDULER_VARIABLES.iter().all(|name| std::env::var_os(name).is_none());
        if self.flavour == Flavour::OpenMpi {
            // Ranks pin themselves, the same way under every launcher, unless `args` binds them.
            if !["bind-to", "map-by", "rankfile", "cpu-"].into_iter().any(has) {
                add(&["--bind-to", "none"]);
            }
            if !has("oversubscribe") {
                add(&["--oversubscribe"]);
            }
            if !stays_here {
                // By name only: other users can read a value in an argument.
                let names = forwarded().into_iter().chain(rank.env).map(|(name, _)| name);
                let names = names.filter(|name| !name.starts_with("OMPI_") && name != "PATH");
                for name in names.chain([ADDRESS_VARIABLE.into(), TOKEN_VARIABLE.into()]) {
                    add(&["-x", &name]);
                }
            }
            if nix::unistd::geteuid().is_root() {
                let consent = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"];
                env.extend(consent.map(|name| (name.into(), "1".into())));
            }
        }
        words.extend(args.iter().map(|arg| filled_in(arg, &layout)).chain(rank.words));
        let is_known = self.flavour != Flavour::Other;
        Recipe {
            launcher: if is_known { "mpirun" } else { "custom" },
            invocations: vec![Invocation { words, env, starts: Vec::new() }],
            advice: (is_known && !stays_here).then_some(ADVICE),
            layout,
            stays_here,
            ..Recipe::default()
        }
    }
}

fn beside(mpi: Option<&Probe>) -> Option<String> {
    // Debian installs both MPIs side by side, and plain `mpirun` is either one.
    let own = mpi.map(|mpi| match mpi.library.starts_with("Open MPI") {
        true => "mpirun.openmpi",
        false => "mpirun.mpich",
    });
    let folders = [mpi.and_then(|mpi| mpi.mpi_bin.as_deref()), Some("")];
    let names = || own.into_iter().chain(["mpirun", "mpiexec"]);
    let path = (folders.into_iter().flatten())
        .flat_map(|folder| names().map(move |name| Path::new(folder).join(name)))
        .find_map(|candidate| which::which(candidate).ok())?;
    Some(path.to_string_lossy().into_owned())
}

fn filled_in(arg: &str, layout: &Layout) -> String {
    arg.replace("{ranks}", &layout.ranks.to_string())
        .replace("{ranks_per_host}", &layout.most_per_host().to_string())
        .replace("{nodes}", &layout.counts.len().max(1).to_string())
        .replace("{hosts}", &layout.hosts.join(","))
}
