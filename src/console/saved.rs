//! The commands that read saved results.

use std::path::Path;

use anyhow::Result;

use super::cli::CompareFlags;
use super::command::{Exit, print};
use super::compare::{self, Side};
use super::report::{self, note, table};
use super::store;

pub fn show(path: &Path, json: bool) -> Result<Exit> {
    let result = store::open(path)?;
    let exit = print(&if json { store::json(&result) } else { table::whole(&result) });
    report::note_troubles(&result);
    note(&report::summary(&result));
    exit
}

pub fn compare(flags: &CompareFlags) -> Result<Exit> {
    let [base, new] = store::open_both(&flags.base, &flags.new)?;
    let options = compare::Options {
        margin: flags.margin,
        backends: flags.backends,
        variants: flags
            .variants
            .as_ref()
            .map(|typed| compare::variants::two(typed, &base))
            .transpose()?,
        common: flags.common,
    };
    let names = [&flags.base, &flags.new].map(|path| path.display().to_string());
    let (base, new) =
        (Side { name: &names[0], result: &base }, Side { name: &names[1], result: &new });
    let comparison = compare::compare(base, new, &options)?;
    let text = match flags.json {
        true => store::json(&comparison),
        false => report::comparison::lines(&comparison).join("\n") + "\n",
    };
    Ok(match print(&text)? {
        Exit::Good if comparison.fails() => Exit::GateFailed,
        exit => exit,
    })
}
