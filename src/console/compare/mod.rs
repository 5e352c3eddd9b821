//! Sets two results side by side: a verdict for each point, and what differs between the setups.

mod differences;
pub mod gate;
mod pairing;
mod point;
pub mod variants;

use anyhow::{Result, ensure};

pub use self::differences::launch_facts;
use self::pairing::{Pair, Partner};
use self::point::point_change;
use super::cli::PairingFlags;
use crate::model::case::Backend;
use crate::model::comparison::{Comparison, DEFAULT_MARGIN};
use crate::model::result::{Point, PointStatus, RunResult};

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub name: &'a str,
    pub result: &'a RunResult,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub margin: f64,
    /// These two narrow the base to their first and the new side to their second.
    pub backends: Option<[Backend; 2]>,
    pub variants: Option<[String; 2]>,
    /// Leave out the points that the new side has no equal of.
    pub common: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options { margin: DEFAULT_MARGIN, backends: None, variants: None, common: false }
    }
}

impl Options {
    pub fn of(flags: &PairingFlags, margin: f64, base: &RunResult) -> Result<Options> {
        let variants =
            flags.variants.as_ref().map(|typed| variants::two(typed, base)).transpose()?;
        Ok(Options { margin, backends: flags.backends, variants, common: flags.common })
    }
}

/// An error means that there is nothing to compare.
pub fn compare(base: Side, new: Side, options: &Options) -> Result<Comparison> {
    let empty = Comparison {
        base: base.name.into(),
        new: new.name.into(),
        margin: options.margin,
        points: Vec::new(),
        added: 0,
        left_out: 0,
        new_failure: new
            .result
            .failures
            .iter()
            .find(|it| !it.kind.is_gate())
            .map(|it| it.title.clone()),
        differences: Vec::new(),
        links: None,
    };
    if let (Some(before), Some(after)) = (&base.result.links, &new.result.links) {
        let links = Some(super::links::compare::change(before, after, options));
        let differences = differences::between_scans(base.result, new.result);
        return Ok(Comparison { links, differences, ..empty });
    }
    ensure!(
        base.result.links.is_none() && new.result.links.is_none(),
        "a link map compares only with another link map"
    );
    let (pairs, added, left_out) = paired(base, new, options)?;
    let is_measured = |place: &&usize| new.result.points[**place].status == PointStatus::Ok;
    let judged = |pair: &Pair| point_change(base.result, new.result, pair, options.margin);
    Ok(Comparison {
        points: pairs.iter().map(judged).collect(),
        added: added.iter().filter(is_measured).count(),
        left_out,
        differences: differences::between(base.result, new.result, &pairs),
        ..empty
    })
}

/// Also gives the places of the points that only the new side has, and how many `common` leaves out.
fn paired(base: Side, new: Side, options: &Options) -> Result<(Vec<Pair>, Vec<usize>, usize)> {
    let chosen = |side: Side, nth: usize| {
        let is_chosen = |point: &Point| {
            options.backends.is_none_or(|both| both[nth] == point.case.backend)
                && options
                    .variants
                    .as_ref()
                    .is_none_or(|both| Some(&both[nth]) == point.case.variant.as_ref())
        };
        let points = side.result.points.iter().enumerate().filter(|(_, point)| is_chosen(point));
        let points = Vec::from_iter(points.map(|(place, _)| place));
        let narrowed = options.backends.is_some() || options.variants.is_some();
        ensure!(
            !narrowed || !points.is_empty(),
            "{} has no point of that backend or variant",
            side.name
        );
        Ok(points)
    };
    let sides = [(base.result, chosen(base, 0)?), (new.result, chosen(new, 1)?)];
    let (mut pairs, added) = pairing::pair(sides, options);
    let is_left_out = |pair: &mut Pair| options.common && !matches!(pair.partner, Partner::Like(_));
    let left_out = pairs.extract_if(.., is_left_out).count();
    ensure!(!pairs.is_empty(), "{} has no point to compare with {}", base.name, new.name);
    Ok((pairs, added, left_out))
}

#[cfg(test)]
mod tests;
