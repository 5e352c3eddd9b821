//! All that has been measured for one point, and the figures that follow from it.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::report::Report;
use crate::model::Member;
use crate::model::case::Case;
use crate::model::catalogue::{Form, Pattern, Peers};
use crate::model::gpu::ComputeOn;
use crate::model::links::{Reading, Sketch};
use crate::model::result::{Figures, IntervalFrom, Phase, RankMean, RankTimes, Times, reach};
use crate::stats::batch_means::BatchMeans;
use crate::stats::histogram::TimeHistogram;
use crate::stats::intervals::Estimate;

/// Thousands of points times thousands of ranks would swamp the result.
const RANK_MEANS_KEPT: usize = 64;

/// As a multiple of the pure time. Beyond it there is no figure for overlap.
const MOST_GPU_COMPUTE: f64 = 2.0;

#[derive(Default)]
pub struct Record {
    /// These three follow the slowest member of each iteration.
    histogram: TimeHistogram,
    means: BatchMeans,
    /// Exact, where the histogram rounds.
    extremes_ps: Option<(u64, u64)>,
    /// These two follow the mean over the members whose clocks count.
    member_means: BatchMeans,
    phases_ns: [f64; Phase::VARIANTS.len()],
    /// By member.
    times_last: Vec<u64>,
    lost: Option<u64>,
    /// The iterations of the batches that lost a datagram.
    spoiled: u64,
    pub batches: u64,
    pub rounds: u32,
    pub checked: u64,
}

impl Record {
    pub fn add_batch(&mut self, report: &Report) {
        let (mut min, mut max) = self.extremes_ps.unwrap_or((u64::MAX, 0));
        let mut total = 0;
        for &(sample, member) in &report.slowest {
            self.histogram.record(sample);
            (min, max, total) = (min.min(sample), max.max(sample), total + sample);
            if self.times_last.len() <= member as usize {
                self.times_last.resize(member as usize + 1, 0);
            }
            self.times_last[member as usize] += 1;
        }
        self.extremes_ps = Some((min, max));
        let (count, per_member) =
            (report.slowest.len() as u64, |sum| nanoseconds(sum) / report.clocks as f64);
        self.means.record(nanoseconds(total), count);
        self.member_means.record(per_member(report.total_ps), count);
        self.phases_ns
            .iter_mut()
            .zip(report.phases_ps)
            .for_each(|(sum, more)| *sum += per_member(more));
        self.lost = report.lost.map(|lost| lost + self.lost.unwrap_or(0));
        self.batches += 1;
    }

    pub fn add_spoiled_batch(&mut self, iterations: u32, lost: u64) {
        self.spoiled += u64::from(iterations);
        *self.lost.get_or_insert(0) += lost;
    }

    /// The timed iterations, whether or not their times count.
    pub fn attempts(&self) -> u64 {
        self.iterations() + self.spoiled
    }

    pub fn iterations(&self) -> u64 {
        self.histogram.samples()
    }

    pub fn is_within(&self, precision: f64) -> bool {
        let typical = self.means.typical();
        typical.and_then(|t| Some(reach(t.value, t.ci95?))).is_some_and(|reach| reach <= precision)
    }

    /// Whether the slowest sample alone lifts the mean, and so lowers the rate, by over a tenth.
    pub fn rests_on_a_stall(&self) -> bool {
        let (Some((_, slowest)), Some(typical)) = (self.extremes_ps, self.means.typical()) else {
            return false;
        };
        nanoseconds(slowest) - typical.value > 0.1 * typical.value * self.iterations() as f64
    }

