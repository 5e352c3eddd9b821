//! The commands that read saved results.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::cli::{CompareFlags, ImportFlags};
use super::command::{Exit, in_console, print};
use super::compare::{self, Side};
use super::import::Hints;
use super::report::{self, note, table};
use super::run::stop::Stop;
use super::store::{self, Store};
use super::tui::Opening;
use crate::model::result::{FailureKind, RunResult, RunStatus};

/// With `console`, which says whether to draw in ASCII, the table comes when that has closed.
pub fn show(path: &Path, json: bool, hints: &Hints, console: Option<bool>) -> Result<Exit> {
    let result = Arc::new(store::open_with(path, hints)?);
    if let Some(ascii) = console {
        let opening = Opening::Result(path.into(), result.clone());
        if let Some(exit) = in_console(opening, &Stop::on_signals()?, ascii) {
            return Ok(exit);
        }
    }
    tell(&result, json)
}

pub fn import(flags: &ImportFlags) -> Result<Exit> {
    ensure!(
        !flags.output.as_ref().is_some_and(|output| store::is_same_file(output, &flags.file)),
        "--output names the file to import, which would be lost"
    );
    let result = store::open_with(&flags.file, &flags.hints)?;
    let path = Store::keep(flags.output.as_deref(), flags.force, &result)?;
    let exit = tell(&result, flags.json)?;
    note(&format!("saved to {}", path.display()));
    Ok(match result.status {
        _ if result.has_wrong_data() => Exit::WrongData,
        RunStatus::Failed => Exit::CouldNotFinish,
        _ => exit,
    })
}

fn tell(result: &RunResult, json: bool) -> Result<Exit> {
    let exit = print(&if json { store::json(result) } else { table::whole(result) });
    report::note_troubles(result);
    note(&report::summary(result));
    exit
}

pub fn compare(flags: &CompareFlags) -> Result<Exit> {
    let [base, new] = store::open_both(&flags.base, &flags.new, &flags.hints)?;
    // Nobody has yet been told what these files lack.
    for result in [&base, &new].into_iter().filter(|result| result.is_imported()) {
        if !result.warnings.is_empty() || !result.failures.is_empty() {
            note(&format!("in {}:", result.name));
            report::note_troubles(result);
        }
    }
    let options = compare::Options::of(&flags.pairing, flags.margin, &base)?;
    let names = [&flags.base, &flags.new].map(|path| path.display().to_string());
    let (base, new) =
        (Side { name: &names[0], result: &base }, Side { name: &names[1], result: &new });
    let mut comparison = compare::compare(base, new, &options)?;
    comparison.new_failure =
        comparison.new_failure.or_else(|| shortfall(new.result, options.common));
    let text = match flags.json {
        true => store::json(&comparison),
        false => report::comparison::lines(&comparison).join("\n") + "\n",
    };
    Ok(match print(&text)? {
        Exit::Good if comparison.fails() => Exit::GateFailed,
        exit => exit,
    })
}

/// What a gate, which compares while it runs, reports by itself. An import lacks only its rows.
fn shortfall(result: &RunResult, may_be_partial: bool) -> Option<String> {
    let is_unfinished = matches!(result.status, RunStatus::Interrupted | RunStatus::Running);
    let missed = result.failures.iter().find(|failure| failure.kind == FailureKind::Requirement);
    missed.map(|failure| failure.title.clone()).or_else(|| {
        (is_unfinished && !result.is_imported() && !may_be_partial)
            .then(|| "it did not finish".into())
    })
}
