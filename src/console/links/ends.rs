//! The rows of a map: hosts, or the cores, NUMA nodes or ranks of one.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::rounds;
use super::scan::Scan;
use crate::console::profile::launch_keys::{LaunchSettings, Launcher};
use crate::console::run::launch::{Session, with_session};
use crate::console::run::{Run, Trouble, with_output};
use crate::model::links::{By, LinkMap, MAX_HOSTS, MapEvent, Pairs};
use crate::model::protocol::Cpu;
use crate::model::result::FailureKind;

/// Gives the map its rows. One that is resumed must have the same already.
pub fn name_rows(map: &mut LinkMap, names: Vec<String>) -> Result<()> {
    let (count, saved) = (names.len(), map.pairs.hosts());
    ensure!(count <= MAX_HOSTS, "{count} hosts are over a map's limit of {MAX_HOSTS}");
    ensure!(
        count >= 2,
        "a map by {} needs two or more, and has only {}. Name other hosts with --hosts",
        map.by,
        names.join("")
    );
    ensure!(saved.is_empty() || saved == names, "the saved scan is of other hosts or cores");
    if saved.is_empty() {
        map.pairs = Pairs::new(names, rounds::steps(count, map.quick).flatten());
    }
    Ok(())
}

/// Names the rows that only the allocation or the host itself can tell. Gives their CPUs, if any.
pub async fn settle(scan: &Scan<'_>) -> Result<Vec<usize>, Trouble> {
    let (run, mut map) = (scan.run, scan.read(LinkMap::clone));
    let rows: Vec<(String, Option<usize>)> = match map.by {
        By::Host if map.pairs.hosts().is_empty() => {
            let site = run.site.borrow();
            site.job.iter().flat_map(|job| &job.hosts).map(|host| (host.clone(), None)).collect()
        }
        By::Host | By::Rank => return Ok(Vec::new()),
        by => rows_of(by, &run.plan.launch.cpus, allowed_cpus(run).await?),
    };
    let (names, cpus): (_, Vec<_>) = rows.into_iter().unzip();
    name_rows(&mut map, names)
        .map_err(|error| Trouble::failed(FailureKind::Unavailable, error.to_string()))?;
    scan.emit(MapEvent::Planned(Box::new(map)));
    Ok(cpus.into_iter().flatten().collect())
}

/// The first CPU of each core or NUMA node, or else each of those that are `chosen`.
fn rows_of(by: By, chosen: &[usize], allowed: Vec<Cpu>) -> Vec<(String, Option<usize>)> {
    let cpus = allowed.into_iter().filter(|cpu| chosen.is_empty() || chosen.contains(&cpu.id));
    let row = |cpu: Cpu| match by {
        By::Numa => (format!("numa{}", cpu.numa_node.unwrap_or(0)), Some(cpu.id)),
        _ => (format!("cpu{}", cpu.id), Some(cpu.id)),
    };
    let cpus = cpus.unique_by(|cpu| if chosen.is_empty() { cpu.core } else { cpu.id });
    cpus.map(row).unique_by(|(name, _)| name.clone()).collect()
}

/// In an allocation of several hosts, that is the first.
pub fn keep_to_one_host(run: &Run, settings: &mut LaunchSettings) {
    if settings.hosts.is_empty() && settings.launcher != Launcher::Local {
        settings
            .hosts
            .extend(run.site.borrow().job.iter().flat_map(|job| job.hosts.first().cloned()));
    }
}

/// Starts ranks only to hear what they may use.
async fn allowed_cpus(run: &Run<'_>) -> Result<Vec<Cpu>, Trouble> {
    let (mut settings, mut key) = (run.plan.launch.clone(), run.plan.cases[0].launch_key());
    keep_to_one_host(run, &mut settings);
    key.ranks = 1;
    loop {
        match with_session(run, &settings, &key, async |s: &mut Session| s.gather().await).await {
            Ok(mut hellos) => return Ok(hellos.swap_remove(0).cpus),
            Err((Trouble::StartOver, _)) => {}
            Err((Trouble::Failed { kind, message, .. }, output)) => {
                return Err(Trouble::failed(kind, with_output(&message, &output)));
            }
            Err((trouble, _)) => return Err(trouble),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_is_a_core_or_a_numa_node_and_never_a_second_thread_unasked() {
        let rows = |by, chosen: &[usize]| {
            let cpu = |id| Cpu { id, core: id % 4, numa_node: Some(id as u32 % 4 / 2) };
            let rows = rows_of(by, chosen, (0..8).map(cpu).collect());
            rows.iter().map(|(name, cpu)| format!("{name}@{}", cpu.unwrap())).join(" ")
        };
        assert_eq!(rows(By::Core, &[]), "cpu0@0 cpu1@1 cpu2@2 cpu3@3");
        assert_eq!(rows(By::Core, &[1, 5]), "cpu1@1 cpu5@5");
        assert_eq!(rows(By::Numa, &[]), "numa0@0 numa1@2");
    }
}
