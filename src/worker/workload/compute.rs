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
    host: Option<Pace>,
    gpu: Option<(Rc<Gpu>, Pace)>,
}

/// The steps that take some time.
pub struct Work {
    host: u64,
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
        let host = (place != ComputeOn::Gpu).then(|| Pace::of(Duration::ZERO, spin));
        Ok(Compute { host, gpu: (place != ComputeOn::Host).then(on_gpu).transpose()? })
    }

    pub fn lasting(&self, picoseconds: u64) -> Work {
        Work {
            host: self.host.map_or(0, |pace| pace.steps_for(picoseconds)),
            gpu: self.gpu.clone().map(|(gpu, pace)| (gpu, pace.steps_for(picoseconds))),
        }
    }
}

impl Work {
    #[inline]
    pub fn run(&self) -> Result<()> {
        self.gpu.iter().for_each(|(gpu, steps)| gpu.queue_spin(*steps));
        spin(self.host);
        self.gpu.as_ref().map_or(Ok(()), |(gpu, _)| gpu.wait())
    }
}

/// Each step needs the one before, so the CPU cannot shorten the chain.
#[inline(never)]
fn spin(steps: u64) {
    let (factor, start) = black_box((0.999_f64, 1.0));
    black_box((0..steps).fold(start, |value: f64, _| value * factor + 1.0));
}
