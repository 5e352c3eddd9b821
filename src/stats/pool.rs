//! Several measurements of one point as one: the launches of a run, or the sweeps of a soak.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::histogram::TimeHistogram;
use super::intervals::{hull, median_of_few, student};
use crate::model::result::{Figures, IntervalFrom, RankMean, RankTimes, Times};

const MOST_KEPT: usize = 512;

/// Its memory does not grow with the number of measurements.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    /// Right in all but the typical time and the intervals.
    totals: Figures,
    /// The iterations behind `totals`. A measurement that does not tell its own counts as one.
    weight: f64,
    typicals: Thinned,
    rates: Thinned,
}

/// Every value, and past `MOST_KEPT` every second, fourth, ... Means of neighbours would let a few
/// slow ones move the median.
#[derive(Clone, Debug, Default)]
struct Thinned {
    kept: Vec<f64>,
    seen: u64,
    halvings: u32,
}

impl Thinned {
    fn record(&mut self, value: f64) {
        if self.kept.len() == MOST_KEPT {
            self.kept = self.kept.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
        self.kept.extend(self.seen.is_multiple_of(1 << self.halvings).then_some(value));
        self.seen += 1;
    }
}

impl Pool {
    pub fn is_empty(&self) -> bool {
        self.typicals.seen == 0
    }

    pub fn add(&mut self, more: &Figures) {
        let lost = sum(self.totals.lost, more.lost);
        if let Some(times) = &more.time_ns {
            let weight = more.iterations.unwrap_or(1).max(1) as f64;
            self.totals = match self.is_empty() {
                true => more.clone(),
                false => join(&self.totals, more, Share(weight / (self.weight + weight))),
            };
            self.weight += weight;
            self.typicals.record(times.typical);
            more.bytes_per_s.into_iter().for_each(|rate| self.rates.record(rate));
        }
        self.totals.lost = lost;
    }

    /// `from` says what the measurements are. A single one keeps its own intervals.
    pub fn figures(&self, from: IntervalFrom, precision: f64) -> Figures {
        let mut figures = self.totals.clone();
        let typical = median_of_few(self.typicals.kept.clone()).filter(|_| self.typicals.seen > 1);
        if let (Some(typical), Some(times)) = (typical, &mut figures.time_ns) {
            (times.typical, times.ci95) = (typical.value, typical.ci95);
            figures.interval_from = Some(from);
            figures.converged = Some(times.relative_ci().is_some_and(|reach| reach <= precision));
            figures.bytes_per_s_ci95 = student(&self.rates.kept)
                .and_then(|ends| hull(ends.into_iter().chain(figures.bytes_per_s)));
        }
        figures
    }
}

/// The later measurement's share of the iterations.
#[derive(Clone, Copy)]
struct Share(f64);

impl Share {
    fn mean(self, earlier: f64, later: f64) -> f64 {
        earlier + (later - earlier) * self.0
    }

    fn mean_of(self, earlier: Option<f64>, later: Option<f64>) -> Option<f64> {
        Some(self.mean(earlier?, later?))
    }

