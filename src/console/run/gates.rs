//! Holds a finished case against its `require`.

use itertools::Itertools;

use super::SKIPPED_BY_USER;
use crate::console::profile::plan::PlannedCase;
use crate::console::profile::require::Require;
use crate::model::result::{Point, PointStatus, RunResult};
use crate::model::units::size_text;

const SHOWN: usize = 8;

/// The place in `points` of the first that misses a gate, and an account of all that do.
pub fn missed(
    planned: &PlannedCase,
    points: &[Point],
    result: &RunResult,
) -> Option<(usize, String)> {
    let require = &planned.require;
    if *require == Require::default() {
        return None;
    }
    let of_point = |point: &Point| {
        let at = |text: &str| format!("at {}: {text}", size_text(point.size));
        match point.status {
            PointStatus::Ok => {
                let launches = point.by_launch.iter().map(|figure| &result.launches[figure.launch]);
                let fabrics =
                    launches.filter_map(|launch| require.missed_by_fabric(&launch.fabric));
                fabrics.chain(require.missed_by_point(point).iter().map(|text| at(text))).collect()
            }
            PointStatus::Skipped
                if !planned.optional || point.reason.as_deref() == Some(SKIPPED_BY_USER) =>
            {
                vec![at("it was skipped, so no gate was tested")]
            }
            // Any other has failed the run already.
            _ => Vec::new(),
        }
    };
    let missed = points.iter().map(of_point).collect_vec();
    let first = missed.iter().position(|texts| !texts.is_empty())?;
    let mut texts = missed.concat().into_iter().unique().collect_vec();
    if texts.len() > SHOWN {
        let more = format!("and {} more", texts.len() - SHOWN);
        texts.splice(SHOWN.., [more]);
    }
    Some((first, texts.join("\n")))
}
