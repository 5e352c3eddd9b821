//! Figures from many launches, and the ratios between two sides.

use fabscope::model::units::three_digits;
use fabscope::stats::intervals;

use crate::steady::steady_rounds;

fn quantile(values: &[f64], quantile: f64) -> f64 {
    intervals::quantile(&intervals::sorted(values.to_vec()), quantile)
}

pub fn median(values: &[f64]) -> f64 {
    quantile(values, 0.5)
}

/// The distance between the quartiles, as a percentage of the median.
fn spread(values: &[f64]) -> f64 {
    100.0 * (quantile(values, 0.75) - quantile(values, 0.25)) / median(values)
}

/// One launch's figure for each size.
pub type Figures = Vec<(u64, f64)>;

/// Runs the peer and each of our sides back to back, `launches` times, and prints per size the
/// median ratio of neighbouring launches, and how much each side varies from launch to launch.
///
/// `PAIRING` keeps the comparisons whose title has that text.
pub fn compare(
    title: &str,
    launches: usize,
    peer: &dyn Fn() -> Figures,
    sides: &[(&str, &dyn Fn() -> Figures)],
) {
    if !title.contains(&std::env::var("PAIRING").unwrap_or_default()) {
        return;
    }
    let programs: Vec<_> = [peer].into_iter().chain(sides.iter().map(|side| side.1)).collect();
    let rounds = steady_rounds(launches, &programs);
    println!("\n{title}, {} launches each", rounds.len());
    print!("{:>9} {:>10} {:>7}", "size", "peer", "spread");
    sides.iter().for_each(|(name, _)| print!(" {name:>10} {:>7}", "spread"));
    let of = |program: usize, size: u64| -> Vec<f64> {
        let figure = |round: &Vec<Figures>| {
            round[program].iter().find(|row| row.0 == size).expect("same sizes").1
        };
        rounds.iter().map(figure).collect()
    };
    let mut summaries = vec![(Vec::new(), Vec::new(), Vec::new()); sides.len()];
    for (size, _) in &rounds[0][0] {
        let theirs = of(0, *size);
        print!("\n{size:>9} {:>10} {:>6.1}%", three_digits(median(&theirs)), spread(&theirs));
        for (side, (ratios, our_spreads, their_spreads)) in summaries.iter_mut().enumerate() {
            let ours = of(side + 1, *size);
            let ratio = median(&ours.iter().zip(&theirs).map(|(a, b)| a / b).collect::<Vec<_>>());
            print!(" {ratio:>9.3}x {:>6.1}%", spread(&ours));
            ratios.push(ratio);
            our_spreads.push(spread(&ours));
            their_spreads.push(spread(&theirs));
        }
    }
    for ((name, _), (ratios, ours, theirs)) in sides.iter().zip(summaries) {
        let [low, middle, high] = [0.0, 0.5, 1.0].map(|q| quantile(&ratios, q));
        let (ours, theirs) = (median(&ours), median(&theirs));
        print!(
            "\n= {title}, {name}: {low:.2}x to {high:.2}x, median {middle:.2}x; spread {ours:.1}% against {theirs:.1}%"
        );
    }
    println!();
}

/// `walls` gives our seconds and the peer's, launch by launch.
pub fn print_wall(title: &str, walls: impl Iterator<Item = (f64, f64)>) {
    let (ours, theirs): (Vec<f64>, Vec<f64>) = walls.unzip();
    let (ours, theirs) = (median(&ours), median(&theirs));
    println!("\n= {title}: {ours:.2} s against {theirs:.2} s, {:.3}x", ours / theirs);
}
