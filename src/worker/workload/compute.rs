//! The work that a non-blocking collective is overlapped with: arithmetic in registers, of a
//! calibrated length. It reads no clock, so time that the library takes from it shows.

use std::hint::black_box;
use std::time::Instant;

const CALIBRATION_STEPS: u64 = 50_000;

pub struct Compute {
    steps_per_ps: f64,
}

impl Compute {
    pub fn calibrate() -> Compute {
        let try_once = |_| {
            let start = Instant::now();
            work(CALIBRATION_STEPS);
            start.elapsed()
        };
        let fastest = (0..5).map(try_once).min().expect("five tries");
        Compute { steps_per_ps: CALIBRATION_STEPS as f64 / (fastest.as_secs_f64() * 1e12) }
    }

    pub fn steps_for(&self, picoseconds: u64) -> u64 {
        (picoseconds as f64 * self.steps_per_ps) as u64
    }
}

/// Each step needs the one before, so the CPU cannot shorten the chain.
#[inline(never)]
pub fn work(steps: u64) {
    let (factor, start) = black_box((0.999_f64, 1.0));
    black_box((0..steps).fold(start, |value: f64, _| value * factor + 1.0));
}
