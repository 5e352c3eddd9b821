//! Beside the OSU Micro-Benchmarks, which must be built for the same MPI.

use crate::programs::{
    View, all_on_path, fabscope, mean_us, megabytes_per_s, run_peer, typical_us,
};
use crate::tally::{Tally, median, print_ratios, print_wall};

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
    let mut tallies: [[Tally; 3]; 3] = Default::default();
    let (mut our_walls, mut their_walls) = (Vec::new(), Vec::new());
    for _ in 0..launches {
        let runs = [View::Headless, View::Live].map(|view| fabscope("pt2pt --backend mpi", view));
        our_walls.push(runs[0].seconds);
        let mut wall = 0.0;
        for ((program, benchmark, figure, _), [peer, headless, live]) in
            pairs.iter().zip(&mut tallies)
        {
            let (rows, seconds) = osu(program, 1);
            wall += seconds;
            peer.add(rows);
            headless.add(runs[0].figures(benchmark, *figure));
            live.add(runs[1].figures(benchmark, *figure));
        }
        their_walls.push(wall);
    }
    for ((program, benchmark, _, unit), [peer, headless, live]) in pairs.iter().zip(&tallies) {
        let title = format!("{benchmark} against {program}, {unit}");
        print_ratios(&title, peer, &[("headless", headless), ("live", live)]);
    }
    print_wall("wall time of all three", &our_walls, &their_walls);
}

/// What each harness adds to an 8 B round trip, over a loop that reads no clock.
pub fn overhead(launches: usize) {
    if !all_on_path(&["osu_latency"]) {
        return;
    }
    let bare = concat!(env!("CARGO_TARGET_TMPDIR"), "/bare_pingpong");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers/bare_pingpong.c");
    run_peer(&format!("mpicc -O2 -o '{bare}' '{source}'"));
    let mut times: [Vec<f64>; 4] = Default::default();
    for _ in 0..launches * 3 {
        let ours = fabscope(
            "--benchmark pingpong --backend mpi --sizes 8 --iterations 200000",
            View::Headless,
        );
        let point = &ours.result.points[0];
        let [bare, peer] =
            [bare, "osu_latency -m 8:8 -i 200000 -x 20000"].map(|line| osu(line, 1).0[0].1);
        for (list, one_way_us) in
            times.iter_mut().zip([bare, peer, mean_us(point), typical_us(point)])
        {
            list.push(one_way_us * 2000.0);
        }
    }
    let [bare, peer, mean, typical] = times.map(|list| median(&list));
    println!(
        "round trip, ns: bare {bare:.1}, OSU {peer:.1}, fabscope {mean:.1} (typical {typical:.1})"
    );
    println!(
        "= added: {:.1} ns against {:.1} ns, {:.2}x",
        mean - bare,
        peer - bare,
        (mean - bare) / (peer - bare)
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
    let (ours, theirs): (Vec<f64>, Vec<f64>) = walls.unzip();
    print_wall("wall time, checked", &ours, &theirs);
}
