//! Beside the OSU Micro-Benchmarks, which must be built for the same MPI.

use fabscope::model::result::Point;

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

/// OSU's program and the column of its figure, and our flags and figure.
type Match = (&'static str, usize, &'static str, fn(&Point) -> f64);

fn compare_all(launches: usize, matches: &[Match]) -> bool {
    let programs: Vec<_> = matches.iter().filter_map(|(line, ..)| line.split(' ').next()).collect();
    if !all_on_path(&programs) {
        return false;
    }
    for (line, column, flags, figure) in matches {
        let benchmark = flags.split(' ').next().unwrap();
        let ours = || {
            fabscope(&format!("--backend mpi --benchmark {flags}"), View::Headless)
                .figures(benchmark, *figure)
        };
        compare(
            &format!("{benchmark} against {line}"),
            launches,
            &|| osu(line, *column).0,
            &[("headless", &ours)],
        );
    }
    true
}

pub fn collectives(launches: usize) {
    let rank_mean_us = |point: &Point| point.figures.rank_mean_ns.unwrap() / 1e3;
    let matches: [Match; 5] = [
        ("osu_mbw_mr", 2, "message-rate", |point| point.figures.messages_per_s.unwrap()),
        ("osu_allreduce -T mpi_float", 1, "allreduce", rank_mean_us),
        ("osu_alltoall", 1, "alltoall", rank_mean_us),
        ("osu_bcast", 1, "bcast", rank_mean_us),
        ("osu_iallreduce -T mpi_float", 1, "iallreduce", rank_mean_us),
    ];
    if !compare_all(launches, &matches) {
        return;
    }
    let seven = "--backend mpi --benchmark pingpong,bandwidth,bibandwidth,message-rate,allreduce,alltoall,bcast";
    let programs = [
        "osu_latency",
        "osu_bw",
        "osu_bibw",
        "osu_mbw_mr",
        "osu_allreduce",
        "osu_alltoall",
        "osu_bcast",
    ];
    let theirs = || programs.iter().map(|program| osu(program, 1).1).sum::<f64>();
    print_wall(
        "wall time of seven",
        (0..launches).map(|_| (fabscope(seven, View::Headless).seconds, theirs())),
    );
}

pub fn one_sided(launches: usize) {
    let matches: [Match; 4] = [
        ("osu_put_latency -m 1:1048576", 1, "put-latency --sizes 1..1M", mean_us),
        ("osu_get_bw -m 1:1048576", 1, "get-bandwidth --sizes 1..1M", megabytes_per_s),
        ("osu_fop_latency -T mpi_int", 1, "fetch-atomic --set datatype=int32", mean_us),
        ("osu_cas_latency -T mpi_int", 1, "compare-atomic --set datatype=int32", mean_us),
    ];
    compare_all(launches, &matches);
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
