//! What the console itself costs, in a usual run and in a far longer one.

use std::process::{Command, Stdio};
use std::time::Duration;

use fabscope::console::store;
use nix::unistd::Pid;

use crate::programs::{View, fabscope, mean_us, megabytes_per_s, peak_memory};
use crate::tally::{compare, median};

pub fn cost(launches: usize) {
    let runs = [("pt2pt", launches), ("pt2pt --set time=500ms --set precision=0.001%", 1)];
    for (arguments, launches) in runs {
        for (name, view) in [("headless", View::Headless), ("live", View::Live)] {
            let runs: Vec<_> = (0..launches).map(|_| fabscope(arguments, view)).collect();
            let of = |figure: fn(&crate::programs::Run) -> f64| {
                median(&runs.iter().map(figure).collect::<Vec<_>>())
            };
            println!(
                "= {arguments}, {name}: {:.2}% of a core and {:.1} MB over {:.1} s",
                of(|run| 100.0 * run.cpu_seconds / run.seconds),
                of(|run| run.peak_bytes as f64 / 1e6),
                of(|run| run.seconds),
            );
        }
    }
}

/// The memory of the console and of its largest rank, minute by minute.
pub fn soak(_: usize) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_fabscope"));
    command
        .args(["run", "pt2pt", "--duration", "10m", "--output", "soak.json"])
        .current_dir(&folder);
    let mut console = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let megabytes = |pid: u32| peak_memory(Pid::from_raw(pid as i32)).unwrap() as f64 / 1e6;
    for minute in 1..=10 {
        std::thread::sleep(Duration::from_secs(59));
        let ranks = store::open(&folder.path().join("soak.json")).unwrap().launches.remove(0).ranks;
        let rank = ranks.iter().map(|rank| megabytes(rank.pid)).fold(0.0, f64::max);
        println!("= minute {minute}: console {:.1} MB, rank {rank:.1} MB", megabytes(console.id()));
    }
    assert!(console.wait().unwrap().success());
}

/// The figures with the console open, over those of a headless run.
pub fn disturbance(launches: usize) {
    for (benchmark, figure) in
        [("pingpong", mean_us as fn(&_) -> _), ("bandwidth", megabytes_per_s)]
    {
        let flags = format!("--benchmark {benchmark} --backend mpi");
        let with = |view| fabscope(&flags, view).figures(benchmark, figure);
        compare(
            benchmark,
            launches,
            &|| with(View::Headless),
            &[("console", &|| with(View::Live))],
        );
    }
}
