//! The work that a non-blocking collective is overlapped with: arithmetic in registers, of a
//! calibrated length, on the host, the GPU or both. It reads no clock, so time that the library
//! takes from it shows.

use std::hint::black_box;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::model::gpu::ComputeOn;
use crate::worker::memory::cuda::Gpu;

const CALIBRATION_STEPS: u64 = 50_000;

#[derive(Clone, Copy)]
struct Pace {
    /// What no steps at all take: on a GPU, the launch.
    fixed_ps: f64,
    steps_per_ps: f64,
}

impl Pace {
    fn of(fixed: Duration, work: impl Fn(u64)) -> Pace {
        let try_once = |_| {
            let start = Instant::now();
            work(CALIBRATION_STEPS);
            start.elapsed()
        };
        let fastest = (0..5).map(try_once).min().expect("five tries");
        // On a GPU that others use, a launch can seem to take longer than all the steps.
        let steps = fastest.saturating_sub(fixed).max(fastest / 2);
        let picoseconds = |time: Duration| time.as_secs_f64() * 1e12;
        Pace {
            fixed_ps: picoseconds(fixed),
            steps_per_ps: CALIBRATION_STEPS as f64 / picoseconds(steps),
        }
    }

    fn steps_for(self, picoseconds: u64) -> u64 {
        ((picoseconds as f64 - self.fixed_ps) * self.steps_per_ps) as u64
    }
}

pub struct Compute {
    place: ComputeOn,
    host: Pace,
    gpu: Option<(Rc<Gpu>, Pace)>,
}

/// The steps that take some time: one kernel, and beside it the host's pieces.
pub struct Work {
    host_piece: u64,
    gpu: Option<(Rc<Gpu>, u64)>,
}

impl Compute {
    pub fn calibrate(place: ComputeOn, gpu: Option<&Rc<Gpu>>) -> Result<Compute> {
        let on_gpu = || {
            let gpu = gpu.context("the rank has no GPU")?;
            let pace = Pace::of(gpu.launch_cost()?, |steps| {
                gpu.queue_spin(steps);
                gpu.finish();
            });
            gpu.status().map(|()| (gpu.clone(), pace))
        };
        let gpu = (place != ComputeOn::Host).then(on_gpu).transpose()?;
        Ok(Compute { place, host: Pace::of(Duration::ZERO, spin), gpu })
    }

    /// With a piece on the host before each of `tests`, or a single one.
    pub fn lasting(&self, picoseconds: u64, tests: u32) -> Work {
        let on_host = match (self.place, &self.gpu) {
            (ComputeOn::Gpu, _) if tests == 0 => 0,
            // The host only spreads the tests over the kernel's length.
            (ComputeOn::Gpu, Some((_, pace))) => picoseconds.saturating_sub(pace.fixed_ps as u64),
            _ => picoseconds,
        };
        Work {
            host_piece: self.host.steps_for(on_host / u64::from(tests.max(1))),
            gpu: self.gpu.clone().map(|(gpu, pace)| (gpu, pace.steps_for(picoseconds))),
        }
    }
}

impl Work {
    #[inline]
    pub fn launch(&self) {
        self.gpu.iter().for_each(|(gpu, steps)| gpu.queue_spin(*steps));
    }

    #[inline]
    pub fn run_piece(&self) {
        spin(self.host_piece);
    }

    /// Waits for the kernel. False if there is none.
    #[inline]
    pub fn join(&self) -> Result<bool> {
        self.gpu.as_ref().map_or(Ok(false), |(gpu, _)| gpu.wait().map(|()| true))
    }
}

/// Each step needs the one before, so the CPU cannot shorten the chain.
#[inline(never)]
fn spin(steps: u64) {
    let (factor, start) = black_box((0.999_f64, 1.0));
    black_box((0..steps).fold(start, |value: f64, _| value * factor + 1.0));
}
