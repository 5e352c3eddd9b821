//! Beside fi_pingpong and fabtests, on the same provider and the same two cores.

use std::process::Stdio;
use std::time::Duration;

use fabscope::model::result::{Point, PointStatus};
use fabscope::model::units::parse_size;

use crate::programs::{View, all_on_path, fabscope, mean_us, megabytes_per_s, peer};
use crate::tally::{compare, median};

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

/// With the largest message that fabtests injects: one byte under the provider's limit.
const PROVIDERS: [(&str, u64); 2] = [("shm", 4095), ("tcp", 63)];

/// The peer's command, then our benchmark with its keys and the figure to take.
type Pairing = (&'static str, &'static str, fn(&Point) -> f64);

fn compare_all(launches: usize, column: &str, pairings: &[Pairing]) {
    for ((provider, injected), (line, case, figure)) in itertools::iproduct!(PROVIDERS, pairings) {
        let [program, benchmark] = [line, case].map(|words| words.split(' ').next().unwrap());
        if !all_on_path(&[program]) {
            continue;
        }
        let source = if program == "fi_pingpong" { "" } else { "-s 127.0.0.1" };
        let server = format!("{line} -p {provider} {source}");
        let client = format!("{line} -p {provider} 127.0.0.1");
        let injected = if benchmark == "get-bandwidth" { 0 } else { injected };
        let flags = format!(
            "--benchmark {case} --provider {provider} --sizes {SIZES} --set inject_size={injected}"
        );
        let ours = || fabscope(&flags, View::Headless).figures(benchmark, *figure);
        let title = format!("{benchmark} on {provider} against {line}, {column}");
        let theirs = || client_table(&server, &client, column);
        compare(&title, launches, &theirs, &[("headless", &ours)]);
    }
}

pub fn figures(launches: usize) {
    let latencies: [Pairing; 2] = [
        ("fi_pingpong -e rdm -m tagged -I 2000", "pingpong", mean_us),
        ("fi_rdm_tagged_pingpong", "pingpong", mean_us),
    ];
    compare_all(launches, "usec/xfer", &latencies);
    compare_all(launches, "MB/sec", &[("fi_rdm_tagged_bw", "bandwidth", megabytes_per_s)]);
}

/// fi_rma_bw writes and reads from both sides at once, and prints the rate of one.
pub fn one_sided(launches: usize) {
    let one_way = |point: &Point| megabytes_per_s(point) / 2.0;
    // Checked, writedata on libfabric 1.17's tcp fails and has no figure.
    let writedata = "writedata-bandwidth --set completion=local --validate off";
    let rates: [Pairing; 3] = [
        ("fi_rma_bw -e rdm -o write", "put-bibandwidth --set completion=local", one_way),
        ("fi_rma_bw -e rdm -o read", "get-bandwidth", megabytes_per_s),
        ("fi_rma_bw -e rdm -o writedata", writedata, megabytes_per_s),
    ];
    compare_all(launches, "MB/sec", &rates);
}

pub fn atomic_matrix(launches: usize) {
    let matrix = "--benchmark atomic,fetch-atomic,compare-atomic --set op=all --set datatype=all";
    for (provider, _) in PROVIDERS {
        let run = |_| fabscope(&format!("{matrix} --provider {provider}"), View::Headless);
        let runs: Vec<_> = (0..launches).map(run).collect();
        let points = runs[0].result.points.iter().filter(|point| point.status == PointStatus::Ok);
        let seconds = median(&Vec::from_iter(runs.iter().map(|run| run.seconds)));
        println!("= {} atomics on {provider}, timed and checked: {seconds:.2} s", points.count());
    }
}
