//! Gives each measuring thread a core, from what its rank is allowed to use.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::console::profile::launch_keys::Bind;
use crate::model::protocol::{Cpu, Hello};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// A CPU per thread, or none.
    pub pins: Vec<usize>,
    pub spare_cpus: Vec<usize>,
    /// Its host has more threads than cores.
    pub oversubscribed: bool,
}

/// A place for each of `ranks`, which are in rank order.
pub fn place(ranks: &[Hello], threads: u32, bind: Bind) -> Vec<Place> {
    let mut places = vec![Place::default(); ranks.len()];
    for on_host in ranks.iter().into_group_map_by(|rank| &rank.host).into_values() {
        let mut taken = Taken::default();
        let pins: Option<Vec<Vec<usize>>> = (on_host.iter())
            .map(|rank| (0..threads).map(|_| taken.take(&rank.cpus)).collect())
            .collect();
        let oversubscribed = pins.is_none() || taken.by_core.values().any(|threads| *threads > 1);
        // Two spinning threads pinned to one CPU would take turns of milliseconds.
        let pins = pins.filter(|_| bind == Bind::Core);
        for (nth, rank) in on_host.iter().enumerate() {
            let spare = rank.cpus.iter().filter(|cpu| !taken.by_core.contains_key(&cpu.core));
            places[rank.rank as usize] = Place {
                pins: pins.as_ref().map(|pins| pins[nth].clone()).unwrap_or_default(),
                spare_cpus: spare.map(|cpu| cpu.id).filter(|_| pins.is_some()).collect(),
                oversubscribed,
            };
        }
    }
    places
}

#[derive(Default)]
struct Taken {
    cpus: HashSet<usize>,
    by_core: HashMap<usize, u32>,
}

impl Taken {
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
            world: None,
            host: host.to_string(),
            pid: 1,
            cpus: cpus.iter().map(|id| Cpu { id: *id, core: id & !1 }).collect(),
        };
        (0..).zip(allowed).map(hello).collect()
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
