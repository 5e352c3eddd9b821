//! Beside ucx_perftest, with the same library, transports, window and two cores.

use std::process::Stdio;
use std::time::Duration;

use fabscope::model::result::Point;
use itertools::Itertools;

use crate::programs::{View, all_on_path, fabscope, mean_us, peer};
use crate::tally::{Figures, compare};

const SIZES: [u64; 5] = [8, 256, 4096, 65_536, 1 << 20];
/// `UCX_TLS`, and about how many small messages it moves in the time that the peer gets per size.
const TRANSPORTS: [(&str, u64); 2] = [("sm", 100_000), ("tcp", 2_500)];
/// At most this much per size, which is at least one window.
const BYTES: u64 = 256 << 20;

/// A mean over the few milliseconds that a point needs would rest on one interruption more or less.
const AS_LONG: &str = "--set precision=0.01% --set time=40ms";

/// The peer's test, the window, and our benchmark with its keys.
const PAIRINGS: [(&str, u32, &str); 8] = [
    ("tag_lat", 1, "pingpong"),
    ("tag_bw", 64, "bandwidth"),
    ("tag_bw", 1024, "bandwidth"),
    ("ucp_put_bw", 64, "put-bandwidth --set completion=local"),
    ("ucp_put_bw", 64, "put-bandwidth"),
    ("ucp_get", 1, "get-latency"),
    ("ucp_get", 64, "get-bandwidth"),
    ("ucp_fadd", 1, "fetch-atomic"),
];

/// Messages a second at each size. That column has the most digits, and no doubtful unit.
pub fn peer_rates(test: &str, transports: &str, counts: &[(u64, u64)]) -> Figures {
    let batch = tempfile::NamedTempFile::new().unwrap();
    let row =
        |(size, count): &(u64, u64)| format!("{size} -s {size} -n {count} -w {}\n", count / 5);
    std::fs::write(&batch, counts.iter().map(row).join("")).unwrap();
    let side = |own: &str| {
        let mut command =
            peer(&format!("ucx_perftest {own} {test} -f -v -b {}", batch.path().display()));
        command.envs([("UCX_TLS", transports), ("UCX_NET_DEVICES", "lo")]);
        command
    };
    let mut server = side("-c 1").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // The client gives up if the server does not listen yet.
    let mut tries = (0..100).map(|_| {
        std::thread::sleep(Duration::from_millis(30));
        side("127.0.0.1 -c 0").output().unwrap()
    });
    let table = tries.find(|output| output.status.success()).expect(test).stdout;
    server.wait().unwrap();
    let rate = |line: &str| {
        Some((line.split_once(',')?.0.parse().ok()?, line.rsplit_once(',')?.1.parse().ok()?))
    };
    String::from_utf8(table).unwrap().lines().filter_map(rate).collect()
}

pub fn millions_per_s(point: &Point) -> f64 {
    point.figures.messages_per_s.unwrap() / 1e6
}

pub fn figures(launches: usize) {
    compare_all(launches, &PAIRINGS, &SIZES);
}

/// Sizes and windows away from the defaults.
pub fn unusual(launches: usize) {
    let pairings = [
        ("tag_lat", 1, "pingpong"),
        ("tag_bw", 7, "bandwidth"),
        ("ucp_put_bw", 1024, "put-bandwidth --set completion=local"),
    ];
    compare_all(launches, &pairings, &[13, 1001, 100_003, 3_000_001]);
}

fn compare_all(launches: usize, pairings: &[(&str, u32, &str)], sizes: &[u64]) {
    if !all_on_path(&["ucx_perftest"]) {
        return;
    }
    for ((transports, most), &(test, window, case)) in itertools::iproduct!(TRANSPORTS, pairings) {
        let (test, is_time) = (format!("-t {test} -O {window}"), window == 1);
        let unit = if is_time { "us" } else { "M messages/s" };
        let title = format!("{case} on {transports} against {test}, {unit}");
        let fits = |size: &u64| {
            size * u64::from(window) <= BYTES && (*size == 8 || !case.contains("atomic"))
        };
        let sizes = sizes.iter().copied().filter(fits).collect_vec();
        let most = most * if is_time { 1 } else { 4 };
        let counts = sizes.iter().map(|size| (*size, most.min(BYTES / size))).collect_vec();
        let theirs = || {
            let figure = |rate: f64| if is_time { 1e6 / rate } else { rate / 1e6 };
            let rates = peer_rates(&test, transports, &counts).into_iter();
            rates.map(|(size, rate)| (size, figure(rate))).collect()
        };
        let flags = format!(
            "--benchmark {case} --backend ucx --window {window} --sizes {} --set launch.env.UCX_TLS={transports} {AS_LONG}",
            sizes.iter().join(",")
        );
        let benchmark = case.split(' ').next().unwrap();
        let figure = if is_time { mean_us } else { millions_per_s };
        let ours = || fabscope(&flags, View::Headless).figures(benchmark, figure);
        compare(&title, launches, &theirs, &[("headless", &ours)]);
    }
}
