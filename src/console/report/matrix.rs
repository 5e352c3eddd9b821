//! The verdicts of cases that differ only in op and datatype, as a grid.

use itertools::Itertools;

use super::aligned;
use crate::model::case::Case;
use crate::model::result::{Point, PointStatus, ValidationStatus};

/// What the cases of one grid have in common.
pub fn common(case: &Case) -> Case {
    Case { op: None, datatype: None, ..case.clone() }
}

/// A cell can stand for several sizes. It shows the worst of them.
fn badness(point: &&Point) -> (bool, bool, bool) {
    let passed = point.validation.status == Some(ValidationStatus::Passed);
    (point.status == PointStatus::Failed, point.status != PointStatus::Ok, !passed)
}

fn verdict(point: &Point) -> String {
    match (point.status, point.validation.status) {
        (PointStatus::Ok, Some(status)) => status.to_string(),
        (PointStatus::Failed, _) => "FAILED".into(),
        (status, _) => status.to_string(),
    }
}

/// A row per datatype, since their names are the longer ones.
pub fn lines(points: &[Point]) -> Vec<String> {
    let ops: Vec<_> = points.iter().map(|point| point.case.op).unique().collect();
    let titles = ops.iter().map(|op| op.map_or("verdict".into(), |op| op.to_string()));
    let mut rows = vec![["datatype".to_string()].into_iter().chain(titles).collect()];
    for case in points.iter().map(|point| &point.case).unique_by(|case| case.datatype) {
        let find = |op| {
            points
                .iter()
                .filter(|point| (point.case.op, point.case.datatype) == (op, case.datatype))
                .max_by_key(badness)
        };
        let cells = ops.iter().map(|op| find(*op).map(verdict).unwrap_or_default());
        rows.push([case.datatype_name()].into_iter().chain(cells).collect());
    }
    aligned(&rows, |_| false)
}
