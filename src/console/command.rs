//! How a command ends: what it prints and its exit code, after a run in the console or as a table.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;

use super::cli::RunFlags;
use super::report::{self, headless, note, table};
use super::request::{Feed, Outcome, Prepared, Request};
use super::run::stop::Stop;
use super::tui::{self, Opening};
use super::{launch, run, store};
use crate::model::result::RunStatus;

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Good,
    GateFailed,
    BadInput,
    WrongData,
    CouldNotFinish,
    Signal(i32),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> ExitCode {
        ExitCode::from(match exit {
            Exit::Good => 0,
            Exit::GateFailed => 1,
            Exit::BadInput => 2,
            Exit::WrongData => 3,
            Exit::CouldNotFinish => 4,
            Exit::Signal(signal) => 128 + signal as u8,
        })
    }
}

pub fn print(text: &str) -> Result<Exit> {
    Ok(if is_printed(report::print(text)) { Exit::Good } else { Exit::CouldNotFinish })
}

fn is_printed(outcome: std::io::Result<()>) -> bool {
    outcome.inspect_err(|error| note(&format!("error: cannot write to stdout: {error}"))).is_ok()
}

/// An error is bad input: nothing was launched.
pub fn run(profile: Option<&str>, flags: &RunFlags) -> Result<Exit> {
    let request = Request::new(profile, flags, &launch::first_usable)?;
    if flags.dry_run {
        let Request { plan, options, .. } = &request;
        plan.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
        return print(&if flags.json {
            store::json(&run::planned(plan, options))
        } else {
            report::dry_run::text(plan, options.soak)
        });
    }
    let stop = Stop::on_signals()?;
    execute(request.prepare(flags)?, stop, flags)
}

pub fn execute(prepared: Prepared, stop: Arc<Stop>, flags: &RunFlags) -> Result<Exit> {
    if flags.headless || flags.json || !can_draw() {
        return Ok(run_headless(prepared, &stop, flags.json));
    }
    Ok(in_console(Opening::Run(Box::new(prepared)), &stop, flags.ascii).expect("it has run"))
}

pub fn picker(ascii: bool) -> Result<Exit> {
    anyhow::ensure!(can_draw(), "the console needs a terminal");
    Ok(in_console(Opening::Picker, &Stop::on_signals()?, ascii).unwrap_or(Exit::Good))
}

/// Prints each run that was made, once the console has closed. `None` if there was neither a run
/// nor a signal.
pub fn in_console(opening: Opening, stop: &Arc<Stop>, ascii: bool) -> Option<Exit> {
    let outcomes = tui::open(opening, stop, ascii);
    let signal = stop.signalled.load(Ordering::SeqCst).then(|| Exit::Signal(stop.signal()));
    let exits = outcomes.into_iter().map(|outcome| {
        let printed = report::print(&table::whole(&outcome.result));
        report::note_troubles(&outcome.result);
        conclude(&outcome, printed, stop)
    });
    // A run that passes does not undo one that failed.
    exits.chain(signal).max_by_key(|exit| match exit {
        Exit::Good => 0,
        Exit::GateFailed => 1,
        Exit::BadInput | Exit::CouldNotFinish => 2,
        Exit::Signal(_) => 3,
        Exit::WrongData => 4,
    })
}

fn run_headless(prepared: Prepared, stop: &Arc<Stop>, json: bool) -> Exit {
    prepared.store.warning.iter().for_each(|warning| note(&format!("warning: {warning}")));
    let (Feed { planned, events, finished }, thread) = prepared.start(stop);
    let (_, printed) = headless::follow(planned, events, finished, !json);
    let outcome = thread.join().expect("a run does not panic");
    let printed =
        printed.and_then(|()| if json { report::print_json(&outcome.result) } else { Ok(()) });
    conclude(&outcome, printed, stop)
}

pub fn conclude(
    Outcome { result, saved }: &Outcome,
    printed: std::io::Result<()>,
    stop: &Stop,
) -> Exit {
    let delivered = is_printed(printed) & saved.is_ok();
    note(&report::summary(result));
    note(&saved.as_ref().map_or_else(
        |error| format!("error: {error:#}"),
        |path| format!("saved to {}", path.display()),
    ));
    match result.status {
        RunStatus::Interrupted => Exit::Signal(stop.signal()),
        _ if result.has_wrong_data() => Exit::WrongData,
        RunStatus::Complete
            if delivered && result.failures.is_empty() && !result.has_suspects() =>
        {
            Exit::Good
        }
        RunStatus::Complete if delivered => Exit::GateFailed,
        _ => Exit::CouldNotFinish,
    }
}

pub fn can_draw() -> bool {
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    std::io::stdout().is_terminal() && std::io::stdin().is_terminal() && !is_dumb
}
