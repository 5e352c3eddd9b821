//! The leader's decisions: which point to visit, how long each batch is, and when to stop.
//!
//! The sizes are swept in rounds, and each visit to a point weighs the same, so that a passing
//! disturbance cannot pose as an effect of size.

use std::time::Duration;

use anyhow::Result;

use super::record::Record;
use crate::model::case::{Case, Validate};
use crate::model::catalogue::Pattern;
use crate::model::collective::{Collective, Root};
use crate::model::units::MIB;
use crate::stats::batch_means::MIN_BATCHES;
use crate::worker::verify::payload::mix;
use crate::worker::workload::Batch;

pub const MAX_BATCH: u32 = 1 << 15;
const MIN_ROUNDS: u32 = 3;
const BATCHES_PER_VISIT: u32 = 4;
/// Long enough to dwarf the clock's tick and the gap between batches.
const SHORTEST_BATCH: Duration = Duration::from_micros(250);
const LONGEST_BATCH: Duration = Duration::from_millis(20);
/// Connections, buffer pools and the CPU's frequency settle during the job's first warm-up.
const JOB_WARMUP: Duration = Duration::from_millis(5);
const POINT_WARMUP: Duration = Duration::from_micros(400);
const VISIT_WARMUP: Duration = Duration::from_micros(250);
/// After other sizes have run, a large buffer takes many passes to settle in the caches. A
/// warm-up sends this many messages, or a window if that is more.
const WARMUP_MESSAGES: u64 = 40;
/// But no more bytes than this: such buffers do not fit the caches anyway.
const WARMUP_BYTES: u64 = 128 * MIB;
/// A point may overrun its `time` up to this to get the batches that an interval needs.
const PATIENCE: Duration = Duration::from_secs(2);
/// Or, in a hurry, up to this many times.
const HURRIED_PATIENCE: u32 = 4;
/// A point whose mean rests on a stall may take this many times its `time`, to put that in proportion.
const STALLED_PATIENCE: u32 = 5;
/// Sampled checks take about one part in this many of a point's time.
const CHECK_SHARE: u32 = 10;
/// Enough for every outcome of every op.
const ATOMICS_PER_CHECK: u64 = 12;
const RANKS_PER_CHECK: u32 = 16;
/// A long list of sizes is swept this many at a time, which bounds the histograms in memory.
const POINTS_PER_SWEEP: usize = 64;
const UPDATE_EVERY: Duration = Duration::from_millis(250);

pub struct Outcome {
    pub loop_time: Duration,
    /// With filling, checking and the group's messages.
    pub wall_time: Duration,
    pub faulty: bool,
}

pub trait Runner {
    /// Runs the batch on all members and adds what it measured and checked to `record`.
    fn run(&mut self, batch: &Batch, record: &mut Record) -> Result<Outcome>;

    fn publish(&mut self, point: usize, record: &Record, last: bool) -> Result<()>;

    /// Others wait for it, and a figure matters more than its interval.
    fn is_in_a_hurry(&self) -> bool {
        false
    }
}

/// `points` has each one's place in the job, and its size.
pub fn measure(
    case: &Case,
    points: &[(usize, u64)],
    oversubscribed: bool,
    runner: &mut impl Runner,
) -> Result<()> {
    let time = Duration::from_nanos(case.time_limit_ns);
    let patience =
        if runner.is_in_a_hurry() { time * HURRIED_PATIENCE } else { time.max(PATIENCE) };
    let mut schedule = Schedule {
        case,
        runner,
        oversubscribed,
        time,
        // With shared cores every step is slow, and no interval would make the figure good.
        patience: if oversubscribed { time } else { patience },
        batch_time: (time / 200).clamp(SHORTEST_BATCH, LONGEST_BATCH),
        elapsed: Duration::ZERO,
    };
    for sweep in points.chunks(POINTS_PER_SWEEP) {
        let mut open = Vec::from_iter(sweep.iter().map(|&(index, size)| Progress {
            index,
            size,
            ..Progress::default()
        }));
        while !open.is_empty() {
            if case.shuffle == Some(true) {
                open.sort_by_key(|it| mix(u64::from(it.record.rounds) << 32 | it.index as u64));
            }
            open.iter_mut().try_for_each(|point| schedule.visit(point))?;
            open.retain(|point| !point.finished);
        }
    }
    Ok(())
}

