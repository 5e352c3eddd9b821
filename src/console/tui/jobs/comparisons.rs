//! Every comparison that a run allows: with its baseline, and among its variants and backends.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{Tried, in_words};
use crate::console::compare::gate::Baseline;
use crate::console::compare::{Options, Side, compare};
use crate::console::tui::text::told_apart;
use crate::model::case::Case;
use crate::model::comparison::{Comparison, PointChange, Verdict};
use crate::model::result::{Point, PointStatus, RunResult};

pub struct Compared {
    /// `last-week → this run`
    pub title: String,
    pub comparison: Tried<Comparison>,
    /// A case in words, without what the two sides differ in by design.
    pub name: fn(&Case) -> String,
    pub is_of_baseline: bool,
    /// The base's points, unless only its saved verdicts are at hand.
    pub baseline: Option<Arc<Baseline>>,
    pub summary: String,
    pub slower: usize,
    /// The place in the comparison of each point of the new side.
    places: HashMap<usize, usize>,
}

impl Compared {
    fn new(title: String, comparison: Tried<Comparison>) -> Compared {
        let points = || comparison.iter().flat_map(|comparison| &comparison.points);
        let places = points().enumerate().filter_map(|(at, point)| Some((point.new_point?, at)));
        Compared {
            title,
            name: Case::to_string,
            is_of_baseline: false,
            baseline: None,
            summary: comparison.as_ref().map(Comparison::summary).unwrap_or_default(),
            slower: points().filter(|point| point.time.verdict == Verdict::Slower).count(),
            places: places.collect(),
            comparison,
        }
    }

    pub fn points(&self) -> &[PointChange] {
        self.comparison.as_ref().map_or(&[], |comparison| &comparison.points)
    }

    pub fn of_point(&self, point: usize) -> Option<&PointChange> {
        self.points().get(*self.places.get(&point)?)
    }

    pub fn base_of(&self, point: usize) -> Option<&Point> {
        self.baseline.as_ref()?.result.points.get(self.of_point(point)?.base_point)
    }
}

/// A gate's own verdicts stand, since they rest on launches made to confirm them.
pub fn with_baseline(
    baseline: Option<Arc<Baseline>>,
    name: &str,
    result: &RunResult,
) -> Option<Compared> {
    let is_same = |gate: &&Comparison| baseline.as_ref().is_none_or(|it| it.name == gate.base);
    let (base_name, comparison) = match result.comparison.as_ref().filter(is_same) {
        Some(gate) => (&gate.base, Ok(gate.clone())),
        None => {
            let Baseline { name: base_name, result: base, margin } = baseline.as_deref()?;
            let options = Options { margin: *margin, ..Options::default() };
            let base = Side { name: base_name, result: base };
            (base_name, compare(base, Side { name, result }, &options).map_err(in_words))
        }
    };
    let title = told_apart([base_name.as_ref(), name.as_ref()]).join(" → ");
    Some(Compared { is_of_baseline: true, baseline, ..Compared::new(title, comparison) })
}

/// The first variant against each other, and then the first backend against each other.
pub fn within(result: &RunResult) -> Vec<Compared> {
    let measured = || result.points.iter().filter(|point| point.status == PointStatus::Ok);
    let common = Options { common: true, ..Options::default() };
    let variants =
        from_first(measured().filter_map(|point| point.case.variant.as_ref())).map(|both| {
            let both = both.map(String::clone);
            (both.clone(), Options { variants: Some(both), ..common.clone() })
        });
    let backends = from_first(measured().map(|point| point.case.backend)).map(|both| {
        (
            both.map(|backend| backend.to_string()),
            Options { backends: Some(both), ..common.clone() },
        )
    });
    let compared = variants.chain(backends).filter_map(|(names, options)| {
        let [base, new] = [0, 1].map(|side| Side { name: &names[side], result });
        let name: fn(&Case) -> String = match options.variants {
            Some(_) => |case| Case { variant: None, ..case.clone() }.to_string(),
            None => {
                |case| [case.benchmark.to_string()].into_iter().chain(case.details()).join(", ")
            }
        };
        Some(Compared {
            name,
            ..Compared::new(names.join(" → "), Ok(compare(base, new, &options).ok()?))
        })
    });
    compared.collect()
}

fn from_first<T: Copy + Eq + std::hash::Hash>(
    all: impl Iterator<Item = T>,
) -> impl Iterator<Item = [T; 2]> {
    let mut distinct = all.unique();
    let first = distinct.next();
    distinct.filter_map(move |other| Some([first?, other]))
}
