//! `fabscope links`: measures every pair of hosts, and names the ones to blame.

pub mod compare;
mod ends;
mod findings;
pub mod heat;
mod losses;
mod measure;
mod prepare;
mod recovery;
mod resume;
mod roll_call;
mod rounds;
#[cfg(test)]
pub mod sample;
pub mod scan;
pub mod summary;
pub mod table;

use anyhow::Result;

use super::cli::LinksFlags;
use super::command::{self, Exit};
use super::launch::{self, Site, allocation, command_line};
use super::profile::plan::Plan;
use super::request::{Prepared, Request};
use super::run::stop::Stop;
use super::store::{self, Store};
use crate::model::links::{LinkMap, Metric};

/// An error is bad input: nothing was launched.
pub fn main(flags: LinksFlags) -> Result<Exit> {
    let (plan, options, planned) = prepare::scan(&flags)?;
    let LinksFlags { mut run, resume, .. } = flags;
    if let Some(map) = planned.links.as_ref().filter(|_| run.dry_run) {
        return command::print(&if run.json { store::json(&planned) } else { dry_run(&plan, map) });
    }
    if run.output.is_none() && resume.is_some() {
        (run.output, run.force) = (resume, true);
    }
    let stop = Stop::on_signals()?;
    let store = Store::create(run.output.as_deref(), run.force, &planned)?;
    let request = Request { plan, options, case_numbers: Vec::new() };
    command::execute(Prepared { request, planned, store }, stop, &run)
}

fn dry_run(plan: &Plan, map: &LinkMap) -> String {
    let mut lines = vec![match map.pairs.hosts().len() {
        0 => format!("a map by {}, whose rows are known once it starts", map.by),
        _ => summary::scope(map),
    }];
    lines.extend([Metric::Latency, Metric::Bandwidth].map(|metric| summary::probe(map, metric)));
    let open = |step: Vec<_>| {
        let open = step
            .into_iter()
            .filter(|edge| map.pairs.get(*edge).is_some_and(|p| p.is_open() || p.is_unreachable()));
        open.count().min(if map.serial { usize::MAX } else { 1 })
    };
    let steps: usize = rounds::steps(map.pairs.hosts().len(), map.quick).map(open).sum();
    let each = map.latency.case.time_limit_ns + map.bandwidth.case.time_limit_ns;
    if steps > 0 && map.latency.case.fixed_iterations.is_none() {
        let seconds = std::time::Duration::from_secs((steps as u64 * each).div_ceil(1_000_000_000));
        let time = humantime::format_duration(seconds);
        lines.push(format!("{steps} steps: about {time} on a fast fabric, and then the retests"));
    }
    let salloc = allocation::request(plan, &Site::current()).ok().flatten();
    lines.extend(salloc.map(|words| command_line(&words)));
    lines.push(match launch::check(&plan.launch, &plan.cases[0].launch_key()) {
        Ok(recipe) => command_line(&recipe.invocations[0].words),
        Err(error) => format!("it cannot start from here: {error:#}"),
    });
    lines.join("\n") + "\n"
}
