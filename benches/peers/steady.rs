//! Keeps only launches that met the same machine.
//!
//! A hypervisor moves virtual cores between chiplets, which triples the time for a cache line to
//! cross. No benchmark's figure can be held against one from the other state.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

const BOUNCES: u32 = 20_000;
const SAME_STATE: f64 = 1.5;
const TRIES_PER_ROUND: usize = 6;

/// Up to `wanted` rounds of `programs`, in rotating order. A round counts if the distance between
/// the first two cores was the same before and after each of its programs.
pub fn steady_rounds<T>(wanted: usize, programs: &[&dyn Fn() -> T]) -> Vec<Vec<T>> {
    let round = |first: usize| {
        let before = core_distance();
        let mut figures = Vec::new();
        for program in programs.iter().cycle().skip(first).take(programs.len()) {
            figures.push(program());
            let change = core_distance() / before;
            if change.max(1.0 / change) > SAME_STATE {
                return None;
            }
        }
        figures.rotate_right(first);
        Some(figures)
    };
    (0..wanted * TRIES_PER_ROUND)
        .filter_map(|nth| round(nth % programs.len()))
        .take(wanted)
        .collect()
}

/// The seconds that a cache line takes to bounce between CPUs 0 and 1.
fn core_distance() -> f64 {
    let turn = AtomicU32::new(0);
    let play = |cpu: u32| {
        let mut set = CpuSet::new();
        set.set(cpu as usize).and_then(|()| sched_setaffinity(Pid::from_raw(0), &set)).unwrap();
        let mut start = Instant::now();
        for bounce in 0..BOUNCES {
            while turn.load(Ordering::Acquire) != 2 * bounce + cpu {}
            turn.store(2 * bounce + cpu + 1, Ordering::Release);
            if bounce == 1 {
                start = Instant::now();
            }
        }
        start.elapsed().as_secs_f64()
    };
    std::thread::scope(|scope| {
        scope.spawn(|| play(1));
        scope.spawn(|| play(0)).join().unwrap()
    })
}
