//! A map as shades, for the screen and the report. A block of pairs has the shade of its worst.

use std::ops::Range;

use crate::model::links::{Edge, LinkMap, Metric, Pair};
use crate::model::result::PointStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Shade {
    /// The scan has no such pair.
    Absent,
    Waiting,
    Fine,
    Slight,
    Slow,
    VerySlow,
    Failed,
}

/// How much worse than the median each shade is.
pub const LEGEND: [(Shade, &str); 5] = [
    (Shade::Fine, "under 5%"),
    (Shade::Slight, "5-15%"),
    (Shade::Slow, "15-35%"),
    (Shade::VerySlow, "over 35%"),
    (Shade::Failed, "failed"),
];

#[derive(Clone, Debug, Default)]
pub struct Heat {
    pub ends: usize,
    pub median: Option<f32>,
    /// With the share by which it is worse than the median.
    cells: Vec<(Shade, f32)>,
}

impl Heat {
    pub fn of(map: &LinkMap, metric: Metric) -> Heat {
        let (ends, median) = (map.pairs.hosts().len(), map.median(metric));
        let cell = |pair: &Pair| match pair.figure(metric).zip(median) {
            _ if pair.status == PointStatus::Failed => (Shade::Failed, 0.0),
            None => (Shade::Waiting, 0.0),
            Some((figure, median)) => match metric.worse_by(figure, median) {
                by @ ..0.05 => (Shade::Fine, by),
                by @ ..0.15 => (Shade::Slight, by),
                by @ ..0.35 => (Shade::Slow, by),
                by => (Shade::VerySlow, by),
            },
        };
        let mut cells = vec![(Shade::Absent, 0.0); ends * ends];
        map.pairs.iter().for_each(|((from, to), pair)| cells[from * ends + to] = cell(pair));
        Heat { ends, median, cells }
    }

    /// The hosts of the `nth` block of `width`.
    pub fn block(&self, nth: usize, width: usize) -> Range<usize> {
        (nth * width).min(self.ends)..((nth + 1) * width).min(self.ends)
    }

    pub fn worst(&self, from: Range<usize>, to: Range<usize>) -> Option<(Edge, Shade)> {
        self.worst_of(from.flat_map(|from| to.clone().map(move |to| (from, to))))
    }

    pub fn worst_of(&self, edges: impl Iterator<Item = Edge>) -> Option<(Edge, Shade)> {
        let cells = edges.map(|(from, to)| ((from, to), self.cells[from * self.ends + to]));
        let worst = cells.reduce(|worst, next| if next.1 > worst.1 { next } else { worst });
        worst.map(|(edge, (shade, _))| (edge, shade))
    }
}
