//! What in a launch's setup may make its figures misleading.

use crate::model::case::Backend;
use crate::model::protocol::Ready;
use crate::model::setup::Launch;

/// `nics` has the one that was asked for, by rank.
pub fn about(launch: &Launch, ranks: &[Ready], nics: &[Option<String>]) -> Vec<String> {
    let mut warnings = Vec::from_iter(launch.placement_warning().map(String::from));
    let between_hosts = launch.ranks.iter().any(|rank| rank.host != launch.ranks[0].host);
    // The tcp backend is asked for by name, to be the floor.
    if between_hosts && launch.fabric.uses_tcp() && launch.backend != Backend::Tcp {
        warnings.extend(ranks.iter().find(|ready| !ready.rdma_devices.is_empty()).map(|ready| {
            let (host, devices) = (&ready.rank.host, ready.rdma_devices.join(", "));
            format!("{} runs over TCP, although {host} has RDMA: {devices}", launch.fabric.library)
        }));
    }
    let with_nic = || {
        launch
            .ranks
            .iter()
            .zip(nics)
            .filter_map(|(rank, asked)| Some((rank, rank.nic.as_ref()?, asked)))
    };
    warnings.extend(with_nic().find(|(_, nic, _)| nic.near == Some(false)).map(
        |(rank, nic, _)| {
            format!(
                "rank {} on {} is on another NUMA node than {}: `cpus` moves it",
                rank.rank, rank.host, nic.name
            )
        },
    ));
    warnings.extend(with_nic().find_map(|(rank, nic, asked)| {
        let asked = asked.as_ref().filter(|asked| **asked != nic.name)?;
        Some(format!(
            "rank {} on {} uses {}, although `nics` names {asked}",
            rank.rank, rank.host, nic.name
        ))
    }));
    warnings
}
