//! Plain text for people and pipes.

pub mod columns;
pub mod comparison;
pub mod dry_run;
pub mod headless;
pub mod imported;
pub mod layers;
pub mod list;
pub mod matrix;
pub mod table;
pub mod variants;

use std::io::{self, ErrorKind, Write};

use itertools::Itertools;

use super::links;
use crate::model::names::printable;
use crate::model::result::{FailureKind, RunResult};

/// A longer cell, such as a list of a thousand sizes, shifts only its own row.
const WIDEST: usize = 200;

/// Writes to stdout. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    unless_unread(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()))
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    unless_unread(super::store::write_json(io::stdout().lock(), value))
}

fn unless_unread(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes a line to stderr. With the terminal gone, there is nobody left to tell.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

/// Tells the warnings and failures of a run that was not followed on stderr.
pub fn note_troubles(result: &RunResult) {
    result.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    result.failures.iter().for_each(|failure| note(&headless::failure_text(failure)));
}

/// How the run went, in one line.
pub fn summary(result: &RunResult) -> String {
    let pairs = || result.links.iter().flat_map(|map| map.pairs.iter()).map(|(_, pair)| pair);
    let counts =
        result.points.iter().map(|point| point.status).chain(pairs().map(|p| p.status)).counts();
    let counts =
        counts.iter().sorted().map(|(status, count)| format!("{count} {status}")).join(", ");
    let counts = if counts.is_empty() { "none".into() } else { counts };
    let checked = result.points.iter().map(|point| point.validation.checked);
    let checked: u64 = checked.chain(pairs().map(|pair| pair.checked.into())).sum();
    let data = match (result.has_wrong_data(), checked) {
        (true, _) => "WRONG DATA was found".into(),
        (false, _) if result.is_imported() => imported::checks(&result.points),
        (false, 0) => "no data was checked".into(),
        (false, _) => format!("all {checked} checked messages were right"),
    };
    let missed = result.failures.iter().any(|failure| failure.kind == FailureKind::Requirement);
    let gates = if missed { "; a requirement was NOT MET" } else { "" };
    let against = result.comparison.as_ref().map(|comparison| {
        let verdict = if comparison.fails() { "FAILED" } else { "held" };
        format!("; the baseline gate {verdict}: {}", comparison.summary())
    });
    let suspects = result.links.as_ref().map(|map| format!("; {}", links::summary::verdict(map)));
    let (what, more) = (if suspects.is_some() { "pairs" } else { "points" }, suspects.or(against));
    format!("{}: {what} {counts}; {data}{gates}{}", result.status, more.unwrap_or_default())
}

/// Text as lines of the table that hold no figures: ASCII, and behind a `#`.
pub fn comment(text: &str) -> String {
    let ascii: String =
        printable(text).chars().map(|c| if c.is_ascii() { c } else { '?' }).collect();
    format!("# {}", ascii.replace('\n', "\n# "))
}

/// Lines up `rows`. Columns for which `is_number` holds go to the right.
pub fn aligned(rows: &[Vec<String>], is_number: impl Fn(usize) -> bool) -> Vec<String> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(String::len).max();
    let widths = Vec::from_iter((0..columns).filter_map(width).map(|width| width.min(WIDEST)));
    let line = |row: &Vec<String>| {
        let mut cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            if is_number(column) { format!("{cell:>width$}") } else { format!("{cell:<width$}") }
        });
        cells.join("  ").trim_end().to_string()
    };
    rows.iter().map(line).collect()
}
