//! Whether a time has changed, from each side's launches.

use itertools::{Itertools, iproduct};

use super::intervals::{hull, quantile, ratio_interval, sorted};
use crate::model::comparison::{Change, Verdict};
use crate::model::units::KIB;

/// Of a side's launches, the latest. Each is set against each of the other side.
const MOST_MATCHED: usize = 48;
const MATCHED_ONE_IN: usize = 8;
/// Launches whose neighbours differ by more than this met the machine in different states.
const CLOSE_MATCH: f64 = 0.06;
/// Below this ratio of times, a neighbour has got faster.
const FASTER: f64 = 0.9;
/// How much the lower quartile of launches may move when nothing has changed.
const QUARTILE_SWING: f64 = 1.2;

/// The factor that no two launches of one setup are taken to differ by. Where ranks land moves
/// the time of a small message far more than that of a large one.
pub fn gross_factor(size: u64) -> f64 {
    if size < 64 * KIB { 4.0 } else { 2.0 }
}

/// `base` and `new` have one figure for each launch. Without an interval, only a change beyond
/// the factor `gross` gets a verdict.
pub fn judge(base: Vec<f64>, new: Vec<f64>, margin: f64, gross: f64) -> Option<Change> {
    let (base, new) = (sorted(base), sorted(new));
    let (least, most) = (new.first()? / base.last()?, new.last()? / base.first()?);
    let (base_ns, new_ns) = (quantile(&base, 0.5), quantile(&new, 0.5));
    let ratio = new_ns / base_ns;
    let interval =
        ratio_interval(&base, &new).and_then(|ends| hull(ends.into_iter().chain([ratio])));
    Some(Change {
        verdict: verdict(interval, [least, most], margin, gross),
        base_ns: Some(base_ns),
        new_ns: Some(new_ns),
        change: Some(ratio - 1.0),
        ci95: interval.map(|ends| ends.map(|end| end - 1.0)),
        launches: [base.len(), new.len()],
    })
}

/// From the interval of a ratio of times, or without one, from the least and the most it came to.
pub fn verdict(
    interval: Option<[f64; 2]>,
    [least, most]: [f64; 2],
    margin: f64,
    gross: f64,
) -> Verdict {
    match interval {
        Some([low, _]) if low > 1.0 + margin => Verdict::Slower,
        Some([_, high]) if high < 1.0 - margin => Verdict::Faster,
        Some([low, high]) if low >= 1.0 - margin && high <= 1.0 + margin => Verdict::Same,
        None if least >= gross && least > 1.0 + margin => Verdict::Slower,
        None if most <= gross.recip() && most < 1.0 - margin => Verdict::Faster,
        _ => Verdict::Unsure,
    }
}

/// How much slower `new` is than `base` when neither is disturbed, as a fraction.
///
/// It sets the fast ends of the two sides against each other, for want of anything that tells the
/// machine's state. That survives any number of slow launches, and one freak fast one.
pub fn undisturbed_change(base: Vec<f64>, new: Vec<f64>) -> Option<f64> {
    let (base, new) = (sorted(base), sorted(new));
    let second_fastest = |times: &[f64]| times.get(usize::from(times.len() > 3)).copied();
    // Among very many launches, even the second fastest is a freak.
    let base = second_fastest(&base)?.max(quantile(&base, 0.1));
    Some(second_fastest(&new)? / base - 1.0)
}

/// How much slower a point is, as fractions.
#[derive(Clone, Copy)]
pub struct Loss {
    pub likely: f64,
    pub least: f64,
}

/// Each row is a launch: the time in question, then those of its neighbours.
///
/// A shared machine moves between states, slow ones and rare fast ones, and they move neighbouring
/// sizes together. So this sets those launches against each other whose neighbours agree best. A
/// loss at all of these sizes could pass for a slow state, so one that each shows by itself counts too.
pub fn like_for_like_loss(base: &[Vec<f64>], new: &[Vec<f64>]) -> Option<Loss> {
    let sizes = base.first().and(new.first())?.len();
    let [base, new] = [base, new].map(|rows| &rows[rows.len().saturating_sub(MOST_MATCHED)..]);
    let pairs = iproduct!(base, new).map(|(before, after)| {
        let apart = before.iter().zip(after).skip(1).map(|(a, b)| (b / a).ln().powi(2));
        ((apart.sum::<f64>() / (sizes - 1) as f64).sqrt(), after[0] / before[0])
    });
    let best = pairs.k_smallest_by((base.len() * new.len()).div_ceil(MATCHED_ONE_IN), |a, b| {
        a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
    });
    let (apart, ratios): (Vec<f64>, Vec<f64>) = best.unzip();

    let of_size = |size: usize| {
        let [base, new] =
            [base, new].map(|rows| sorted(rows.iter().map(|row| row[size]).collect()));
        let quartiles = quantile(&new, 0.25) / quantile(&base, 0.25);
        let even_at_best = new[0] / quantile(&base, 0.5);
        let beyond_luck = (quartiles / QUARTILE_SWING).min(1.0 + undisturbed_change(base, new)?);
        Some((quartiles, beyond_luck.max(even_at_best)))
    };
    let (quartiles, by_itself): (Vec<f64>, Vec<f64>) =
        (0..sizes).map(of_size).collect::<Option<_>>()?;
    // A neighbour that has got faster would match this side's slow launches with the other's fast ones.
    if quantile(&apart, 0.5) > CLOSE_MATCH && quartiles[1..].iter().any(|ratio| *ratio < FASTER) {
        return Some(Loss { likely: by_itself[0] - 1.0, least: by_itself[0] - 1.0 });
    }
    let (at_all_sizes, ratios) = (by_itself.into_iter().reduce(f64::min)?, sorted(ratios));
    let [likely, least] = [0.5, 0.25].map(|share| quantile(&ratios, share).max(at_all_sizes) - 1.0);
    Some(Loss { likely, least })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(base: &[f64], factor: f64) -> Verdict {
        let new = base.iter().map(|time| time * factor).collect();
        judge(base.into(), new, 0.05, gross_factor(8)).unwrap().verdict
    }

    #[test]
    fn a_verdict_needs_the_whole_interval_on_its_side() {
        let base = [99.0, 100.0, 101.0, 100.5, 99.5, 100.0];
        let verdicts = [0.8, 1.0, 1.05, 1.2].map(|factor| verdict(&base, factor));
        assert_eq!(verdicts, [Verdict::Faster, Verdict::Same, Verdict::Unsure, Verdict::Slower]);
    }

    #[test]
    fn one_launch_a_side_is_unsure_unless_the_change_is_gross() {
        let verdicts = [0.2, 1.0, 3.0, 5.0].map(|factor| verdict(&[100.0], factor));
        assert_eq!(verdicts, [Verdict::Faster, Verdict::Unsure, Verdict::Unsure, Verdict::Slower]);
        assert_eq!(judge(vec![], vec![1.0], 0.05, 2.0), None);
    }
}
