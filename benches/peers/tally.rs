//! Figures from many launches, and the ratios between two sides.

use std::collections::BTreeMap;

use fabscope::model::units::three_digits;

fn quantile(values: &[f64], quantile: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let place = (sorted.len() - 1) as f64 * quantile;
    sorted[place.floor() as usize] * (1.0 - place.fract())
        + sorted[place.ceil() as usize] * place.fract()
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// The distance between the quartiles, as a percentage of the median.
fn spread(values: &[f64]) -> f64 {
    100.0 * (quantile(values, 0.75) - quantile(values, 0.25)) / median(values)
}

/// One figure per launch, for each size.
#[derive(Default)]
pub struct Tally(BTreeMap<u64, Vec<f64>>);

impl Tally {
    pub fn add(&mut self, figures: impl IntoIterator<Item = (u64, f64)>) {
        figures.into_iter().for_each(|(size, figure)| self.0.entry(size).or_default().push(figure));
    }
}

/// Prints, per size, the peer's median and each of our sides as a ratio to it.
pub fn print_ratios(title: &str, peer: &Tally, sides: &[(&str, &Tally)]) {
    println!("\n{title}");
    print!("{:>9} {:>10} {:>7}", "size", "peer", "spread");
    sides.iter().for_each(|(name, _)| print!(" {name:>10} {:>7}", "spread"));
    let mut summaries = vec![(Vec::new(), Vec::new()); sides.len()];
    for (size, theirs) in &peer.0 {
        print!("\n{size:>9} {:>10} {:>6.1}%", three_digits(median(theirs)), spread(theirs));
        for ((_, side), (ratios, spreads)) in sides.iter().zip(&mut summaries) {
            let ours = &side.0[size];
            ratios.push(median(ours) / median(theirs));
            spreads.push(spread(ours));
            print!(" {:>9.3}x {:>6.1}%", median(ours) / median(theirs), spread(ours));
        }
    }
    let theirs = median(&peer.0.values().map(|values| spread(values)).collect::<Vec<_>>());
    for ((name, _), (ratios, spreads)) in sides.iter().zip(summaries) {
        let [low, middle, high] = [0.0, 0.5, 1.0].map(|q| quantile(&ratios, q));
        let ours = median(&spreads);
        print!(
            "\n= {name}: {low:.2}x to {high:.2}x, median {middle:.2}x; spread {ours:.1}%, the peer's {theirs:.1}%"
        );
    }
    println!();
}

pub fn print_wall(title: &str, ours: &[f64], theirs: &[f64]) {
    let (ours, theirs) = (median(ours), median(theirs));
    println!("\n= {title}: {ours:.2} s against {theirs:.2} s, {:.3}x", ours / theirs);
}
