//! Beside the OSU Micro-Benchmarks, which must be built for the same MPI.

use fabscope::model::result::Point;

use crate::programs::{View, all_on_path, fabscope, mean_us, megabytes_per_s, run_peer};
use crate::steady::steady_rounds;
use crate::tally::{compare, median, print_wall};

/// The size and the given column of each row, and the wall time.
pub fn osu(program: &str, column: usize) -> (Vec<(u64, f64)>, f64) {
    osu_on(2, program, column)
}

fn osu_on(ranks: usize, program: &str, column: usize) -> (Vec<(u64, f64)>, f64) {
    let fits = ranks <= std::thread::available_parallelism().unwrap().get();
    let placement = if fits { "--bind-to core" } else { "--oversubscribe --bind-to none" };
    let (table, seconds) = run_peer(&format!("mpirun -n {ranks} {placement} {program}"));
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

fn compare_all(launches: usize, ranks: usize, matches: &[Match]) -> bool {
    let programs: Vec<_> = matches.iter().filter_map(|(line, ..)| line.split(' ').next()).collect();
    if !all_on_path(&programs) {
        return false;
    }
    for (line, column, flags, figure) in matches {
        let benchmark = flags.split(' ').next().unwrap();
        let ours = || {
            fabscope(&format!("--backend mpi --ranks {ranks} --benchmark {flags}"), View::Headless)
                .figures(benchmark, *figure)
        };
        compare(
            &format!("{benchmark} on {ranks} ranks against {line}"),
            launches,
            &|| osu_on(ranks, line, *column).0,
            &[("headless", &ours)],
        );
    }
    true
}

fn rank_mean_us(point: &Point) -> f64 {
    point.figures.rank_mean_ns.unwrap() / 1e3
}

pub fn collectives(launches: usize) {
    let matches: [Match; 5] = [
        ("osu_mbw_mr", 2, "message-rate", |point| point.figures.messages_per_s.unwrap()),
        ("osu_allreduce -T mpi_float", 1, "allreduce", rank_mean_us),
        ("osu_alltoall", 1, "alltoall", rank_mean_us),
        ("osu_bcast", 1, "bcast", rank_mean_us),
        ("osu_iallreduce -T mpi_float", 1, "iallreduce", rank_mean_us),
    ];
    if !compare_all(launches, 2, &matches) {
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
    compare_all(launches, 2, &matches);
}

/// Sizes, windows and rank counts away from the defaults. OSU 7.4 has no row for 0 B.
pub fn unusual(launches: usize) {
    let huge = "osu_latency -m 268435456:268435456 -i 10 -x 2";
    let matches: [Match; 10] = [
        ("osu_latency -m 1001:2050048", 1, "pingpong --sizes 1001..2M", mean_us),
        (huge, 1, "pingpong --sizes 256M", mean_us),
        ("osu_bw -m 7:1835008", 1, "bandwidth --sizes 7..2M", megabytes_per_s),
        ("osu_bw -m 7:1835008 -W 1", 1, "bandwidth --sizes 7..2M --window 1", megabytes_per_s),
        ("osu_bw -m 7:28672 -W 1024", 1, "bandwidth --sizes 7..32K --window 1024", megabytes_per_s),
        ("osu_bibw -m 7:1835008 -W 5", 1, "bibandwidth --sizes 7..2M --window 5", megabytes_per_s),
        ("osu_allgather -m 13:851968", 1, "allgather --sizes 13..1M", rank_mean_us),
        ("osu_reduce -T mpi_float -m 12:786432", 1, "reduce --sizes 12..1M", rank_mean_us),
        ("osu_put_bw -m 13:851968", 1, "put-bandwidth --sizes 13..1M", megabytes_per_s),
        ("osu_get_latency -m 13:851968", 1, "get-latency --sizes 13..1M", mean_us),
    ];
    compare_all(launches, 2, &matches);
    let allreduce: Match =
        ("osu_allreduce -T mpi_float -m 12:786432", 1, "allreduce --sizes 12..1M", rank_mean_us);
    compare_all(launches, 3, &[allreduce]);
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
