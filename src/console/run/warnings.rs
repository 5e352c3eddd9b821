//! What in a launch's setup may make its figures misleading.

use crate::model::case::Backend;
use crate::model::protocol::Ready;
use crate::model::setup::Launch;

/// `nics` has the one that was asked for, by rank.
pub fn about(launch: &Launch, ranks: &[Ready], nics: &[Option<String>]) -> Vec<String> {
    let mut warnings = Vec::from_iter(launch.placement_warning().map(String::from));
    warnings.extend(super::gpus::sharing(&launch.ranks));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::setup::{Fabric, Nic, RankInfo};

    fn about_two_hosts(transport: &str, near: bool, asked: &str) -> Vec<String> {
        let nic = Nic { name: "eth0".into(), near: Some(near), ..Nic::default() };
        let rank = |host: &str| RankInfo {
            host: host.into(),
            pinned: true,
            nic: Some(nic.clone()),
            ..RankInfo::default()
        };
        let ready =
            Ready { rank: rank("a"), rdma_devices: vec!["mlx5_0".into()], ..Ready::default() };
        let launch = Launch {
            backend: Backend::Mpi,
            variant: None,
            fabric: Fabric {
                library: "MPICH".into(),
                transport: transport.into(),
                ..Fabric::default()
            },
            launcher: String::new(),
            command: Vec::new(),
            slurm_job: None,
            env: Default::default(),
            clock: Default::default(),
            ranks: vec![rank("a"), rank("b")],
            oversubscribed: false,
            output: Vec::new(),
        };
        about(&launch, &[ready], &[Some(asked.into()), None])
    }

    #[test]
    fn tcp_beside_rdma_a_far_nic_and_another_nic_are_each_flagged() {
        assert!(about_two_hosts("verbs", true, "eth0").is_empty());
        assert_eq!(
            about_two_hosts("verbs+tcp", true, "eth0"),
            ["MPICH runs over TCP, although a has RDMA: mlx5_0"]
        );
        assert!(about_two_hosts("verbs", false, "eth0")[0].contains("another NUMA node"));
        assert!(about_two_hosts("verbs", true, "ib0")[0].contains("`nics` names ib0"));
    }
}