#[derive(Default)]
struct Progress {
    index: usize,
    size: u64,
    record: Record,
    /// Seconds per iteration at the full window, as last seen.
    pace: Option<f64>,
    spent: Duration,
    spent_checking: Duration,
    next_message: u64,
    published_at: Option<Duration>,
    faulty: bool,
    finished: bool,
}

impl Progress {
    fn iterations_in(&self, time: Duration) -> u64 {
        self.pace.map_or(1, |pace| ((time.as_secs_f64() / pace) as u64).max(1))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    WarmUp,
    Time,
    Check,
}

struct Schedule<'a, R> {
    case: &'a Case,
    runner: &'a mut R,
    oversubscribed: bool,
    time: Duration,
    patience: Duration,
    batch_time: Duration,
    elapsed: Duration,
}

impl<R: Runner> Schedule<'_, R> {
    fn visit(&mut self, point: &mut Progress) -> Result<()> {
        self.warm_up(point)?;
        match self.case.fixed_iterations {
            Some(total) => self.time_share_of(total, point)?,
            None => self.time_one_visit(point)?,
        }
        let samples = self.case.validate == Validate::Sample && self.case.is_checked_at(point.size);
        while samples && !point.faulty && point.spent_checking * CHECK_SHARE <= point.spent {
            self.check_a_sample(point)?;
        }
        point.record.rounds += 1;
        point.finished = point.faulty || self.has_enough(point);
        if point.finished || point.published_at.is_none_or(|at| self.elapsed - at >= UPDATE_EVERY) {
            point.published_at = Some(self.elapsed);
            self.runner.publish(point.index, &point.record, point.finished)?;
        }
        Ok(())
    }

    fn check_a_sample(&mut self, point: &mut Progress) -> Result<()> {
        let window = self.case.ring(point.size).window;
        // The first check goes on until it has seen every outcome, root or late rank.
        let least = match self.case.benchmark.pattern {
            Pattern::Atomic(_) => ATOMICS_PER_CHECK,
            Pattern::Collective(Collective::Barrier) => self.case.ranks.min(RANKS_PER_CHECK).into(),
            _ if self.case.root == Some(Root::Rotate) => {
                self.case.ranks.min(RANKS_PER_CHECK).into()
            }
            _ => 1,
        };
        let goal = least.max(point.next_message + 1);
        while point.next_message < goal && !point.faulty {
            let wanted = point
                .iterations_in(self.batch_time)
                .max((goal - point.next_message).div_ceil(window.into()));
            self.batch(point, Purpose::Check, wanted, window)?;
        }
        Ok(())
    }

    fn has_enough(&self, point: &Progress) -> bool {
        let record = &point.record;
        if let Some(total) = self.case.fixed_iterations {
            return record.attempts() >= total;
        }
        let has_interval = record.rounds >= MIN_ROUNDS && record.batches >= MIN_BATCHES as u64;
        let may_dilute = !self.runner.is_in_a_hurry() && point.spent < self.time * STALLED_PATIENCE;
        let is_settled = point.spent >= self.time || record.is_within(self.case.precision);
        point.spent >= self.patience
            || has_interval && is_settled && !(may_dilute && record.rests_on_a_stall())
    }

    fn warm_up(&mut self, point: &mut Progress) -> Result<()> {
        let first_visit = point.record.rounds == 0;
        if let Some(count) = self.case.warmup {
            let mut left = if first_visit { count } else { 0 };
            while left > 0 && !point.faulty {
                let iterations = left.min(point.iterations_in(self.batch_time));
                left -= self.batch(point, Purpose::WarmUp, iterations, self.case.depth())?.0;
            }
            return Ok(());
        }
        let window = self.case.window_within(point.size, WARMUP_BYTES);
        let most = if self.oversubscribed { 1 } else { WARMUP_MESSAGES };
        let mut messages = (WARMUP_BYTES / self.case.bytes_per_message(point.size)).clamp(1, most);
        let mut left = match first_visit {
            true if self.elapsed.is_zero() => JOB_WARMUP,
            true => POINT_WARMUP,
            false => VISIT_WARMUP,
        };
        // Batches aim at the time that is left, so one that falls a little short is enough.
        let enough = left / 2;
        // On a slow link, that many messages would leave no time to measure.
        let deadline = point.spent + self.patience / 20;
        while (left > enough || messages > 0) && !point.faulty {
            let wanted = point.iterations_in(left).max(messages.div_ceil(window.into()));
            // The first batch is the only guide to how long the others may take.
            let wanted = wanted.min(point.iterations_in(self.patience / 20));
            let (iterations, time) = self.batch(point, Purpose::WarmUp, wanted, window)?;
            left = left.saturating_sub(time);
            messages = messages.saturating_sub(iterations * u64::from(window));
            if point.spent >= deadline {
                break;
            }
        }
        Ok(())
    }

    fn time_one_visit(&mut self, point: &mut Progress) -> Result<()> {
        let visit_time = self.batch_time * BATCHES_PER_VISIT;
        let least = MIN_BATCHES as u64 / u64::from(MIN_ROUNDS);
        for _ in 0..point.iterations_in(visit_time).clamp(least, BATCHES_PER_VISIT.into()) {
            if point.faulty || (point.record.batches > 0 && point.spent >= self.patience) {
                break;
            }
            let iterations = point.iterations_in(self.batch_time);
            self.batch(point, Purpose::Time, iterations, self.case.depth())?;
        }
        Ok(())
    }

    /// Times this round's share of a fixed count, in enough batches for an interval.
    fn time_share_of(&mut self, total: u64, point: &mut Progress) -> Result<()> {
        let goal =
            total.min(total.div_ceil(MIN_ROUNDS.into()) * u64::from(point.record.rounds + 1));
        let longest = (total / u64::from(MIN_ROUNDS * BATCHES_PER_VISIT)).max(1);
        while point.record.attempts() < goal && !point.faulty {
            let left = goal - point.record.attempts();
            let batches = left.div_ceil(longest.min(point.iterations_in(self.batch_time)));
            self.batch(point, Purpose::Time, left.div_ceil(batches), self.case.depth())?;
        }
        Ok(())
    }

    /// Runs up to `wanted` iterations. Gives how many it ran, and the wall time.
    fn batch(
        &mut self,
        point: &mut Progress,
        purpose: Purpose,
        wanted: u64,
        window: u32,
    ) -> Result<(u64, Duration)> {
        let checked = self.case.is_checked_at(point.size)
            && (purpose == Purpose::Check || self.case.validate == Validate::All);
        let most = if checked { self.case.ring(point.size).iterations } else { MAX_BATCH };
        let iterations = wanted.min(most.into());
        let full_windows = iterations as f64 * f64::from(window) / f64::from(self.case.depth());
        let batch = Batch {
            point: point.index,
            size: point.size,
            iterations: iterations as u32,
            window,
            timed: purpose == Purpose::Time,
            checked_from: checked.then_some(point.next_message),
            expected: Duration::from_secs_f64(point.pace.unwrap_or(0.0) * full_windows),
        };
        let outcome = self.runner.run(&batch, &mut point.record)?;

        point.faulty |= outcome.faulty;
        point.spent += outcome.wall_time;
        self.elapsed += outcome.wall_time;
        if checked {
            point.next_message += iterations * u64::from(window);
        }
        if purpose == Purpose::Check {
            point.spent_checking += outcome.wall_time;
        } else {
            // One interrupted batch must not make the next one tiny.
            let pace = outcome.loop_time.as_secs_f64().max(1e-9) / full_windows;
            point.pace = Some(point.pace.map_or(pace, |before| pace.min(2.0 * before)));
        }
        Ok((iterations, outcome.wall_time))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Backend;
    use crate::model::result::Figures;
    use crate::worker::driver::report::Report;

    /// A fabric whose lap time in nanoseconds follows from the batch's number.
    struct Simulated<F> {
        case: Case,
        lap_ns: F,
        batches: Vec<Batch>,
        finals: Vec<Figures>,
        /// Added to the first timed lap.
        stall_ns: u64,
    }

    impl<F: Fn(usize) -> u64> Runner for Simulated<F> {
        fn run(&mut self, batch: &Batch, record: &mut Record) -> Result<Outcome> {
            let lap = (self.lap_ns)(self.batches.len());
            self.batches.push(*batch);
            if batch.timed {
                record.add_batch(&Report::timed(
                    0,
                    (0..batch.iterations)
                        .map(|_| (lap + std::mem::take(&mut self.stall_ns)) * 1000),
                ));
            }
            let time = Duration::from_nanos(lap) * batch.iterations;
            Ok(Outcome { loop_time: time, wall_time: time, faulty: false })
        }

        fn publish(&mut self, _: usize, record: &Record, last: bool) -> Result<()> {
            self.finals.extend(last.then(|| record.figures(&self.case, 8, &[])));
            Ok(())
        }
    }

    fn pingpong() -> Case {
        Case::new("pingpong".parse().unwrap(), Backend::Tcp)
    }

    fn simulate<F: Fn(usize) -> u64>(case: Case, sizes: usize, lap_ns: F) -> Simulated<F> {
        let points = Vec::from_iter((0..sizes).map(|index| (index, 8)));
        let mut fabric =
            Simulated { case: case.clone(), lap_ns, batches: vec![], finals: vec![], stall_ns: 0 };
        measure(&case, &points, false, &mut fabric).unwrap();
        fabric
    }

    #[test]
    fn a_steady_point_stops_early_and_a_noisy_one_when_its_time_is_spent() {
        let steady = &simulate(pingpong(), 1, |_| 200).finals[0];
        assert_eq!((steady.rounds, steady.converged), (Some(MIN_ROUNDS), Some(true)));
        let noisy = &simulate(pingpong(), 1, |batch| 200 + batch as u64 * 37 % 200).finals[0];
        assert!(noisy.rounds > steady.rounds && noisy.converged == Some(false));
    }

    #[test]
    fn one_stall_does_not_decide_the_mean() {
        let mut fabric = Simulated {
            case: pingpong(),
            lap_ns: |_| 200,
            batches: vec![],
            finals: vec![],
            stall_ns: 4_000_000,
        };
        measure(&pingpong(), &[(0, 8)], false, &mut fabric).unwrap();
        let times = fabric.finals[0].time_ns.clone().unwrap();
        assert!(times.max > Some(4e6) && times.mean <= 1.1 * times.typical, "{times:?}");
    }

    #[test]
    fn a_passing_disturbance_leaves_every_size_alone() {
        let fabric =
            simulate(pingpong(), 5, |batch| if (12..27).contains(&batch) { 600 } else { 200 });
        let typical = fabric.finals.iter().map(|figures| figures.time_ns.as_ref().unwrap().typical);
        assert_eq!(typical.collect::<Vec<_>>(), [200.0; 5]);
    }

    #[test]
    fn a_shuffle_gives_each_round_its_own_order() {
        let rounds = |shuffle| {
            let batches = simulate(Case { shuffle, ..pingpong() }, 12, |_| 200).batches;
            let mut visits = Vec::from_iter(batches.iter().map(|batch| batch.point));
            visits.dedup();
            [visits[..12].to_vec(), visits[visits.len() - 12..].to_vec()]
        };
        let ([first, last], [rising, _]) = (rounds(Some(true)), rounds(None));
        assert!(rising.is_sorted() && !first.is_sorted() && first != last);
        assert!(rising.iter().all(|point| first.contains(point) && last.contains(point)));
    }

    #[test]
    fn a_slow_point_overruns_its_time_for_an_interval_but_not_without_end() {
        assert_eq!(simulate(pingpong(), 1, |_| 30_000_000).finals[0].batches, Some(6));
        assert_eq!(simulate(pingpong(), 1, |_| 3_000_000_000).finals[0].batches, Some(1));
    }

    #[test]
    fn a_tenth_of_a_long_fixed_count_is_checked() {
        let fabric = simulate(Case { fixed_iterations: Some(900_000), ..pingpong() }, 1, |_| 200);
        let checked = fabric.batches.iter().filter(|batch| batch.checked_from.is_some());
        let checked: u32 = checked.map(|batch| batch.iterations).sum();
        assert!((100_000..110_000).contains(&checked), "{checked}");
    }

    #[test]
    fn fixed_counts_are_exact_and_all_of_them_are_checked_in_sequence() {
        for (iterations, warmup) in [(1, 0), (2, 5), (7, 1), (100_003, 5000)] {
            let (fixed_iterations, validate) = (Some(iterations), Validate::All);
            let case = Case { fixed_iterations, warmup: Some(warmup), validate, ..pingpong() };
            let fabric = simulate(case, 1, |_| 200);
            assert_eq!(fabric.finals[0].iterations, Some(iterations));
            let total = fabric.batches.iter().fold(0, |next, batch| {
                assert_eq!(batch.checked_from, Some(next));
                next + u64::from(batch.iterations)
            });
            assert_eq!(total, iterations + warmup);
        }
    }
}