    /// `totals` has the picoseconds of each member whose clock counts, if there are several.
    pub fn figures(&self, case: &Case, size: u64, totals: &[(Member, u64)]) -> Figures {
        let (Some(times), Some(slowest), Some(mean)) =
            (self.times(), self.means.mean(), self.member_means.mean())
        else {
            return Figures { lost: self.lost, ..Figures::default() };
        };
        let phases: BTreeMap<Phase, f64> = (Phase::VARIANTS.iter().zip(self.phases_ns))
            .filter(|(_, total)| *total > 0.0)
            .map(|(phase, total)| (*phase, total / self.iterations() as f64))
            .collect();
        let mut figures = Figures {
            iterations: Some(self.iterations()),
            batches: Some(self.batches),
            rounds: Some(self.rounds),
            interval_from: times.ci95.map(|_| IntervalFrom::Batches),
            time_ns: Some(times),
            converged: Some(self.is_within(case.precision)),
            lost: self.lost,
            rank_mean_ns: case.has_many_clocks().then_some(mean.value),
            by_rank: self.by_rank(case, size, totals).map(Into::into),
            overlap: phases.get(&Phase::Pure).and_then(|pure| {
                let compute = phases.get(&Phase::Compute).unwrap_or(&0.0);
                // No kernel is shorter than its launch, and a long one hides any collective.
                (case.computes_on() == ComputeOn::Host || *compute <= pure * MOST_GPU_COMPUTE)
                    .then(|| (1.0 - (mean.value - compute) / pure).clamp(0.0, 1.0))
            }),
            phases_ns: Some(phases).filter(|phases| !phases.is_empty()),
            histogram: Some(self.histogram.encode().into()),
            ..Figures::default()
        };
        let mut set_rate = |bytes: f64, time: Estimate| {
            let rate = |nanoseconds: f64| bytes / nanoseconds * 1e9;
            figures.bytes_per_s = (bytes > 0.0).then(|| rate(time.value));
            figures.bytes_per_s_ci95 =
                time.ci95.filter(|_| bytes > 0.0).map(|[fast, slow]| [rate(slow), rate(fast)]);
        };
        // The overall time of a non-blocking collective includes compute, so it gives no rate.
        let collective =
            case.benchmark.collective().filter(|_| case.benchmark.form != Form::NonBlocking);
        if let Some((bytes, bus_factor)) = collective.and_then(|c| c.bus_model(size, case.ranks)) {
            set_rate(bytes, slowest);
            figures.algbw = figures.bytes_per_s;
            figures.busbw = figures.algbw.map(|algbw| algbw * bus_factor);
        } else if let Some(sent) = case.messages_per_sample() {
            let messages = sent as f64;
            // The counter's own rank is done long before the others, which a mean would flatter.
            let time = if case.is_contended() { slowest } else { mean };
            set_rate(messages * case.payload(size) as f64, time);
            figures.messages_per_s = Some(messages / time.value * 1e9);
        }
        figures
    }

    /// The little that a map keeps of a pair.
    pub fn reading(&self, case: &Case, size: u64) -> Reading {
        let Figures { time_ns, bytes_per_s, .. } = self.figures(case, size, &[]);
        let histogram = Sketch::of(&Vec::from_iter(self.histogram.buckets()));
        let typical_ns = time_ns.map(|times| times.typical);
        Reading {
            typical_ns,
            bytes_per_s,
            checked: self.checked,
            lossy: self.lost > Some(0),
            histogram,
        }
    }

    fn times(&self) -> Option<Times> {
        let (typical, (min, max)) = (self.means.typical()?, self.extremes_ps?);
        let (min, max) = (nanoseconds(min), nanoseconds(max));
        let percentile = |quantile| Some(self.histogram.percentile(quantile)?.clamp(min, max));
        Some(Times {
            typical: typical.value,
            ci95: typical.ci95,
            mean: self.means.mean()?.value,
            min: Some(min),
            p50: percentile(0.5),
            p90: percentile(0.9),
            p99: percentile(0.99),
            p999: percentile(0.999),
            max: Some(max),
        })
    }

    fn by_rank(&self, case: &Case, size: u64, totals: &[(Member, u64)]) -> Option<RankTimes> {
        // In a fan, every sender waits for the same acknowledgement: their times say nothing of them.
        if matches!(case.benchmark.pattern, Pattern::TwoSided(_, Peers::FanIn | Peers::FanOut)) {
            return None;
        }
        let (threads, iterations) = (case.threads_per_rank(), self.iterations() as f64);
        let mean = |&(member, total): &(Member, u64)| {
            let mut mean = RankMean::new(member / threads, nanoseconds(total) / iterations);
            if let Pattern::TwoSided(..) = case.benchmark.pattern {
                let messages = case.messages_per_pair() as f64 / mean.mean_ns * 1e9;
                mean.peer = Some(case.role(member).targets[0] / threads);
                mean.messages_per_s = Some(messages);
                mean.bytes_per_s = (size > 0).then(|| messages * case.payload(size) as f64);
            }
            mean
        };
        let by_rank =
            self.times_last.chunks(threads as usize).map(|threads| threads.iter().sum::<u64>());
        let last = (0..).zip(by_rank).max_by_key(|(_, times)| *times);
        let mut means: Vec<RankMean> = totals.iter().map(mean).collect();
        if case.benchmark.collective().is_some() && means.len() > RANK_MEANS_KEPT {
            means.sort_by(|a, b| a.mean_ns.total_cmp(&b.mean_ns));
            means.drain(RANK_MEANS_KEPT / 2..means.len() - RANK_MEANS_KEPT / 2);
            means.sort_by_key(|mean| mean.rank);
        }
        RankTimes::new(means, last.map(|(rank, times)| (rank, times as f64 / iterations)))
    }
}

