//! All that has been measured for one point, and the figures that follow from it.

use crate::model::case::Case;
use crate::model::catalogue::Pattern;
use crate::model::result::{Figures, IntervalFrom, Times, reach};
use crate::stats::batch_means::BatchMeans;
use crate::stats::histogram::TimeHistogram;

#[derive(Default)]
pub struct Record {
    histogram: TimeHistogram,
    means: BatchMeans,
    /// Exact, where the histogram rounds.
    extremes_ps: Option<(u64, u64)>,
    pub batches: u64,
    pub rounds: u32,
    pub checked: u64,
}

impl Record {
    pub fn add_batch(&mut self, case: &Case, laps_ps: impl Iterator<Item = u64>) {
        let halving = u32::from(case.benchmark.pattern == Pattern::Pingpong);
        let (mut min, mut max) = self.extremes_ps.unwrap_or((u64::MAX, 0));
        let (mut total, mut count) = (0, 0);
        for sample in laps_ps.map(|lap| lap >> halving) {
            self.histogram.record(sample);
            (min, max) = (min.min(sample), max.max(sample));
            (total, count) = (total + sample, count + 1);
        }
        self.extremes_ps = Some((min, max));
        self.means.record(nanoseconds(total), count);
        self.batches += 1;
    }

    pub fn iterations(&self) -> u64 {
        self.histogram.samples()
    }

    pub fn is_within(&self, precision: f64) -> bool {
        let typical = self.means.typical();
        typical.and_then(|t| Some(reach(t.value, t.ci95?))).is_some_and(|reach| reach <= precision)
    }

    pub fn figures(&self, case: &Case, size: u64) -> Figures {
        let (Some(typical), Some(mean), Some((min, max))) =
            (self.means.typical(), self.means.mean(), self.extremes_ps)
        else {
            return Figures::default();
        };
        let (min, max) = (nanoseconds(min), nanoseconds(max));
        let percentile = |quantile| Some(self.histogram.percentile(quantile)?.clamp(min, max));
        let message_rate = |time_ns: f64| case.messages_per_sample() as f64 / time_ns * 1e9;
        let byte_rate = |time_ns: f64| message_rate(time_ns) * size as f64;
        let moves_bytes = size > 0;
        Figures {
            iterations: Some(self.iterations()),
            batches: Some(self.batches),
            rounds: Some(self.rounds),
            time_ns: Some(Times {
                typical: typical.value,
                ci95: typical.ci95,
                mean: mean.value,
                min,
                p50: percentile(0.5),
                p90: percentile(0.9),
                p99: percentile(0.99),
                p999: percentile(0.999),
                max,
            }),
            interval_from: typical.ci95.map(|_| IntervalFrom::Batches),
            converged: Some(self.is_within(case.precision)),
            bytes_per_s: moves_bytes.then(|| byte_rate(mean.value)),
            bytes_per_s_ci95: mean
                .ci95
                .filter(|_| moves_bytes)
                .map(|[fast, slow]| [byte_rate(slow), byte_rate(fast)]),
            messages_per_s: Some(message_rate(mean.value)),
            histogram: Some(self.histogram.encode().into()),
        }
    }
}

fn nanoseconds(picoseconds: u64) -> f64 {
    picoseconds as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::Backend;

    fn figures(benchmark: &str, laps_ns: &[u64], size: u64) -> Figures {
        let case = Case::new(benchmark.parse().unwrap(), Backend::Tcp);
        let mut record = Record::default();
        laps_ns.iter().for_each(|lap| record.add_batch(&case, [lap * 1000].into_iter()));
        record.figures(&case, size)
    }

    #[test]
    fn a_pingpong_reports_half_the_round_trip() {
        let figures = figures("pingpong", &[200; 6], 8);
        assert_eq!(figures.time_ns.unwrap().typical, 100.0);
        assert_eq!(figures.bytes_per_s, Some(8e7));
    }

    #[test]
    fn a_rate_is_total_bytes_over_total_time_in_both_directions() {
        assert_eq!(figures("bandwidth", &[1000, 3000], 1000).bytes_per_s, Some(32e9));
        assert_eq!(figures("bibandwidth", &[1000, 3000], 1000).bytes_per_s, Some(64e9));
    }

    #[test]
    fn what_is_unknown_is_absent() {
        let figures = figures("bandwidth", &[1000; 5], 0);
        assert_eq!((figures.bytes_per_s, figures.converged), (None, Some(false)));
        assert_eq!(figures.time_ns.map(|times| (times.ci95, times.p99)), Some((None, None)));
    }
}