    /// Totals over total time: the mean of two rates would overstate it.
    fn rate(self, earlier: Option<f64>, later: Option<f64>) -> Option<f64> {
        Some(self.mean(earlier?.recip(), later?.recip()).recip())
    }
}

fn sum(earlier: Option<u64>, later: Option<u64>) -> Option<u64> {
    earlier.into_iter().chain(later).reduce(u64::saturating_add)
}

fn join(a: &Figures, b: &Figures, share: Share) -> Figures {
    let decoded = |figures: &Figures| TimeHistogram::decode(figures.histogram.as_ref()?).ok();
    let histogram = decoded(a).zip(decoded(b)).map(|(mut all, more)| {
        all.add(&more);
        all
    });
    let phases = a.phases_ns.as_ref().zip(b.phases_ns.as_ref()).map(|(a, b)| {
        let of = |times: &BTreeMap<_, f64>, phase| times.get(&phase).copied().unwrap_or(0.0);
        let phases = a.keys().chain(b.keys());
        phases.map(|phase| (*phase, share.mean(of(a, *phase), of(b, *phase)))).collect()
    });
    Figures {
        iterations: sum(a.iterations, b.iterations),
        batches: sum(a.batches, b.batches),
        rounds: a.rounds.zip(b.rounds).map(|(a, b)| a.saturating_add(b)),
        time_ns: (a.time_ns.as_ref().zip(b.time_ns.as_ref()))
            .map(|(a, b)| join_times(a, b, share, histogram.as_ref())),
        bytes_per_s: share.rate(a.bytes_per_s, b.bytes_per_s),
        messages_per_s: share.rate(a.messages_per_s, b.messages_per_s),
        algbw: share.rate(a.algbw, b.algbw),
        busbw: share.rate(a.busbw, b.busbw),
        rank_mean_ns: share.mean_of(a.rank_mean_ns, b.rank_mean_ns),
        by_rank: (a.by_rank.as_ref().zip(b.by_rank.as_ref()))
            .and_then(|(a, b)| join_ranks(a, b, share).map(Arc::new)),
        rank_range_ns: (a.rank_range_ns.zip(b.rank_range_ns))
            .map(|(a, b)| [0, 1].map(|end| share.mean(a[end], b[end]))),
        overlap: share.mean_of(a.overlap, b.overlap),
        phases_ns: phases,
        histogram: histogram.map(|histogram| histogram.encode().into()),
        ..b.clone()
    }
}

fn join_times(a: &Times, b: &Times, share: Share, histogram: Option<&TimeHistogram>) -> Times {
    let min = a.min.zip(b.min).map(|(a, b)| a.min(b));
    let max = a.max.zip(b.max).map(|(a, b)| a.max(b));
    let percentile = |quantile| Some(histogram?.percentile(quantile)?.max(min?).min(max?));
    Times {
        mean: share.mean(a.mean, b.mean),
        min,
        p50: percentile(0.5),
        p90: percentile(0.9),
        p99: percentile(0.99),
        p999: percentile(0.999),
        max,
        ..b.clone()
    }
}

/// A large collective keeps only its extreme ranks, which differ from launch to launch. Those that
/// both measurements have are the ones that are fast or slow throughout.
fn join_ranks(a: &RankTimes, b: &RankTimes, share: Share) -> Option<RankTimes> {
    let joined = |(a, b): (&RankMean, &RankMean)| RankMean {
        mean_ns: share.mean(a.mean_ns, b.mean_ns),
        bytes_per_s: share.rate(a.bytes_per_s, b.bytes_per_s),
        messages_per_s: share.rate(a.messages_per_s, b.messages_per_s),
        ..*a
    };
    let pairs = itertools::merge_join_by(&a.means, &b.means, |a, b| a.rank.cmp(&b.rank));
    let means = pairs.filter_map(itertools::EitherOrBoth::both).map(joined).collect();
    // Only the most frequent rank of each is known, so a share can only be too low.
    let (of_a, of_b) = (a.last_share * (1.0 - share.0), b.last_share * share.0);
    let last = match a.most_often_last == b.most_often_last {
        true => (a.most_often_last, of_a + of_b),
        false if of_a >= of_b => (a.most_often_last, of_a),
        false => (b.most_often_last, of_b),
    };
    RankTimes::new(means, Some(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `iterations` of 1000 B that each take `nanoseconds`.
    fn launch(nanoseconds: u64, iterations: u64) -> Figures {
        let (mut histogram, time) = (TimeHistogram::default(), nanoseconds as f64);
        (0..iterations).for_each(|_| histogram.record(nanoseconds * 1000));
        let (min, max, ci95) = (Some(time), Some(time), Some([time; 2]));
        Figures {
            iterations: Some(iterations),
            time_ns: Some(Times { typical: time, mean: time, min, max, ci95, ..Times::default() }),
            interval_from: Some(IntervalFrom::Batches),
            bytes_per_s: Some(1e12 / time),
            histogram: Some(histogram.encode().into()),
            ..Figures::default()
        }
    }

    fn pooled(launches: &[Figures]) -> Figures {
        let mut pool = Pool::default();
        launches.iter().for_each(|launch| pool.add(launch));
        pool.figures(IntervalFrom::Launches, 0.02)
    }

    #[test]
    fn one_launch_stays_as_it_is() {
        assert_eq!(pooled(&[launch(100, 10)]), launch(100, 10));
    }

    #[test]
    fn a_slow_launch_is_in_the_interval_the_tail_and_the_rate_but_not_the_typical_time() {
        let mut launches = vec![launch(100, 100); 5];
        launches.insert(2, launch(50_100, 20));
        let figures = pooled(&launches);
        let times = figures.time_ns.unwrap();
        assert_eq!((times.typical, times.ci95), (100.0, Some([100.0, 50_100.0])));
        assert_eq!(
            (figures.interval_from, figures.converged),
            (Some(IntervalFrom::Launches), Some(false))
        );
        assert_eq!((figures.iterations, times.max), (Some(520), Some(50_100.0)));
        assert!(times.p90.unwrap() < 101.0 && times.p99.unwrap() > 50_000.0);
        let mean = (500.0 * 100.0 + 20.0 * 50_100.0) / 520.0;
        assert!((times.mean / mean - 1.0).abs() < 1e-12);
        assert!((figures.bytes_per_s.unwrap() * mean / 1e12 - 1.0).abs() < 1e-12);
        assert_eq!(TimeHistogram::decode(&figures.histogram.unwrap()).unwrap().samples(), 520);
    }

    #[test]
    fn a_few_slow_sweeps_do_not_move_the_typical_time_of_a_long_soak() {
        let mut pool = Pool::default();
        for sweep in 0..50_000 {
            let typical = if sweep % 21 == 0 { 1000.0 } else { 100.0 };
            pool.add(&Figures {
                time_ns: Some(Times { typical, ..Times::default() }),
                ..Figures::default()
            });
        }
        assert_eq!(pool.figures(IntervalFrom::Batches, 0.02).time_ns.unwrap().typical, 100.0);
        assert!(pool.typicals.kept.len() <= MOST_KEPT);
    }

    #[test]
    fn losses_add_up_even_where_nothing_was_timed() {
        let lossy = Figures { lost: Some(3), ..Figures::default() };
        let figures = pooled(&[lossy.clone(), Figures { lost: Some(1), ..launch(100, 5) }, lossy]);
        assert_eq!((figures.lost, figures.iterations), (Some(7), Some(5)));
    }
}
