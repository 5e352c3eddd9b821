//! Runs in a row, each with a signal to one of its processes at a random moment.

use std::time::{Duration, Instant};

use fabscope::model::result::{PointStatus, RunStatus};
use nix::sys::signal::{Signal, kill};

use crate::support::{Scene, UCX_SHM};

const RUN: &str = "fabscope run --benchmark pingpong,put-latency,allreduce --sizes 8,64K \
    --set time=5ms --set launch.stall_timeout=3s";
const SIGNALS: [Signal; 5] =
    [Signal::SIGKILL, Signal::SIGKILL, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP];

fn number(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |number| number.parse().unwrap())
}

/// `RUNS` and `SEED` make it longer, or another.
#[test]
fn random_kills_leave_no_process_no_shared_memory_and_no_unreadable_result() {
    #[cfg_attr(not(feature = "mpi"), allow(unused_mut))]
    let mut backends =
        ["--backend tcp", "--provider shm", "--provider tcp", UCX_SHM].map(String::from).to_vec();
    #[cfg(feature = "mpi")]
    backends.extend(["--backend mpi".into(), crate::support::mpich()]);
    let (scene, mut dice) = (Scene::new(), fastrand::Rng::with_seed(number("SEED", 1)));
    let lines = backends.iter().map(|backend| {
        let (line, start) = (format!("{RUN} {backend}"), Instant::now());
        scene.run(&line).exits(0);
        (line, start.elapsed())
    });
    let lines: Vec<(String, Duration)> = lines.collect();
    let mut left = number("RUNS", 18);
    while left > 0 {
        let (line, time) = &lines[left as usize % lines.len()];
        let (running, delay) = (scene.start(line), time.mul_f64(dice.f64()));
        std::thread::sleep(delay);
        let signal = dice.choice(SIGNALS).unwrap();
        if let Some(victim) = dice.choice(scene.processes()) {
            let name = std::fs::read_to_string(format!("/proc/{victim}/comm")).unwrap_or_default();
            println!("{signal} to {} {victim} after {delay:?} of: {line}", name.trim());
            // It may have ended just now.
            left -= u64::from(kill(victim, signal).is_ok());
        }
        let done = running.finish();
        if done.code == 0 {
            assert_eq!(done.result().status, RunStatus::Complete);
            assert!(
                done.statuses()
                    .iter()
                    .all(|it| [PointStatus::Ok, PointStatus::Skipped].contains(it))
            );
        }
        assert!(done.code <= 0 || done.code >= 4, "exit {}: {}", done.code, done.stderr);
    }
}
