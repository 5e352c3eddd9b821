//! How many ranks go on which host, and whether the launcher did as it was told.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::Site;
use crate::console::profile::launch_keys::{LaunchSettings, Launcher};
use crate::model::names::some_of;
use crate::model::protocol::Hello;
use crate::net::{host_name, nics};

/// An interconnect has two ends.
const NODES_BY_DEFAULT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    pub ranks: u32,
    /// The ranks on each host, most first. Empty if that is left to the launcher.
    pub counts: Vec<u32>,
    /// One for each count, or none if they are not known.
    pub hosts: Vec<String>,
}

impl Layout {
    pub fn new(settings: &LaunchSettings, site: &Site, ranks: u32) -> Result<Layout> {
        let allocated = site.job.as_ref().filter(|_| settings.launcher != Launcher::Local);
        let names = match allocated {
            Some(job) if settings.hosts.is_empty() => &job.hosts,
            _ => &settings.hosts,
        };
        let asked = settings.slurm.as_ref().and_then(|slurm| slurm.nodes());
        let available = Some(names.len() as u32).filter(|count| *count > 0).or(asked);
        let by_default = settings.asks_for_slurm().then_some(NODES_BY_DEFAULT);
        let counts: Vec<u32> = match (settings.ranks_per_host, available.or(by_default)) {
            (Some(each), _) => {
                let needed = ranks.div_ceil(each);
                if let Some(available) = available.filter(|available| *available < needed) {
                    bail!(
                        "{ranks} ranks with `ranks_per_host` = {each} need {needed} hosts, not {available}"
                    );
                }
                (0..needed).map(|host| each.min(ranks - host * each)).collect()
            }
            (None, Some(hosts)) => {
                (0..hosts.min(ranks)).map(|host| (ranks - host).div_ceil(hosts)).collect()
            }
            (None, None) => Vec::new(),
        };
        // Slurm knows a node by its own spelling only.
        let nodes = Names::new(allocated.iter().flat_map(|job| &job.hosts));
        let hosts =
            names.iter().take(counts.len()).map(|name| nodes.find(name).unwrap_or(name).clone());
        Ok(Layout { ranks, hosts: hosts.collect(), counts })
    }

    pub fn most_per_host(&self) -> u32 {
        self.counts.first().copied().unwrap_or(self.ranks)
    }

    pub fn names_others(&self) -> bool {
        !self.hosts.iter().all(|host| is_this_host(host))
    }

    pub fn names_only_this_host(&self) -> bool {
        !self.hosts.is_empty() && !self.names_others()
    }

    /// Launchers fill the hosts in order.
    pub fn host_of(&self, rank: u32) -> Option<&String> {
        let mut hosts = self.hosts.iter().zip(&self.counts);
        let mut end = 0;
        hosts.find_map(|(host, count)| {
            end += count;
            (rank < end).then_some(host)
        })
    }

    /// `cn01:2,cn02:1`
    pub fn with_slots(&self) -> String {
        self.hosts.iter().zip(&self.counts).map(|(host, count)| format!("{host}:{count}")).join(",")
    }

    /// `names_hold` is false where a name may stand for any host, as in ssh's configuration.
    /// Gives a warning if some name could not be checked.
    pub fn verify(&self, ranks: &[Hello], names_hold: bool) -> Result<Option<String>> {
        if self.counts.is_empty() {
            return Ok(None);
        }
        let found = ranks.iter().into_group_map_by(|rank| &rank.host);
        let fits = found.len() == self.counts.len()
            && found.values().all(|ranks| ranks.len() <= self.most_per_host() as usize);
        let here = host_name();
        let others = Names::new(found.keys().copied().filter(|host| **host != here));
        let is_found = |name: &String| {
            // The search below is too slow for each of a thousand hosts.
            if others.find(name).is_some() {
                return Some(true);
            }
            let mut hosts = found.values().map(|ranks| ranks[0]);
            if hosts.clone().any(|host| host.aliases.contains(name)) {
                return Some(true);
            }
            if is_this_host(name) {
                return Some(hosts.any(|host| host.host == here));
            }
            let Some(addresses) = addresses_of(name) else {
                // Only the launcher knows this name. But it is not this host's.
                return hosts.all(|host| host.host == here).then_some(false);
            };
            Some(
                hosts.any(|host| addresses.iter().any(|ip| host.aliases.contains(&ip.to_string()))),
            )
        };
        let verdicts =
            self.hosts.iter().filter(|_| names_hold).into_group_map_by(|name| is_found(name));
        let asked = match self.hosts.is_empty() {
            true => format!("{} hosts", self.counts.len()),
            false => some_of(self.with_slots().split(',').map(String::from)),
        };
        ensure!(
            fits && !verdicts.contains_key(&Some(false)),
            "wrong hosts: the ranks were to run on {asked}, but they are on {}",
            some_of(found.iter().map(|(host, ranks)| format!("{host}:{}", ranks.len())).sorted())
        );
        Ok(verdicts.get(&None).map(|names| {
            let names = some_of(names.iter().map(|name| name.to_string()));
            format!("cannot check that the ranks are on {names}: no rank goes by that name, and it does not resolve here")
        }))
    }
}

