//! `fabscope run`: wires the supervisor to its three readers, and gives the exit code.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::channel;

use anyhow::{Result, anyhow, ensure};

use super::cli::RunFlags;
use super::compare::gate::Baseline;
use super::profile::Profile;
use super::profile::plan::Plan;
use super::report::{self, headless, note, table};
use super::run::stop::Stop;
use super::store::{self, Store};
use super::{launch, run, tui};
use crate::model::comparison::DEFAULT_MARGIN;
use crate::model::inject::Injection;
use crate::model::result::{PointStatus, RunStatus};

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

fn plan(profile: Option<&str>, flags: &RunFlags) -> Result<Plan> {
    let overrides = flags.overrides.list();
    let mut profile = match profile {
        Some(name) => Profile::load(name)?,
        None if overrides.iter().any(|flag| flag.assignment.starts_with("benchmark=")) => {
            Profile::parse("command line", "")?
        }
        None => Profile::built_in("quick")?,
    };
    overrides.iter().try_for_each(|flag| profile.apply(flag))?;
    let mut plan = profile.plan(&launch::first_usable)?;
    plan.select(&flags.case)?;
    launch::check_plan(&plan, &launch::Site::current())?;
    Ok(plan)
}

fn injection(typed: &String, plan: &Plan) -> Result<(String, Injection)> {
    let injection: Injection =
        typed.parse().map_err(|error| anyhow!("--inject {typed}: {error}"))?;
    let exists = plan.cases.iter().any(|planned| injection.rank < planned.case.ranks);
    ensure!(exists, "--inject {typed}: no launch has a rank {}", injection.rank);
    Ok((typed.clone(), injection))
}

fn baseline(path: &Path, flags: &RunFlags) -> Result<Baseline> {
    let result = store::open(path)?;
    let has_figures = result.points.iter().any(|point| point.status == PointStatus::Ok);
    ensure!(has_figures, "--baseline {} has no finished point", path.display());
    let output = flags.output.as_ref().and_then(|output| output.canonicalize().ok());
    ensure!(
        output.is_none() || output != path.canonicalize().ok(),
        "--output names the baseline, which a failed run would destroy"
    );
    let margin = flags.margin.unwrap_or(DEFAULT_MARGIN);
    Ok(Baseline { name: path.display().to_string(), result, margin })
}

/// An error is bad input: nothing was launched.
pub fn run(profile: Option<&str>, flags: &RunFlags) -> Result<Exit> {
    let plan = plan(profile, flags)?;
    let options = run::Options {
        // Short enough to type, and exact in any JSON reader.
        seed: flags.seed.map_or_else(|| getrandom::u32().map(u64::from), Ok)?,
        injection: flags.inject.as_ref().map(|typed| injection(typed, &plan)).transpose()?,
        baseline: flags.baseline.as_deref().map(|path| baseline(path, flags)).transpose()?,
        soak: flags.duration,
    };
    let planned = run::planned(&plan, &options);
    if flags.dry_run {
        plan.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
        return print(&if flags.json {
            store::json(&planned)
        } else {
            report::dry_run::text(&plan, options.soak)
        });
    }
    let stop = Stop::on_signals()?;
    let store = Store::create(flags.output.as_deref(), flags.force, &planned)?;
    let live = !flags.headless && !flags.json && can_draw();

    let ((to_view, view_events), (to_store, store_events)) = (channel(), channel());
    let ((view_alive, view_end), (store_alive, store_end)) = (channel::<()>(), channel::<()>());
    let (for_run, for_store) = (planned.clone(), planned.clone());
    let (result, printed, saved) = std::thread::scope(|scope| {
        scope.spawn(|| {
            run::supervise(&plan, &options, for_run, &stop, &[to_view, to_store]);
            drop((view_alive, store_alive));
        });
        let saver = scope.spawn(|| store.follow(for_store, store_events, store_end));
        let (result, printed) = if live {
            let view = tui::Options { ascii: flags.ascii };
            let result =
                tui::watch(planned, view_events, &|| stop.request(), &stop.signalled, view);
            let printed = report::print(&table::whole(&result));
            result.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
            result.failures.iter().for_each(|failure| note(&headless::failure_text(failure)));
            (result, printed)
        } else {
            headless::follow(planned, view_events, view_end, !flags.json)
        };
        (result, printed, saver.join().expect("saving does not panic"))
    });

    let printed = printed
        .and_then(|()| if flags.json { report::print(&store::json(&result)) } else { Ok(()) });
    let delivered = is_printed(printed) & saved.is_ok();
    note(&report::summary(&result));
    note(&saved.map_or_else(
        |error| format!("error: {error:#}"),
        |path| format!("saved to {}", path.display()),
    ));
    Ok(match result.status {
        RunStatus::Interrupted => Exit::Signal(stop.signal()),
        _ if result.has_wrong_data() => Exit::WrongData,
        RunStatus::Complete if delivered && result.failures.is_empty() => Exit::Good,
        RunStatus::Complete if delivered => Exit::GateFailed,
        _ => Exit::CouldNotFinish,
    })
}

fn can_draw() -> bool {
    let is_dumb = std::env::var("TERM").is_ok_and(|term| term == "dumb");
    std::io::stdout().is_terminal() && std::io::stdin().is_terminal() && !is_dumb
}
