//! Ranks that speak the control protocol and measure nothing. This program is their launcher.

use std::process::Command;

use fabscope::model::links::{Edge, Metric, Reading, Sketch};
use fabscope::model::protocol::{
    ADDRESS_VARIABLE, Cpu, Down, Hello, Job, Pulse, Ready, TOKEN_VARIABLE, Up, parse_addresses,
};
use fabscope::model::setup::RankInfo;
use fabscope::net::handshake::Credentials;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

/// Set where this program is to be the launcher.
pub const VARIABLE: &str = "SIMULATED_RANKS";
/// Its value if each rank is to pass for a host.
pub const A_HOST_EACH: &str = "hosts";
/// A process for each host keeps within the same limit on open files as the console.
const RANKS_PER_HOST: u32 = 128;

pub fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["-n", ranks, ..] => {
            let start = |host: u32| {
                Command::new(std::env::current_exe().unwrap())
                    .arg("host")
                    .arg(host.to_string())
                    .spawn()
            };
            let hosts: Vec<_> =
                (0..ranks.parse::<u32>().unwrap() / RANKS_PER_HOST).map(start).collect();
            hosts.into_iter().for_each(|host| drop(host.unwrap().wait()));
        }
        ["host", host] => {
            let first = host.parse::<u32>().unwrap() * RANKS_PER_HOST;
            let ranks = futures_util::future::join_all((first..first + RANKS_PER_HOST).map(rank));
            fabscope::net::runtime().unwrap().block_on(ranks);
        }
        _ => {}
    }
}

async fn rank(rank: u32) -> Option<()> {
    let variable = |name| std::env::var(name).unwrap();
    let port = parse_addresses(&variable(ADDRESS_VARIABLE))[0].port();
    let credentials = Credentials::new(variable(TOKEN_VARIABLE));
    let link = credentials.dial(&[([127, 0, 0, 1], port).into()]).await.unwrap();
    let (reader, mut writer) = link.stream.into_split();
    let per_host = if variable(VARIABLE) == A_HOST_EACH { 1 } else { RANKS_PER_HOST };
    let (host, mut random) =
        (format!("sim{}", rank / per_host), fastrand::Rng::with_seed(rank.into()));
    let cpus =
        (0..RANKS_PER_HOST as usize).map(|id| Cpu { id, core: id, numa_node: None }).collect();
    let hello = Hello { rank, host: host.clone(), cpus, ..Hello::default() };
    let mut line = serde_json::to_string(&hello).unwrap();
    let (mut orders, mut steps) = (BufReader::new(reader).lines(), 0);
    loop {
        writer.write_all((line + "\n").as_bytes()).await.ok()?;
        steps += 1;
        line = String::new();
        let answer = match serde_json::from_str(&orders.next_line().await.ok()??).unwrap() {
            Down::Run(job) if job.pair.is_some() => {
                if let Some(reading) = reading(&job, rank, &mut random) {
                    line = serde_json::to_string(&Up::PairMeasured(reading)).unwrap() + "\n";
                }
                Up::Done
            }
            Down::Finish => return None,
            Down::RollCall => Up::Present,
            Down::Setup(setup) => Up::Ready(Box::new(Ready {
                rank: RankInfo {
                    rank,
                    host: host.clone(),
                    cpus: setup.pins,
                    pinned: true,
                    ..RankInfo::default()
                },
                ..Ready::default()
            })),
            _ => Up::Pulse(Pulse { steps, ..Pulse::default() }),
        };
        line += &serde_json::to_string(&answer).unwrap();
    }
}

/// With 5% noise. Host 77, the sending side of host 500 and the pair of 3 and 900 are 20% worse.
pub fn figure(metric: Metric, (a, b): Edge, random: &mut fastrand::Rng) -> f64 {
    let is_faulty = a == 77 || b == 77 || a == 500 || (a.min(b), a.max(b)) == (3, 900);
    let (radius, angle) = (1.0 - random.f64(), std::f64::consts::TAU * random.f64());
    let noise = (0.05 * (-2.0 * radius.ln()).sqrt() * angle.cos()).exp();
    match metric {
        Metric::Latency => 1100.0 * noise,
        Metric::Bandwidth => 24e9 * noise * if is_faulty { 0.8 } else { 1.0 },
    }
}

fn reading(job: &Job, rank: u32, random: &mut fastrand::Rng) -> Option<Reading> {
    let [from, to] = job.pair.filter(|[first, _]| *first == rank)?;
    let metric = if job.case.takes_turns() { Metric::Latency } else { Metric::Bandwidth };
    let figure = figure(metric, (from as usize, to as usize), random);
    let buckets = [(0.9, 40), (1.0, 5000), (1.3, 300), (2.0, 9), (12.0, 1)];
    let histogram = Sketch::of(&buckets.map(|(times, count)| (1100.0 * times, count)));
    Some(Reading {
        typical_ns: Some(figure),
        bytes_per_s: Some(figure),
        checked: 500,
        lossy: false,
        histogram,
    })
}