pub fn is_this_host(name: &str) -> bool {
    let own = host_name();
    let is_own =
        |ip: &IpAddr| ip.is_loopback() || nics::addresses().iter().any(|(_, own)| own == ip);
    // A domain that this host does not state may be another site's.
    let is_vouched_for =
        || name.len() <= own.len() || addresses_of(name).is_some_and(|all| all.iter().any(is_own));
    ["localhost", "127.0.0.1", "::1"].contains(&&*name.to_lowercase())
        || same_name(name, &own) && is_vouched_for()
}

fn addresses_of(name: &str) -> Option<Vec<IpAddr>> {
    Some((name, 0).to_socket_addrs().ok()?.map(|address| address.ip()).collect())
}

/// Host names, to look one up among thousands.
pub struct Names<'a>(HashMap<String, Vec<&'a String>>);

impl<'a> Names<'a> {
    pub fn new(names: impl Iterator<Item = &'a String>) -> Self {
        Names(names.into_group_map_by(|name| Names::key(name)))
    }

    /// Its spelling here.
    pub fn find(&self, name: &str) -> Option<&'a String> {
        let alike = self.0.get(&Names::key(name))?.iter().filter(|known| same_name(known, name));
        alike.min_by_key(|known| **known != name).copied()
    }

    fn key(name: &str) -> String {
        name.split('.').next().unwrap_or_default().to_lowercase()
    }
}

/// With or without its domain.
pub fn same_name(a: &str, b: &str) -> bool {
    let (a, b) = (a.to_lowercase() + ".", b.to_lowercase() + ".");
    a.starts_with(&b) || b.starts_with(&a)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout(hosts: &str, ranks_per_host: Option<u32>, ranks: u32) -> Result<Layout> {
        let hosts = hosts.split(' ').map(String::from).collect();
        Layout::new(
            &LaunchSettings { hosts, ranks_per_host, ..Default::default() },
            &Site::default(),
            ranks,
        )
    }

    #[test]
    fn ranks_spread_over_hosts_unless_told_how_many_to_each() {
        let slots = |each, ranks| layout("a b c", each, ranks).unwrap().with_slots();
        assert_eq!(slots(None, 2), "a:1,b:1");
        assert_eq!(slots(None, 7), "a:3,b:2,c:2");
        assert_eq!(slots(Some(4), 5), "a:4,b:1");
        assert!(layout("a b c", Some(2), 7).is_err());
    }

    #[test]
    fn a_name_that_does_not_resolve_is_not_taken_for_this_host() {
        let on = |host: String| [(); 2].map(|()| Hello { host: host.clone(), ..Hello::default() });
        for name in ["cn01.invalid".to_string(), host_name() + ".elsewhere.invalid"] {
            let asked = layout(&name, None, 2).unwrap();
            assert!(asked.names_others() && asked.verify(&on(host_name()), true).is_err());
            assert!(
                asked.verify(&on("node7".into()), true).unwrap().unwrap().contains("cannot check")
            );
        }
    }

    #[test]
    fn ranks_on_other_or_fewer_hosts_are_refused() {
        let asked = layout("127.0.0.2 127.0.0.3", None, 2).unwrap();
        let passes = |hosts: [u8; 2]| {
            let on = |n| Hello {
                host: format!("cn{n}"),
                aliases: vec![format!("127.0.0.{n}")],
                ..Hello::default()
            };
            asked.verify(&hosts.map(on), true).is_ok()
        };
        assert_eq!([[3, 2], [2, 2], [2, 4]].map(passes), [true, false, false]);
    }
}
