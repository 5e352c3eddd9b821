//! Whether a time has changed, from each side's launches.

use super::intervals::{hull, quantile, ratio_interval, sorted};
use crate::model::comparison::{Change, Verdict};
use crate::model::units::KIB;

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
/// Other work on a machine only ever adds time, so this sets the fast ends of the two sides
/// against each other. That survives any number of slow launches, and one freak fast one.
pub fn undisturbed_change(base: Vec<f64>, new: Vec<f64>) -> Option<f64> {
    let (base, new) = (sorted(base), sorted(new));
    let second_fastest = |times: &[f64]| times.get(usize::from(times.len() > 3)).copied();
    // Among very many launches, even the second fastest is a freak.
    let base = second_fastest(&base)?.max(quantile(&base, 0.1));
    Some(second_fastest(&new)? / base - 1.0)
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
