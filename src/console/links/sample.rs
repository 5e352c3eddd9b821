//! Made-up maps, for the tests of what shows or compares one.

use std::sync::Arc;

use super::rounds;
use crate::model::case::{Backend, Case};
use crate::model::links::{
    By, Edge, Findings, LinkMap, Pair, Pairs, Probe, Side, Sketch, Suspect, SuspectKind, Symptom,
};
use crate::model::result::{PointStatus, RunResult, RunStatus, ValidationStatus};

/// Each pair takes `slowdown` times as long as a healthy one, give or take 1%.
pub fn map(hosts: usize, seed: u64, slowdown: impl Fn(Edge) -> f32) -> LinkMap {
    let probe = |benchmark: &str, size| Probe {
        case: Case::new(benchmark.parse().unwrap(), Backend::Mpi),
        size,
        limit: None,
    };
    let mut pairs = Pairs::new((1..=hosts).map(|n| format!("cn{n:04}")).collect(), []);
    let mut random = fastrand::Rng::with_seed(seed);
    for edge in rounds::steps(hosts, false).flatten() {
        let time = slowdown(edge) * (0.99 + 0.02 * random.f32());
        let buckets = [(1000.0, 40), (1100.0, 5000), (1300.0, 300), (2100.0, 9), (14000.0, 1)];
        let pair = Pair {
            status: PointStatus::Ok,
            latency_ns: Some(1100.0 * time),
            bytes_per_s: Some(24e9 / time),
            validation: Some(ValidationStatus::Passed),
            checked: 100,
            histogram: Sketch::of(&buckets.map(|(ns, count)| (ns * f64::from(time), count))),
            ..Pair::NOT_RUN
        };
        pairs.set(edge, Arc::new(pair));
    }
    LinkMap {
        by: By::Host,
        serial: false,
        quick: false,
        margin: 0.1,
        latency: probe("pingpong", 8),
        bandwidth: probe("bandwidth", 1 << 20),
        findings: Findings { judged: true, ..Findings::default() },
        pairs,
    }
}

/// The fifth host is slow, the second sends slowly to the seventh, and the first two are cut apart.
pub fn faulty(hosts: usize) -> RunResult {
    let mut map = map(hosts, 1, |edge| match edge {
        (4, _) | (_, 4) => 2.0,
        (1, 6) => 1.3,
        _ => 1.0,
    });
    map.pairs.set((0, 1), Arc::new(Pair::failed("no progress for 10.0s")));
    let suspect = |kind, hosts: &[&str], side, symptom, detail: &str| {
        let hosts = hosts.iter().map(|host| host.to_string()).collect();
        Suspect { kind, hosts, side, symptom, detail: detail.into() }
    };
    map.findings.suspects = vec![
        suspect(
            SuspectKind::Pair,
            &["cn0001", "cn0002"],
            Side::Sending,
            Symptom::Unreachable,
            "1 pair failed: no progress for 10.0s",
        ),
        suspect(
            SuspectKind::Node,
            &["cn0005"],
            Side::Both,
            Symptom::Bandwidth,
            "12.0 GB/s in 5 retests alone, 50% below the 24.0 GB/s of healthy pairs",
        ),
        suspect(
            SuspectKind::Pair,
            &["cn0002", "cn0007"],
            Side::Sending,
            Symptom::Bandwidth,
            "18.5 GB/s in 5 retests alone, 23% below the 24.0 GB/s of healthy pairs",
        ),
    ];
    map.findings.exclude = Some("cn[0001-0002,0005,0007]".into());
    let result = RunResult::new("links".into(), std::time::UNIX_EPOCH, Vec::new());
    RunResult { status: RunStatus::Complete, links: Some(map), ..result }
}