fn nanoseconds(picoseconds: u64) -> f64 {
    picoseconds as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Backend;

    /// One batch, from each member's samples in nanoseconds. `adjust` sees each member's report.
    fn figures_of(
        benchmark: &str,
        ranks: u32,
        size: u64,
        members: &[&[u64]],
        adjust: fn(&mut Report),
    ) -> Figures {
        let case = Case { ranks, ..Case::new(benchmark.parse().unwrap(), Backend::Mpi) };
        let (mut all, mut totals, mut record) = (Report::default(), Vec::new(), Record::default());
        for (member, samples) in (0..).zip(members) {
            let mut report = Report::timed(member, samples.iter().map(|sample| sample * 1000));
            adjust(&mut report);
            totals.push((member, report.total_ps));
            all.merge(report);
        }
        record.add_batch(&all);
        record.figures(&case, size, &totals)
    }

    #[test]
    fn a_rate_is_total_bytes_over_total_time_in_both_directions() {
        let rate = |benchmark| figures_of(benchmark, 2, 1000, &[&[1000, 3000]], |_| {}).bytes_per_s;
        assert_eq!((rate("bandwidth"), rate("bibandwidth")), (Some(32e9), Some(64e9)));
    }

    #[test]
    fn a_batch_with_a_loss_counts_as_tried_and_has_no_time() {
        let (case, mut record) =
            (Case::new("bandwidth".parse().unwrap(), Backend::Tcp), Record::default());
        record.add_spoiled_batch(5, 3);
        let figures = record.figures(&case, 8, &[]);
        assert_eq!((record.attempts(), figures.lost, figures.time_ns), (5, Some(3), None));
    }

    #[test]
    fn what_is_unknown_is_absent() {
        let figures = figures_of("bandwidth", 2, 0, &[&[1000; 5]], |_| {});
        assert_eq!((figures.bytes_per_s, figures.converged), (None, Some(false)));
        assert_eq!(figures.time_ns.map(|times| (times.ci95, times.p99)), Some((None, None)));
    }

    #[test]
    fn a_collective_takes_the_slowest_rank_of_each_iteration() {
        let figures = figures_of(
            "allreduce",
            3,
            600,
            &[&[10, 10, 100], &[40, 40, 10], &[10, 10, 40]],
            |_| {},
        );
        assert_eq!((figures.time_ns.unwrap().mean, figures.rank_mean_ns), (60.0, Some(30.0)));
        let by_rank = figures.by_rank.unwrap();
        assert_eq!(
            (by_rank.fastest.rank, by_rank.slowest.rank, by_rank.most_often_last),
            (2, 0, 1)
        );
        assert_eq!((figures.algbw, figures.busbw), (Some(1e10), Some(1e10 * (4.0 / 3.0))));
    }

    #[test]
    fn pairs_add_up_over_the_senders_mean_time_as_in_osu() {
        let figures = figures_of("message-rate", 4, 1, &[&[640], &[1920]], |_| {});
        assert_eq!(figures.messages_per_s, Some(1e8));
        let first = figures.by_rank.unwrap().means[0];
        assert_eq!((first.peer, first.messages_per_s), (Some(2), Some(1e8)));
    }

    #[test]
    fn a_contended_counter_goes_at_the_pace_of_its_slowest_rank() {
        let (mut record, mut report) = (Record::default(), Report::timed(0, [20_000].into_iter()));
        report.merge(Report::timed(1, [2_000_000].into_iter()));
        record.add_batch(&report);
        let plain = Case::new("fetch-atomic".parse().unwrap(), Backend::Mpi);
        let figures = record.figures(&Case { contended: Some(true), ..plain }, 8, &[]);
        assert_eq!(figures.messages_per_s, Some(1e6));
    }

    #[test]
    fn overlap_follows_osus_formula() {
        let figures = figures_of("iallreduce", 2, 4, &[&[125], &[125]], |report| {
            report.phases_ps[Phase::Pure as usize] = 100_000;
            report.phases_ps[Phase::Compute as usize] = 100_000;
        });
        assert_eq!((figures.overlap, figures.algbw), (Some(0.75), None));
    }
}
