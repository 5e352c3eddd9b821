//! 95% intervals on a median, and on the ratio of two. Timings are skewed, so they rest on ranks
//! wherever there are enough values for that.

use itertools::Itertools;

/// Below this many launches a side, nothing is known of their noise.
const FEWEST_FOR_A_RATIO: usize = 3;
/// Each is set against each of the other side, so their number is bounded.
const MOST_FOR_A_RATIO: usize = 128;
/// The exact distribution of ranks is counted up to this many pairs.
const MOST_EXACT_PAIRS: usize = 400;

/// A figure with its 95% interval, if there are enough values for one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub ci95: Option<[f64; 2]>,
}

pub fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// Between the two nearest of the `sorted` values, of which there is at least one.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = (sorted.len() - 1) as f64 * share;
    let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// It has an interval from six values up.
pub fn median(values: Vec<f64>) -> Option<Estimate> {
    let values = sorted(values);
    let last = values.len().checked_sub(1)?;
    Some(Estimate {
        value: quantile(&values, 0.5),
        ci95: values_outside(values.len()).map(|out| [values[out], values[last - out]]),
    })
}

/// The same, with an interval from two values up: Student's, and never inside their range.
pub fn median_of_few(values: Vec<f64>) -> Option<Estimate> {
    let few = || hull(student(&values)?.into_iter().chain(values.iter().copied()));
    let estimate = median(values.clone())?;
    Some(Estimate { ci95: estimate.ci95.or_else(few), ..estimate })
}

/// Student's interval on a log scale.
pub fn student(values: &[f64]) -> Option<[f64; 2]> {
    let freedom = values.len().checked_sub(1).filter(|freedom| *freedom > 0)?;
    let (mean, squares) = log_moments(values);
    let reach = student_975(freedom) * (squares / (freedom * values.len()) as f64).sqrt();
    Some([(mean - reach).exp(), (mean + reach).exp()])
}

/// An interval on `new / base`: Hodges and Lehmann's, from the ratios of all pairs. With too few
/// values for that it is Student's, and never inside the range of those ratios.
pub fn ratio_interval(base: &[f64], new: &[f64]) -> Option<[f64; 2]> {
    let [base, new] = &[base, new].map(thinned);
    let (n, m) = (base.len(), new.len());
    if n.min(m) < 2 {
        return None;
    }
    let ratios = base.iter().cartesian_product(new).map(|(base, new)| new / base);
    let ratios = sorted(ratios.collect());
    if let Some(out) = ratios_outside(n, m) {
        return Some([ratios[out], ratios[n * m - 1 - out]]);
    }
    if n.min(m) < FEWEST_FOR_A_RATIO {
        return None;
    }
    let ((base, base_squares), (new, new_squares)) = (log_moments(base), log_moments(new));
    let variance = (base_squares + new_squares) / (n + m - 2) as f64;
    let reach = student_975(n + m - 2) * (variance * (n + m) as f64 / (n * m) as f64).sqrt();
    hull(ratios.into_iter().chain([-reach, reach].map(|end| (new - base + end).exp())))
}

/// Evenly spaced ones of many values. Their interval is wider than that of all.
fn thinned(values: &[f64]) -> Vec<f64> {
    let step = values.len().div_ceil(MOST_FOR_A_RATIO).max(1);
    sorted(values.to_vec()).into_iter().skip(step / 2).step_by(step).collect()
}

/// The lowest and the highest.
pub fn hull(values: impl IntoIterator<Item = f64>) -> Option<[f64; 2]> {
    values.into_iter().minmax_by(f64::total_cmp).into_option().map(Into::into)
}

/// The mean of the logarithms, and the sum of their squared distances from it.
fn log_moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|value| (value.ln() - mean).powi(2)).sum())
}

/// How many of `count` sorted values lie outside each end of the median's interval.
fn values_outside(count: usize) -> Option<usize> {
    let mut exactly = 0.5f64.powi(count as i32);
    let mut at_most = 0.0;
    (0..count / 2)
        .take_while(|&below| {
            at_most += exactly;
            exactly *= (count - below) as f64 / (below + 1) as f64;
            at_most <= 0.025
        })
        .last()
}

/// The same for the `n * m` sorted ratios: the critical value of Mann and Whitney's U.
fn ratios_outside(n: usize, m: usize) -> Option<usize> {
    let pairs = n * m;
    if pairs > MOST_EXACT_PAIRS {
        let deviation = ((pairs * (n + m + 1)) as f64 / 12.0).sqrt();
        return Some((pairs as f64 / 2.0 - 1.96 * deviation - 0.5) as usize);
    }
    // The orderings with each U are the coefficients of a Gaussian binomial.
    let mut orderings = vec![0i64; pairs + 1];
    orderings[0] = 1;
    for step in 1..=n {
        (m + step..=pairs).rev().for_each(|u| orderings[u] -= orderings[u - m - step]);
        (step..=pairs).for_each(|u| orderings[u] += orderings[u - step]);
    }
    let (all, mut at_most) = (orderings.iter().sum::<i64>(), 0);
    (0..pairs / 2)
        .take_while(|u| {
            at_most += orderings[*u];
            at_most * 40 <= all
        })
        .last()
}

/// From five degrees of freedom up it is the Cornish-Fisher series, which is within 0.2% there.
pub fn student_975(freedom: usize) -> f64 {
    let v = freedom as f64;
    let series = 1.959_964 + 2.372_27 / v + 2.822_5 / v.powi(2) + 2.555_8 / v.powi(3);
    [12.706, 4.303, 3.182, 2.776].get(freedom - 1).copied().unwrap_or(series)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_match_the_binomial_table() {
        let outside = [5, 6, 8, 9, 12, 20, 100].map(values_outside);
        assert_eq!(outside, [None, Some(0), Some(0), Some(1), Some(2), Some(5), Some(39)]);
    }

    #[test]
    fn the_ratios_match_mann_and_whitneys_table() {
        let sides = [(3, 4), (4, 4), (5, 5), (6, 6), (2, 8), (10, 7), (20, 20), (30, 30)];
        let table = [None, Some(0), Some(2), Some(5), Some(0), Some(14), Some(127), Some(316)];
        assert_eq!(sides.map(|(n, m)| ratios_outside(n, m)), table);
    }

    #[test]
    fn few_values_give_a_wide_interval_or_none() {
        assert_eq!(median_of_few(vec![100.0]).unwrap().ci95, None);
        let [low, high] = median_of_few(vec![100.0, 110.0]).unwrap().ci95.unwrap();
        assert!(low < 60.0 && high > 190.0);
        assert_eq!(ratio_interval(&[100.0; 40], &[120.0]), None);
        assert_eq!(ratio_interval(&[100.0, 101.0], &[120.0, 121.0, 122.0]), None);
        let [low, high] = ratio_interval(&[98.0, 100.0, 102.0], &[118.0, 120.0, 122.0]).unwrap();
        assert!(low < 118.0 / 102.0 && high > 122.0 / 98.0);
    }
}
