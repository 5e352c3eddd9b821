//! OSU's columns, whose titles hold spaces and change with its options.

use crate::console::import::printed::Printed;
use crate::console::import::run::{Check, Row};
use crate::model::result::Phase;

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Size,
    Time,
    Bytes,
    Messages,
    /// 0 for the fastest rank's mean, 1 for the slowest's.
    RankRange(usize),
    Iterations,
    Phase(Phase),
    Overlap,
    /// Its place in `Row::percentiles`.
    Percentile(usize),
    Validation,
    /// A number that a result has no place for.
    Unused,
}

/// Without their spaces.
const TITLES: [(&str, Column); 23] = [
    ("Size", Column::Size),
    ("Latency(us)", Column::Time),
    ("AvgLatency(us)", Column::Time),
    ("Overall(us)", Column::Time),
    ("Bandwidth(MB/s)", Column::Bytes),
    ("Bi-Bandwidth(MB/s)", Column::Bytes),
    ("MB/s", Column::Bytes),
    ("Messages/s", Column::Messages),
    ("MinLatency(us)", Column::RankRange(0)),
    ("MaxLatency(us)", Column::RankRange(1)),
    ("Iterations", Column::Iterations),
    ("Compute(us)", Column::Phase(Phase::Compute)),
    ("Coll.Init(us)", Column::Phase(Phase::Post)),
    ("MPI_Test(us)", Column::Phase(Phase::Test)),
    ("MPI_Wait(us)", Column::Phase(Phase::Wait)),
    ("PureComm.(us)", Column::Phase(Phase::Pure)),
    ("MinComm.(us)", Column::Unused),
    ("MaxComm.(us)", Column::Unused),
    ("Overlap(%)", Column::Overlap),
    ("P50TailLat(us)", Column::Percentile(0)),
    ("P90TailLat(us)", Column::Percentile(1)),
    ("P99TailLat(us)", Column::Percentile(2)),
    ("Validation", Column::Validation),
];

impl Column {
    pub fn has_decimals(&self) -> bool {
        !matches!(self, Column::Size | Column::Iterations | Column::Validation)
    }
}

/// An error says why the table cannot be read.
pub fn of(titles: &str) -> Result<Vec<Column>, String> {
    let (titles, mut columns) = (titles.replace(' ', ""), Vec::new());
    let mut rest = titles.as_str();
    while !rest.is_empty() {
        let known =
            TITLES.iter().find_map(|(title, column)| Some((*column, rest.strip_prefix(title)?)));
        let other_percentile = || {
            let kind = rest.strip_prefix('P')?.trim_start_matches(|c: char| c.is_ascii_digit());
            let after = kind.strip_prefix("TailLat(us)").or(kind.strip_prefix("TailBW(MB/s)"))?;
            Some((Column::Unused, after))
        };
        let (column, after) = known.or_else(other_percentile).ok_or_else(|| match rest {
            "TransmitSize" => "it does not tell the layout of its derived datatype".to_string(),
            _ => format!("the column `{}` is unknown", rest.chars().take(40).collect::<String>()),
        })?;
        columns.push(column);
        rest = after;
    }
    Ok(columns)
}

pub fn row(columns: &[Column], cells: &[&str]) -> Option<Row> {
    let mut row = Row::default();
    for (column, cell) in columns.iter().zip(cells) {
        match *column {
            Column::Size => row.size = cell.parse().ok()?,
            Column::Time => row.time = Some(Printed::micros(cell)?),
            Column::Bytes => row.bytes = Some(Printed::megabytes(cell)?),
            Column::Messages => row.messages = Some(Printed::read(cell, 0)?),
            Column::RankRange(end) => row.rank_range[end] = Printed::micros(cell)?.known(),
            Column::Iterations => row.iterations = Some(cell.parse().ok()?),
            Column::Phase(phase) => {
                row.phases.extend(Printed::micros(cell)?.known().map(|time| (phase, time)))
            }
            Column::Overlap => row.overlap = Some(Printed::read(cell, -2)?.value),
            Column::Percentile(nth) => row.percentiles[nth] = Printed::micros(cell)?.known(),
            Column::Validation => row.check = check(cell)?,
            Column::Unused => {}
        }
    }
    Some(row)
}

fn check(cell: &str) -> Option<Check> {
    match cell {
        "Pass" => Some(Check::Passed),
        // The atomics print this for rank 0 alone, even where it has checked nothing.
        "passed" => Some(Check::Claimed),
        "skipped" => Some(Check::None),
        _ => cell.starts_with(['F', 'f']).then_some(Check::Failed),
    }
}
