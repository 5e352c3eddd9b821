//! The worker's own clock: the CPU's counter where that is invariant, else the monotonic clock.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use strum::VariantArray;

use crate::model::result::Phase;
use crate::model::setup::ClockInfo;

/// Reading both clocks is good to about 30 ns, so this gives the rate to 2 parts in 100,000.
const CALIBRATION: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    has_counter: bool,
    epoch: Instant,
    ps_per_tick: f64,
}

/// A clock whose rate is being measured while the rank starts up.
pub struct Calibration {
    clock: Clock,
    start: (Instant, u64),
}

impl Calibration {
    pub fn start() -> Calibration {
        let clock =
            Clock { has_counter: counter::is_invariant(), epoch: Instant::now(), ps_per_tick: 0.0 };
        Calibration { clock, start: clock.read_both() }
    }

    pub fn finish(&self) -> Clock {
        std::thread::sleep(CALIBRATION.saturating_sub(self.start.0.elapsed()));
        let (time, ticks) = self.clock.read_both();
        let ps_per_tick =
            (time - self.start.0).as_secs_f64() * 1e12 / (ticks - self.start.1) as f64;
        Clock { ps_per_tick, ..self.clock }
    }
}

impl Clock {
    #[inline(always)]
    pub fn ticks(&self) -> u64 {
        if self.has_counter { counter::read() } else { self.epoch.elapsed().as_nanos() as u64 }
    }

    /// Once all that came before has finished. The CPU would read the counter ahead of a slow load.
    #[inline(always)]
    fn settled_ticks(&self) -> u64 {
        counter::settle();
        self.ticks()
    }

    #[inline]
    pub fn picoseconds(&self, ticks: u64) -> u64 {
        (ticks as f64 * self.ps_per_tick) as u64
    }

    /// The tightest of several tries, in case one is interrupted.
    fn read_both(&self) -> (Instant, u64) {
        let tries = (0..9).map(|_| (self.ticks(), Instant::now(), self.ticks()));
        let (before, time, after) =
            tries.min_by_key(|(before, _, after)| after.wrapping_sub(*before)).expect("nine tries");
        (time, before.midpoint(after))
    }

    pub fn info(&self) -> ClockInfo {
        let reads: [u64; 1001] = std::array::from_fn(|_| self.ticks());
        let mut steps: Vec<u64> = reads.windows(2).map(|w| w[1].saturating_sub(w[0])).collect();
        steps.sort_unstable();
        let usual = &steps[..990];
        let nanoseconds = |ticks: f64| (ticks * self.ps_per_tick / 100.0).round() / 10.0;
        ClockInfo {
            source: if self.has_counter { "tsc" } else { "monotonic" }.into(),
            tick_ns: nanoseconds(steps.iter().find(|step| **step > 1).map_or(1.0, |s| *s as f64)),
            read_ns: nanoseconds(usual.iter().sum::<u64>() as f64 / usual.len() as f64),
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod counter {
    use std::arch::x86_64::{__cpuid, _mm_lfence, _rdtsc};

    const POWER_LEAF: u32 = 0x8000_0007;

    pub fn is_invariant() -> bool {
        __cpuid(0x8000_0000).eax >= POWER_LEAF && __cpuid(POWER_LEAF).edx & (1 << 8) != 0
    }

    #[inline(always)]
    pub fn read() -> u64 {
        // SAFETY: every x86-64 CPU has this instruction, and it touches no memory.
        unsafe { _rdtsc() }
    }

    #[inline(always)]
    pub fn settle() {
        // SAFETY: as above.
        unsafe { _mm_lfence() }
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod counter {
    pub fn is_invariant() -> bool {
        false
    }

    pub fn read() -> u64 {
        unreachable!("the counter is read only where it is invariant")
    }

    pub fn settle() {}
}

/// Takes one sample per iteration, into memory that is ready before the loop starts.
pub struct Stopwatch {
    clock: Clock,
    last: u64,
    /// The phases of the current sample that have ended.
    split_off: u64,
    laps: Vec<u64>,
    phases: [u64; Phase::VARIANTS.len()],
}

impl Stopwatch {
    pub fn new(clock: Clock, capacity: usize) -> Stopwatch {
        // Filled once, so that no lap takes a page fault.
        Stopwatch {
            clock,
            last: 0,
            split_off: 0,
            laps: vec![1; capacity],
            phases: Default::default(),
        }
    }

    pub fn clear(&mut self) {
        self.laps.clear();
        self.phases = Default::default();
    }

    #[inline(always)]
    pub fn start(&mut self) {
        self.split_off = 0;
        self.last = self.clock.ticks();
    }

    /// Ends one sample and starts the next with the same reading.
    #[inline(always)]
    pub fn lap(&mut self) {
        let now = self.clock.ticks();
        self.laps.push(now.saturating_sub(self.last));
        self.last = now;
    }

    /// Ends a sample that has untimed work after it.
    #[inline(always)]
    pub fn stop(&mut self) {
        self.laps.push(self.clock.settled_ticks().saturating_sub(self.last));
    }

    /// Ends one phase of a sample.
    #[inline(always)]
    pub fn split(&mut self, phase: Phase) {
        let now = self.clock.settled_ticks();
        let ticks = now.saturating_sub(std::mem::replace(&mut self.last, now));
        self.phases[phase as usize] += ticks;
        self.split_off += ticks;
    }

    /// Ends the last phase, and with it the sample.
    #[inline(always)]
    pub fn stop_with(&mut self, phase: Phase) {
        self.split(phase);
        self.laps.push(self.split_off);
    }

    /// Over the whole batch.
    pub fn phase_picoseconds(&self, phase: Phase) -> u64 {
        self.clock.picoseconds(self.phases[phase as usize])
    }

    pub fn picoseconds(&self) -> impl Iterator<Item = u64> {
        self.laps.iter().map(|ticks| self.clock.picoseconds(*ticks))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn laps_lie_between_the_monotonic_times_inside_and_around_them() {
        let mut watch = Stopwatch::new(Calibration::start().finish(), 1);
        watch.clear();
        let around = Instant::now();
        watch.start();
        let inside = Instant::now();
        std::thread::sleep(Duration::from_millis(20));
        let inside = inside.elapsed().as_secs_f64();
        watch.lap();
        let around = around.elapsed().as_secs_f64();
        let lap = watch.picoseconds().sum::<u64>() as f64 / 1e12;
        assert!(inside * 0.999 < lap && lap < around * 1.001, "{inside} {lap} {around}");
    }
}
