//! Beside fi_pingpong and fabtests, on the same provider and the same two cores.

use std::process::Stdio;
use std::time::Duration;

use fabscope::model::units::parse_size;

use crate::programs::{View, all_on_path, fabscope, mean_us, megabytes_per_s, peer};
use crate::tally::compare;

/// The peers' own sizes.
const SIZES: &str = "64,256,1K,4K,64K,1M";

/// Runs a server and its client. Gives the size and the named column of each of the client's rows.
pub fn client_table(server: &str, client: &str, column: &str) -> Vec<(u64, f64)> {
    let mut server = peer(&format!("taskset -c 1 {server}")).stdout(Stdio::null()).spawn().unwrap();
    // The client gives up if the server does not listen yet.
    let tries = (0..10).map(|_| {
        std::thread::sleep(Duration::from_millis(400));
        peer(&format!("taskset -c 0 {client}")).output().unwrap()
    });
    let output = tries.into_iter().find(|output| output.status.success()).expect(client);
    server.wait().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<Vec<&str>> =
        table.lines().map(|line| line.split_whitespace().collect()).collect();
    let column =
        rows.iter().find_map(|row| row.iter().position(|title| *title == column)).expect(&table);
    let figure =
        |row: &Vec<&str>| Some((parse_size(row.first()?).ok()?, row.get(column)?.parse().ok()?));
    rows.iter().filter_map(figure).collect()
}

pub fn figures(launches: usize) {
    let peers = [
        ("fi_pingpong -e rdm -m tagged -I 2000", "pingpong", mean_us as fn(&_) -> _, "usec/xfer"),
        ("fi_rdm_tagged_pingpong", "pingpong", mean_us, "usec/xfer"),
        ("fi_rdm_tagged_bw", "bandwidth", megabytes_per_s, "MB/sec"),
    ];
    for provider in ["shm", "tcp"] {
        for (line, benchmark, figure, column) in peers {
            let program = line.split(' ').next().unwrap();
            if !all_on_path(&[program]) {
                continue;
            }
            let source = if program == "fi_pingpong" { "" } else { "-s 127.0.0.1" };
            let server = format!("{line} -p {provider} {source}");
            let client = format!("{line} -p {provider} 127.0.0.1");
            let flags = format!("--benchmark {benchmark} --provider {provider} --sizes {SIZES}");
            let ours = || fabscope(&flags, View::Headless).figures(benchmark, figure);
            let title = format!("{benchmark} on {provider} against {program}, {column}");
            compare(
                &title,
                launches,
                &|| client_table(&server, &client, column),
                &[("headless", &ours)],
            );
        }
    }
}
