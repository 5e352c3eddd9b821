//! Beside fi_pingpong and fabtests, on the same provider and the same two cores.

use std::process::Stdio;
use std::time::Duration;

use fabscope::model::result::{Point, PointStatus};
use fabscope::model::units::parse_size;

use crate::programs::{View, all_on_path, fabscope, mean_us, megabytes_per_s, peer};
use crate::tally::{Figures, compare, median};

/// The peers' own sizes.
const SIZES: &str = "64,256,1K,4K,64K,1M";

/// Runs a server and its client. Gives the size and the named column of each of the client's rows.
fn peer_table(line: &str, provider: &str, column: &str) -> Figures {
    let source = if line.starts_with("fi_pingpong") { "" } else { "-s 127.0.0.1" };
    let server = format!("taskset -c 1 {line} -p {provider} {source}");
    let mut server = peer(&server).stdout(Stdio::null()).spawn().unwrap();
    // The client gives up if the server does not listen yet.
    let tries = (0..10).map(|_| {
        std::thread::sleep(Duration::from_millis(400));
        peer(&format!("taskset -c 0 {line} -p {provider} 127.0.0.1")).output().unwrap()
    });
    let output = tries.into_iter().find(|output| output.status.success()).expect(line);
    server.wait().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    let rows: Vec<Vec<&str>> =
        table.lines().map(|line| line.split_whitespace().collect()).collect();
    let column =
        rows.iter().find_map(|row| row.iter().position(|title| *title == column)).expect(&table);
    let figure = |row: &Vec<&str>| {
        Some((parse_size(row.first()?).unwrap_or_default(), row.get(column)?.parse().ok()?))
    };
    rows.iter().filter_map(figure).collect()
}

/// With the largest message that fabtests injects: one byte under the provider's limit.
const PROVIDERS: [(&str, u64); 2] = [("shm", 4095), ("tcp", 63)];

/// The peer's command, then our benchmark with its keys and the figure to take.
type Pairing = (&'static str, &'static str, fn(&Point) -> f64);

fn our_table(
    case: &str,
    (provider, injected): (&str, u64),
    sizes: &str,
    figure: fn(&Point) -> f64,
) -> Figures {
    let benchmark = case.split(' ').next().unwrap();
    let injected = if benchmark == "get-bandwidth" { 0 } else { injected };
    let flags = format!(
        "--benchmark {case} --provider {provider} --sizes {sizes} --set inject_size={injected}"
    );
    fabscope(&flags, View::Headless).figures(benchmark, figure)
}

fn compare_all(launches: usize, column: &str, pairings: &[Pairing]) {
    for (provider, (line, case, figure)) in itertools::iproduct!(PROVIDERS, pairings) {
        let [program, benchmark] = [line, case].map(|words| words.split(' ').next().unwrap());
        if all_on_path(&[program]) {
            let ours = || our_table(case, provider, SIZES, *figure);
            let title = format!("{benchmark} on {} against {line}, {column}", provider.0);
            let theirs = || peer_table(line, provider.0, column);
            compare(&title, launches, &theirs, &[("headless", &ours)]);
        }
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

/// Sizes and windows away from the defaults. fabtests takes one size a launch and prints it rounded,
/// and on `shm` it fails with a window of 1,024.
pub fn unusual(launches: usize) {
    if !all_on_path(&["fi_rdm_tagged_pingpong", "fi_rdm_tagged_bw"]) {
        return;
    }
    let rows: [(u64, &str, Pairing); 6] = [
        (0, "usec/xfer", ("fi_rdm_tagged_pingpong", "pingpong", mean_us)),
        (5003, "usec/xfer", ("fi_rdm_tagged_pingpong", "pingpong", mean_us)),
        (256 << 20, "usec/xfer", ("fi_rdm_tagged_pingpong -I 6 -w 1 -W 1", "pingpong", mean_us)),
        (1001, "MB/sec", ("fi_rdm_tagged_bw -W 1", "bandwidth --window 1", megabytes_per_s)),
        (1001, "MB/sec", ("fi_rdm_tagged_bw -W 1000", "bandwidth --window 1000", megabytes_per_s)),
        (100_003, "MB/sec", ("fi_rdm_tagged_bw -W 7", "bandwidth --window 7", megabytes_per_s)),
    ];
    for (provider, (size, column, (line, case, figure))) in itertools::iproduct!(PROVIDERS, rows) {
        let line = format!("{line} -S {size}");
        let theirs = || vec![(size, peer_table(&line, provider.0, column)[0].1)];
        let ours = || our_table(case, provider, &size.to_string(), figure);
        let title = format!("{case} on {} against {line}, {column}", provider.0);
        compare(&title, launches, &theirs, &[("headless", &ours)]);
    }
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
