//! What a scan holds on to from its earlier runs and launches.

use itertools::Itertools;

use super::findings::symptom_of;
use crate::model::links::{By, Findings, Metric, SuspectKind};
use crate::model::setup::{Launch, UNKNOWN_TRANSPORT};
use crate::stats::suspects::causes::Cause;

/// Why the figures of the launch `now` do not belong with those of the `first`.
pub fn unlike(first: &Launch, now: &Launch, by: By, is_resuming: bool) -> Option<String> {
    let differs = |what: &str, of: &dyn Fn(&Launch) -> String| {
        let (then, now) = (of(first), of(now));
        (then != now).then(|| format!("the scan began with {what} `{then}`, and now has `{now}`"))
    };
    // A launch learns of a further transport only as its traffic shows it.
    let [known, seen] = [first, now].map(|launch| launch.fabric.transport.split('+').collect_vec());
    let is_same_transport =
        known.starts_with(&seen) || [&known, &seen].iter().any(|it| it[0] == UNKNOWN_TRANSPORT);
    let is_same_machine =
        now.ranks.iter().all(|rank| first.ranks.iter().any(|old| old.host == rank.host));
    let hosts = |launch: &Launch| launch.ranks.iter().map(|rank| &rank.host).unique().join(",");
    let setting =
        |name: &String| differs(name, &|it| it.env.get(name).cloned().unwrap_or_default());
    // Within one run the settings are the same, but for what a launcher adds.
    let mut names = first.env.keys().chain(now.env.keys()).filter(|_| is_resuming);
    differs("the library", &|launch| launch.fabric.library.clone())
        .or(differs("the provider", &|launch| launch.fabric.provider.clone().unwrap_or_default()))
        .or(differs("the transport", &|it| it.fabric.transport.clone())
            .filter(|_| !is_same_transport))
        .or(differs("the host", &hosts).filter(|_| by != By::Host && !is_same_machine))
        .or(names.find_map(setting))
}

/// The `earlier` suspects that were slow in this metric, each with all the pairs that it covers.
pub fn causes(earlier: &Findings, names: &[String], metric: Metric) -> Vec<Cause> {
    let mut causes = Vec::new();
    for suspect in earlier.suspects.iter().filter(|it| it.symptom == symptom_of(metric)) {
        let hosts = suspect.hosts.iter().filter_map(|host| names.iter().position(|it| it == host));
        let (hosts, kind, side) = (hosts.collect_vec(), suspect.kind, suspect.side);
        let pairs = hosts.iter().copied().cartesian_product(0..names.len());
        let pairs = pairs.flat_map(|(host, other)| [(host, other), (other, host)]).unique();
        let pairs = pairs.filter(|(a, b)| a != b && suspect.covers(&names[*a], &names[*b]));
        let pairs = pairs.collect_vec();
        match kind {
            SuspectKind::Pair => causes.extend(pairs.into_iter().map(Cause::pair)),
            _ => causes.push(Cause { kind, hosts, side, pairs }),
        }
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;
    use crate::model::case::Backend;
    use crate::model::setup::{Fabric, RankInfo};

    #[test]
    fn a_launch_on_another_path_or_machine_is_told_apart() {
        let first = Launch {
            backend: Backend::Mpi,
            variant: None,
            fabric: Fabric { transport: "verbs+tcp".into(), ..Fabric::default() },
            launcher: "mpirun".into(),
            command: Vec::new(),
            slurm_job: None,
            env: Default::default(),
            clock: None,
            ranks: vec![RankInfo { host: "cn1".into(), ..RankInfo::default() }],
            oversubscribed: false,
            output: Vec::new(),
        };
        let with = |by, change: fn(&mut Launch)| {
            let mut now = first.clone();
            change(&mut now);
            unlike(&first, &now, by, true).unwrap_or_default()
        };
        assert_eq!(with(By::Core, |now| now.fabric.transport = "verbs".into()), "");
        assert_eq!(with(By::Host, |now| now.ranks[0].host = "cn2".into()), "");
        assert!(with(By::Core, |now| now.ranks[0].host = "cn2".into()).contains("host `cn1`"));
        assert!(with(By::Host, |now| now.fabric.transport = "tcp".into()).contains("transport"));
        assert!(with(By::Host, |now| now.fabric.library = "MPICH".into()).contains("library"));
        assert!(
            with(By::Host, |now| now.fabric.provider = Some("udp".into())).contains("provider")
        );
        assert!(
            with(By::Host, |now| _ = now.env.insert("UCX_TLS".into(), "ud".into()))
                .contains("UCX_TLS")
        );
    }

    #[test]
    fn saved_suspects_become_causes_to_retest() {
        let map = sample::faulty(8).links.unwrap();
        let found = causes(&map.findings, map.pairs.hosts(), Metric::Bandwidth);
        assert_eq!((&found[0].hosts[..], found[0].pairs.len()), (&[4][..], 14));
        assert_eq!(found[1..], [Cause::pair((1, 6))]);
        assert_eq!(causes(&map.findings, map.pairs.hosts(), Metric::Latency), []);
    }
}
