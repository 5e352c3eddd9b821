//! Beside the OSU Micro-Benchmarks, which must be built for the same MPI.

use crate::programs::{View, all_on_path, fabscope, mean_us, megabytes_per_s, run_peer};
use crate::steady::steady_rounds;
use crate::tally::{compare, median, print_wall};

/// The size and the given column of each row, and the wall time.
pub fn osu(program: &str, column: usize) -> (Vec<(u64, f64)>, f64) {
    let (table, seconds) = run_peer(&format!("mpirun -n 2 --bind-to core {program}"));
    let row = |line: &str| {
        let cells: Vec<&str> = line.split_whitespace().collect();
        Some((cells.first()?.parse().ok()?, cells.get(column)?.parse().ok()?))
    };
    (table.lines().filter_map(row).collect(), seconds)
}

pub fn figures(launches: usize) {
    let pairs = [
        ("osu_latency", "pingpong", mean_us as fn(&_) -> _, "us"),
        ("osu_bw", "bandwidth", megabytes_per_s, "MB/s"),
        ("osu_bibw", "bibandwidth", megabytes_per_s, "MB/s"),
    ];
    if !all_on_path(&pairs.map(|pair| pair.0)) {
        return;
    }
    for (program, benchmark, figure, unit) in pairs {
        let flags = format!("--benchmark {benchmark} --backend mpi");
        let ours = |view| fabscope(&flags, view).figures(benchmark, figure);
        let sides: [(_, &dyn Fn() -> _); 2] =
            [("headless", &|| ours(View::Headless)), ("live", &|| ours(View::Live))];
        compare(
            &format!("{benchmark} against {program}, {unit}"),
            launches,
            &|| osu(program, 1).0,
            &sides,
        );
    }
    let theirs = || pairs.iter().map(|pair| osu(pair.0, 1).1).sum::<f64>();
    let walls =
        (0..launches).map(|_| (fabscope("pt2pt --backend mpi", View::Headless).seconds, theirs()));
    print_wall("wall time of all three", walls);
}

/// What each harness adds to an 8 B round trip, over a loop that reads no clock.
pub fn overhead(launches: usize) {
    if !all_on_path(&["osu_latency"]) {
        return;
    }
    let bare = concat!(env!("CARGO_TARGET_TMPDIR"), "/bare_pingpong");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/bare_pingpong.c");
    run_peer(&format!("mpicc -O2 -o '{bare}' '{source}'"));
    let ours = || {
        let flags = "--benchmark pingpong --backend mpi --sizes 8 --iterations 200000";
        mean_us(&fabscope(flags, View::Headless).result.points[0])
    };
    let peer = || osu("osu_latency -m 8:8 -i 200000 -x 20000", 1).0[0].1;
    let rounds = steady_rounds(launches * 3, &[&|| osu(bare, 1).0[0].1, &peer, &ours]);
    let round_trip_ns = |one_way_us: fn(&Vec<f64>) -> f64| {
        2000.0 * median(&rounds.iter().map(one_way_us).collect::<Vec<_>>())
    };
    let [bare, peer, ours] =
        [|r: &Vec<f64>| r[0], |r: &Vec<f64>| r[1] - r[0], |r: &Vec<f64>| r[2] - r[0]]
            .map(round_trip_ns);
    println!(
        "= added to a round trip of {bare:.0} ns: {ours:.1} ns against {peer:.1} ns, {:.2}x",
        ours / peer
    );
}

/// Every message checked, at OSU's counts, against OSU's check of one message in six.
pub fn checked(launches: usize) {
    if !all_on_path(&["osu_latency"]) {
        return;
    }
    let profile = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/checked.toml");
    let walls = (0..launches.div_ceil(4)).map(|_| {
        (fabscope(&format!("'{profile}'"), View::Headless).seconds, osu("osu_latency -c", 1).1)
    });
    print_wall("wall time, checked", walls);
}
