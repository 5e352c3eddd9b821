//! A figure for each ordered pair, as the logarithm of a time: a difference is then a ratio.

use crate::model::links::Edge;

/// Higher is slower. What is unknown is NaN, which no comparison takes for slow.
#[derive(Clone, Debug)]
pub struct Costs {
    pub ends: usize,
    values: Vec<f32>,
}

impl Costs {
    pub fn new(ends: usize, cost: impl FnMut(Edge) -> f32) -> Costs {
        Costs { ends, values: edges(ends).map(cost).collect() }
    }

    pub fn known(&self) -> impl Iterator<Item = (Edge, f32)> {
        edges(self.ends).zip(self.values.iter().copied()).filter(|(_, cost)| !cost.is_nan())
    }

    pub fn median(&self) -> f32 {
        median(self.values.iter().copied())
    }

    /// The deviation of one figure from the next, and that of the pairs from each other.
    /// What the two directions of a pair have in common is the pair's own.
    pub fn noise_and_spread(&self) -> (f32, f32) {
        let deviation = |sign: f32| {
            let upper = self.known().filter(|((from, to), _)| from < to);
            let both = Vec::from_iter(upper.map(|((a, b), cost)| cost + sign * self[(b, a)]));
            let middle = median(both.iter().copied());
            // The median deviation of a normal distribution is this many times under its own.
            1.4826 * median(both.iter().map(|value| (value - middle).abs())).max(0.0)
        };
        let (apart, together) = (deviation(-1.0), deviation(1.0));
        (apart / 2f32.sqrt(), (together.powi(2) - apart.powi(2)).max(0.0).sqrt() / 2.0)
    }
}

fn edges(ends: usize) -> impl Iterator<Item = Edge> {
    (0..ends).flat_map(move |from| (0..ends).map(move |to| (from, to)))
}

impl std::ops::Index<Edge> for Costs {
    type Output = f32;

    fn index(&self, (from, to): Edge) -> &f32 {
        &self.values[from * self.ends + to]
    }
}

impl std::ops::IndexMut<Edge> for Costs {
    fn index_mut(&mut self, (from, to): Edge) -> &mut f32 {
        &mut self.values[from * self.ends + to]
    }
}

/// The lower median of what is known, or NaN.
pub fn median(values: impl IntoIterator<Item = f32>) -> f32 {
    let mut known = Vec::from_iter(values.into_iter().filter(|value| !value.is_nan()));
    match known.len() {
        0 => f32::NAN,
        count => *known.select_nth_unstable_by((count - 1) / 2, f32::total_cmp).1,
    }
}
