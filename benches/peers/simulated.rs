//! Ranks that speak the control protocol and measure nothing. This program is their launcher.

use std::process::Command;

use fabscope::model::protocol::{
    ADDRESS_VARIABLE, Cpu, Down, Hello, Pulse, Ready, TOKEN_VARIABLE, Up, parse_addresses,
};
use fabscope::model::setup::RankInfo;
use fabscope::net::handshake::Credentials;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

/// Set where this program is to be the launcher.
pub const VARIABLE: &str = "SIMULATED_RANKS";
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
    let host = format!("sim{}", rank / RANKS_PER_HOST);
    let cpus = (0..RANKS_PER_HOST as usize).map(|id| Cpu { id, core: id }).collect();
    let hello = Hello { rank, host: host.clone(), cpus, ..Hello::default() };
    let mut line = serde_json::to_string(&hello).unwrap();
    let (mut orders, mut steps) = (BufReader::new(reader).lines(), 0);
    loop {
        writer.write_all((line + "\n").as_bytes()).await.ok()?;
        steps += 1;
        let answer = match serde_json::from_str(&orders.next_line().await.ok()??).unwrap() {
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
        line = serde_json::to_string(&answer).unwrap();
    }
}
