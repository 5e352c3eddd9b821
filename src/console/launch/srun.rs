//! Slurm's `srun`, as a step of the run's allocation.

use std::process::Command;

use anyhow::{Context, Result};

use super::layout::Layout;
use super::{Invocation, Recipe, Site, probe};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::model::protocol::Probe;

const ADVICE: &str = "Another step may hold the allocation's CPUs: see `squeue --steps`";

pub struct Srun {
    program: String,
    /// `None` if `args` chooses it.
    plugin: Option<String>,
}

impl Srun {
    pub fn find(settings: &LaunchSettings, mpi: Option<&Probe>) -> Result<Srun> {
        let program = super::program(settings.program.as_deref(), "srun")?;
        let plugin = match (settings.slurm.as_ref().and_then(|slurm| slurm.mpi()), mpi) {
            _ if settings.args.iter().any(|arg| arg.starts_with("--mpi")) => None,
            (_, None) => Some("none".into()),
            (Some(chosen), _) => Some(chosen.into()),
            (None, Some(mpi)) => Some(plugin_for(&program, &mpi.library)?),
        };
        Ok(Srun { program, plugin })
    }

    pub fn recipe(self, args: &[String], layout: Layout, site: &Site, rank: Invocation) -> Recipe {
        let step = |nodes: usize, ranks: u32, per_host: u32, hosts: &[String]| {
            let mut words = vec![
                self.program.clone(),
                format!("--nodes={nodes}"),
                format!("--ntasks={ranks}"),
                format!("--ntasks-per-node={per_host}"),
            ];
            words.extend((!hosts.is_empty()).then(|| format!("--nodelist={}", hosts.join(","))));
            // Ranks pin themselves within the job's CPUs, and a crowded host gets a warning.
            let usual = [
                "--distribution=block",
                "--cpu-bind=none",
                "--overcommit",
                "--kill-on-bad-exit=1",
                "--export=ALL",
            ];
            words.extend(usual.map(String::from));
            words
        };
        // With PMI-2, srun listens on a port outside the range that sites leave open for it.
        let uses_pmi2 =
            self.plugin.as_deref() == Some("pmi2") || args.contains(&"--mpi=pmi2".into());
        let mut words = Vec::new();
        let from_first_host = uses_pmi2 && site.firewalled;
        if from_first_host {
            words = step(1, 1, 1, &layout.hosts[..layout.hosts.len().min(1)]);
            words.extend(["--overlap".into(), "--mpi=none".into()]);
        }
        words.extend(step(
            layout.counts.len().max(1),
            layout.ranks,
            layout.most_per_host(),
            &layout.hosts,
        ));
        // Or the step waits for the one that started it.
        if from_first_host || site.has_lost_a_step || std::env::var_os("SLURM_STEP_ID").is_some() {
            words.push("--overlap".into());
        }
        words.extend(self.plugin.iter().map(|plugin| format!("--mpi={plugin}")));
        words.extend(args.iter().cloned().chain(rank.words));
        let env = [site.job_env(), rank.env].concat();
        Recipe {
            launcher: "srun",
            invocations: vec![Invocation { words, env, starts: Vec::new() }],
            stays_here: layout.names_only_this_host(),
            layout,
            fails_behind_firewall: uses_pmi2 && !from_first_host,
            advice: Some(ADVICE),
            ..Recipe::default()
        }
    }
}

/// The plugins that this Slurm has for starting MPI ranks.
pub fn plugins(program: &str) -> Result<Vec<String>> {
    let list = probe::output_of(Command::new(program).arg("--mpi=list"))?;
    let names = list.lines().map(|line| line.trim_start_matches("srun:").trim());
    Ok(names.filter(|name| !name.is_empty() && !name.contains(' ')).map(String::from).collect())
}

fn plugin_for(program: &str, library: &str) -> Result<String> {
    let wanted = match library {
        _ if library.starts_with("Open MPI") => "pmix",
        _ if library.contains("CRAY") => "cray_shasta",
        _ => "pmi2",
    };
    let plugins = plugins(program).with_context(|| format!("{program} --mpi=list failed"))?;
    plugins.iter().find(|name| name.starts_with(wanted)).cloned().with_context(|| {
        format!(
            "{library} needs Slurm's {wanted} plugin, but srun has: {}. Set `slurm.mpi`, or use mpirun",
            plugins.join(", ")
        )
    })
}
