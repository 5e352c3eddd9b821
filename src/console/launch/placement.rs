//! Gives each measuring thread a core, from what its rank is allowed to use.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::console::profile::launch_keys::{Bind, LaunchSettings};
use crate::model::gpu::GpuChoice;
use crate::model::protocol::{Cpu, Hello};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// A CPU per thread, or none.
    pub pins: Vec<usize>,
    pub spare_cpus: Vec<usize>,
    /// Its host has more threads than cores.
    pub oversubscribed: bool,
    pub nic: Option<String>,
    pub gpu: GpuChoice,
}

/// A place for each of `ranks`, which are in rank order.
pub fn place(ranks: &[Hello], threads: u32, settings: &LaunchSettings) -> Result<Vec<Place>> {
    let mut places = vec![Place::default(); ranks.len()];
    for on_host in ranks.iter().into_group_map_by(|rank| &rank.host).into_values() {
        let mut taken = Taken::default();
        let pins: Option<Vec<Vec<usize>>> = match settings.cpus.is_empty() {
            true => (on_host.iter())
                .map(|rank| (0..threads).map(|_| taken.take(&rank.cpus)).collect())
                .collect(),
            false => Some(taken.take_chosen(&on_host, threads as usize, &settings.cpus)?),
        };
        let oversubscribed = pins.is_none() || taken.by_core.values().any(|threads| *threads > 1);
        // Two spinning threads pinned to one CPU would take turns of milliseconds.
        let pins = pins.filter(|_| settings.bind == Bind::Core || !settings.cpus.is_empty());
        for (nth, rank) in on_host.iter().enumerate() {
            let spare = rank.cpus.iter().filter(|cpu| !taken.by_core.contains_key(&cpu.core));
            places[rank.rank as usize] = Place {
                pins: pins.as_ref().map(|pins| pins[nth].clone()).unwrap_or_default(),
                spare_cpus: spare.map(|cpu| cpu.id).filter(|_| pins.is_some()).collect(),
                oversubscribed,
                nic: settings.nics.iter().cycle().nth(nth).cloned(),
                gpu: (settings.gpus.iter().cycle().nth(nth))
                    .map_or(GpuChoice::ByLocalRank(nth as u32), |gpu| {
                        GpuChoice::Named((*gpu).into())
                    }),
            };
        }
    }
    Ok(places)
}

#[derive(Default)]
struct Taken {
    cpus: HashSet<usize>,
    by_core: HashMap<usize, u32>,
}

impl Taken {
    /// The profile's `cpus`, in order, for the ranks of one host.
    fn take_chosen(
        &mut self,
        ranks: &[&Hello],
        threads: usize,
        chosen: &[usize],
    ) -> Result<Vec<Vec<usize>>> {
        let (host, needed) = (&ranks[0].host, ranks.len() * threads);
        ensure!(
            chosen.len() >= needed,
            "{host} needs {needed} CPUs for its ranks, but `cpus` has {}",
            chosen.len()
        );
        for (rank, id) in
            ranks.iter().flat_map(|rank| std::iter::repeat_n(rank, threads)).zip(chosen)
        {
            let cpu = rank.cpus.iter().find(|cpu| cpu.id == *id).with_context(|| {
                let allowed = rank.cpus.iter().map(|cpu| cpu.id).join(",");
                format!(
                    "`cpus` names {id}, but rank {} on {host} may use only {allowed}",
                    rank.rank
                )
            })?;
            *self.by_core.entry(cpu.core).or_default() += 1;
        }
        Ok(chosen[..needed].chunks(threads).map(Vec::from).collect())
    }

    /// The first free CPU of the least busy core.
    fn take(&mut self, allowed: &[Cpu]) -> Option<usize> {
        let free = allowed.iter().filter(|cpu| !self.cpus.contains(&cpu.id));
        let cpu = free.min_by_key(|cpu| self.by_core.get(&cpu.core))?;
        self.cpus.insert(cpu.id);
        *self.by_core.entry(cpu.core).or_default() += 1;
        Some(cpu.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CPUs 2n and 2n + 1 share a core.
    fn ranks(allowed: &[(&str, &[usize])]) -> Vec<Hello> {
        let hello = |(rank, (host, cpus)): (u32, &(&str, &[usize]))| Hello {
            rank,
            host: host.to_string(),
            cpus: cpus.iter().map(|id| Cpu { id: *id, core: id & !1, numa_node: None }).collect(),
            ..Hello::default()
        };
        (0..).zip(allowed).map(hello).collect()
    }

    fn place(ranks: &[Hello], threads: u32, bind: Bind) -> Vec<Place> {
        super::place(ranks, threads, &LaunchSettings { bind, ..Default::default() }).unwrap()
    }

    #[test]
    fn chosen_cpus_and_nics_go_by_local_rank() {
        let all: &[usize] = &[0, 1, 2, 3];
        let ranks = ranks(&[("a", all), ("b", all), ("a", all)]);
        let with = |cpus: &[usize]| {
            let nics = vec!["ib0".into(), "ib1".into()];
            super::place(
                &ranks,
                1,
                &LaunchSettings { cpus: cpus.into(), nics, ..Default::default() },
            )
        };
        let places = with(&[3, 0]).unwrap();
        assert_eq!(
            (pins(&places), places[0].oversubscribed),
            (vec![vec![3], vec![3], vec![0]], false)
        );
        assert_eq!(places.iter().filter_map(|place| place.nic.as_ref()).join(" "), "ib0 ib0 ib1");
        assert!(with(&[2, 3]).unwrap()[0].oversubscribed);
        assert!(with(&[3]).is_err() && with(&[3, 4]).is_err());
    }

    fn pins(places: &[Place]) -> Vec<Vec<usize>> {
        places.iter().map(|place| place.pins.clone()).collect()
    }

    #[test]
    fn ranks_get_whole_cores_and_the_rest_is_spare() {
        let all: &[usize] = &[0, 1, 2, 3, 4, 5];
        let places = place(&ranks(&[("a", all), ("b", all), ("a", all)]), 1, Bind::Core);
        assert_eq!(pins(&places), [[0], [0], [2]]);
        assert_eq!((&places[0].spare_cpus[..], places[0].oversubscribed), (&[4, 5][..], false));
    }

    #[test]
    fn a_launchers_binding_is_kept() {
        assert_eq!(
            pins(&place(&ranks(&[("a", &[6, 7]), ("a", &[2, 3])]), 1, Bind::Core)),
            [[6], [2]]
        );
    }

    #[test]
    fn too_few_cores_are_flagged_and_too_few_cpus_are_not_pinned() {
        let siblings = place(&ranks(&[("a", &[0, 1]), ("a", &[0, 1])]), 1, Bind::Core);
        assert_eq!((pins(&siblings), siblings[0].oversubscribed), (vec![vec![0], vec![1]], true));
        let crowded = place(&ranks(&[("a", &[0]), ("a", &[0])]), 1, Bind::Core);
        assert_eq!((pins(&crowded), crowded[1].oversubscribed), (vec![vec![], vec![]], true));
    }
}
