//! `fabscope step`: runs the rounds of the search for a step's exact size.

use std::ops::RangeInclusive;
use std::sync::mpsc::channel;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use itertools::Itertools;

use super::cli::{Cli, Command, RunFlags};
use super::command::{self, Exit};
use super::launch::{command_line, first_usable};
use super::layers::search::{self, Found};
use super::layers::{self, Layer};
use super::profile::Profile;
use super::profile::plan::Plan;
use super::report::{self, headless, note, table};
use super::request::{Outcome, Request};
use super::run;
use super::run::stop::Stop;
use super::store::{self, Store};
use crate::model::case::Backend;
use crate::model::result::{PointStatus, RunResult, RunStatus};
use crate::model::units::size_text;
use crate::stats::steps::Step;

pub const ENDED_EARLY: &str = "the search ended early: a round failed, or gave no intervals";

/// Writes the commands that look into the steps of a result.
pub struct Commands(Plan);

impl Commands {
    /// `None` for a result that fabscope did not measure.
    pub fn of(result: &RunResult) -> Option<Commands> {
        let profile = Profile::from_saved(&result.name, &result.profile).ok()?;
        profile.plan(&|_| Backend::Tcp).ok().map(Commands)
    }

    pub fn arguments(&self, layer: &Layer, step: &Step) -> Option<Vec<String>> {
        let (point, sizes) =
            (layer.points.get(&step.after.size)?, [step.before.size, step.after.size]);
        let planned = self.0.cases.get(point.case_index)?;
        let mut words = (planned.case.benchmark == point.case.benchmark)
            .then(|| self.0.arguments_for(point.case_index, &sizes))?;
        words[0] = "step".into();
        Some(words)
    }

    pub fn line(&self, layer: &Layer, step: &Step) -> Option<String> {
        Some(format!("fabscope {}", command_line(&self.arguments(layer, step)?)))
    }
}

pub struct Search {
    plan: Plan,
    options: run::Options,
    range: RangeInclusive<u64>,
}

impl Search {
    /// An error is bad input.
    pub fn new(Request { mut plan, options, .. }: Request) -> Result<Search> {
        let is_plain = options.baseline.is_none() && options.soak.is_none();
        ensure!(is_plain, "`step` takes no --baseline and no --duration");
        let [planned] = &plan.cases[..] else {
            let some = plan.cases.iter().take(4).map(|planned| &planned.case).join("; ");
            bail!(
                "`step` searches one case, not {} ({some}). Choose with --case",
                plan.cases.len()
            );
        };
        let ends = planned.sizes.iter().copied().minmax().into_option();
        let Some((first, last)) = ends.filter(|(first, last)| first < last) else {
            bail!("`step` needs a size on each side of the step, as in --sizes 8K,16K");
        };
        if let Some(reason) = [first, last].into_iter().find_map(|size| planned.case.refusal(size))
        {
            bail!("{}: {reason}", planned.case);
        }
        // Pooled launches would widen the intervals by what differs between launches.
        let variants = plan.variants.iter_mut().map(|variant| &mut variant.launch);
        variants.chain([&mut plan.launch]).for_each(|settings| settings.launches = Some(1));
        Ok(Search { plan, options, range: first..=last })
    }

    fn grain(&self) -> u64 {
        self.plan.cases[0].case.grain()
    }

    fn round(&self, sizes: Vec<u64>) -> (Plan, RunResult) {
        let mut plan = self.plan.clone();
        plan.cases[0].sizes = sizes;
        let planned = run::planned(&plan, &self.options);
        (plan, planned)
    }

    fn first_round(&self) -> (Plan, RunResult) {
        self.round(search::sizes(&self.range, self.grain()))
    }

    /// Gives the last round's result, and what was found unless that round went wrong.
    pub fn run(&self, stop: &Stop, progress: impl Fn(String)) -> (RunResult, Option<Found>) {
        let (mut result, mut rounds) = (self.first_round().1, 1..);
        let found = search::search(self.range.clone(), self.grain(), |range, sizes| {
            let [first, last] = [range.start(), range.end()].map(|size| size_text(*size));
            progress(format!("round {}: {first} to {last}", rounds.next().unwrap_or_default()));
            let ((plan, planned), (sender, events)) = (self.round(sizes), channel());
            result = planned.clone();
            run::supervise(&plan, &self.options, planned, stop, &[sender]);
            events.try_iter().for_each(|event| result.apply(&event));
            let ends_are_measured = result.points.iter().all(|point| {
                point.status == PointStatus::Ok
                    || ![range.start(), range.end()].contains(&&point.size)
            });
            let is_sound = result.status == RunStatus::Complete && result.failures.is_empty();
            let curve = result.points.iter().filter_map(layers::sample).collect_vec();
            (is_sound && ends_are_measured && curve.len() > 1).then_some(curve).ok_or(())
        });
        (result, found.ok())
    }
}

/// Runs the arguments of a `fabscope step` without printing. Gives the verdict, and the last round
/// unless none was launched.
pub fn unattended(words: Vec<String>, stop: &Stop) -> (Result<String>, Option<Outcome>) {
    let prepare = || {
        let cli = Cli::try_parse_from(["fabscope".into()].into_iter().chain(words))?;
        let Some(Command::Step { flags, .. }) = cli.command else { bail!("it is no search") };
        let search = Search::new(Request::new(None, &flags, &first_usable)?)?;
        Ok((Store::create(None, false, &search.first_round().1)?, search))
    };
    let (store, search) = match prepare() {
        Ok(prepared) => prepared,
        Err(error) => return (Err(error), None),
    };
    let (result, found) = search.run(stop, drop);
    let saved = store.finish(&result);
    let failure = result.failures.first().map(headless::failure_text);
    let verdict =
        found.with_context(|| failure.unwrap_or(ENDED_EARLY.into())).map(|found| match &saved {
            Ok(path) => format!("{found}\nits last round is saved in {}", path.display()),
            Err(error) => format!("{found}\n{error:#}"),
        });
    (verdict, Some(Outcome { result, saved }))
}

pub fn main(profile: Option<&str>, flags: &RunFlags) -> Result<Exit> {
    let search = Search::new(Request::new(profile, flags, &first_usable)?)?;
    let (plan, planned) = search.first_round();
    if flags.dry_run {
        let text =
            if flags.json { store::json(&planned) } else { report::dry_run::text(&plan, None) };
        return command::print(&text);
    }
    let stop = Stop::on_signals()?;
    let store = Store::create(flags.output.as_deref(), flags.force, &planned)?;
    let (result, found) = search.run(&stop, |round| note(&round));
    let saved = store.finish(&result);

    let verdict = found.as_ref().map_or(ENDED_EARLY.into(), Found::to_string);
    let printed = report::print(&match flags.json {
        true => store::json(&result),
        false => format!("{}# {verdict}\n", table::whole(&result)),
    });
    report::note_troubles(&result);
    let exit = command::conclude(&Outcome { result, saved }, printed, &stop);
    if flags.json {
        note(&verdict);
    }
    Ok(match found {
        Some(Found::NoStep(_)) if exit == Exit::Good => Exit::GateFailed,
        None if exit == Exit::Good => Exit::CouldNotFinish,
        _ => exit,
    })
}
