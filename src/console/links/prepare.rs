//! From flags, a profile or a saved scan to a plan and a map that is yet to be measured.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{ends, findings};
use crate::console::cli::LinksFlags;
use crate::console::launch::layout::same_name;
use crate::console::launch::{self, Site, allocation};
use crate::console::profile::Profile;
use crate::console::profile::launch_keys::{LaunchSettings, Launcher};
use crate::console::profile::plan::{Plan, PlannedCase};
use crate::console::{request, run, store};
use crate::model::case::{Case, Memory};
use crate::model::links::{By, Findings, LinkMap, Probe};
use crate::model::result::{FailureKind, RunResult, RunStatus};

const DEFAULT_MARGIN: f64 = 0.1;
/// The launch keys that the figures depend on.
const KEYS_OF_THE_PATH: [&str; 5] = ["env", "nics", "bind", "cpus", "thread_level"];

pub fn scan(flags: &LinksFlags) -> Result<(Plan, run::Options, RunResult)> {
    let LinksFlags { run: common, .. } = flags;
    ensure!(
        common.case.is_empty() && common.baseline.is_none() && common.duration.is_none(),
        "a scan takes no --case, --baseline or --duration. `fabscope compare` takes two maps"
    );
    ensure!(common.margin.is_none_or(|margin| margin < 1.0), "--margin must be under 100%");
    let mut saved = flags.resume.as_deref().map(unfinished).transpose()?;
    let mut profile = match (&saved, &flags.profile) {
        (Some(saved), _) => Profile::from_saved(&saved.name, &saved.profile)?,
        (_, Some(name)) => Profile::load(name)?,
        _ => Profile::parse("links", "")?,
    };
    let as_loaded = profile.launch.clone();
    common.overrides.list().iter().try_for_each(|flag| profile.apply(flag))?;
    let changed = profile.launch.changed_from(&as_loaded);
    for key in KEYS_OF_THE_PATH {
        ensure!(
            saved.is_none() || !changed.contains_key(key),
            "--resume goes on with the saved `{key}`, and takes no flag that changes it"
        );
    }

    let site = Site::current();
    let earlier = saved.as_mut().and_then(|saved| saved.links.take());
    let hosts = match &earlier {
        // The job that had these hosts is over, perhaps.
        Some(map) if map.by == By::Host && profile.launch.hosts.is_empty() => {
            profile.launch.hosts = map.pairs.hosts().into();
            profile.launch.hosts.clone()
        }
        _ => hosts_of(&profile.launch, &site),
    };
    let sets_ranks = profile.sets_ranks() || profile.launch.connect.is_some();
    let by = earlier.as_ref().map(|map| map.by).or(flags.by);
    let by = by.unwrap_or(match hosts.len() {
        2.. => By::Host,
        0 if site.job.is_none() && profile.launch.asks_for_slurm() => By::Host,
        _ if sets_ranks => By::Rank,
        _ => By::Core,
    });
    let allocated = profile.launch.ranks_for_hosts().unwrap_or(0) as usize;
    profile.expect_dead_hosts(hosts.len().max(allocated));
    let mut plan = profile.scan_plan(&launch::first_usable)?;

    let mut map = LinkMap {
        by,
        serial: flags.serial,
        quick: flags.quick,
        margin: common.margin.unwrap_or(DEFAULT_MARGIN),
        latency: probe(
            &plan.cases[0],
            plan.cases[0].require.max_time.map(|t| t.as_nanos() as f64),
        )?,
        bandwidth: probe(&plan.cases[1], plan.cases[1].require.min_bandwidth)?,
        findings: Findings::default(),
        pairs: Default::default(),
    };
    if let Some(earlier) = earlier {
        map = resumed(earlier, map, common.margin)?;
    }
    if let Some(names) = rows(&mut plan, by, hosts, sets_ranks && saved.is_none())? {
        ends::name_rows(&mut map, names)?;
    }
    launch::check_plan(&plan, &site)?;

    let mut options = request::options(common, map.pairs.hosts().len().max(2) as u32)?;
    let planned = RunResult { points: Vec::new(), ..run::planned(&plan, &options) };
    let mut planned = match saved {
        Some(saved) => RunResult { profile: planned.profile, ..saved },
        None => planned,
    };
    options.seed = planned.seed;
    if by == By::Host && allocation::request(&plan, &site)?.is_some() {
        leave_out_what_slurm_has_down(&mut plan, &mut map)?;
    }
    planned.links = Some(map);
    Ok((plan, options, planned))
}

fn hosts_of(settings: &LaunchSettings, site: &Site) -> Vec<String> {
    let job = site.job.as_ref().filter(|_| settings.launcher != Launcher::Local);
    match job.filter(|_| settings.hosts.is_empty() && settings.connect.is_none()) {
        Some(job) => job.hosts.clone(),
        None => settings.hosts.clone(),
    }
}

fn probe(planned: &PlannedCase, limit: Option<f64>) -> Result<Probe> {
    let (case, size) = (Case { ranks: 2, ..planned.case.clone() }, planned.sizes[0]);
    ensure!(case.memory == Memory::HOST, "a scan measures host memory, not {}", case.memory);
    match case.refusal(size) {
        Some(reason) => bail!("{case}: {reason}"),
        None => Ok(Probe { case, size, limit }),
    }
}

/// The names of the rows, if they are known before anything starts.
fn rows(
    plan: &mut Plan,
    by: By,
    hosts: Vec<String>,
    sets_ranks: bool,
) -> Result<Option<Vec<String>>> {
    let (settings, ranks) = (&plan.launch, plan.cases[0].case.ranks as usize);
    if by != By::Host {
        ensure!(settings.hosts.len() < 2, "a map by {by} is of one host, but `hosts` names more");
        ensure!(
            by == By::Rank || !sets_ranks,
            "a map by {by} takes no `ranks`: `cpus` picks its rows"
        );
        return Ok((by == By::Rank).then(|| (0..ranks).map(|rank| format!("rank{rank}")).collect()));
    }
    ensure!(
        settings.ranks_per_host.unwrap_or(1) == 1
            && !(sets_ranks && ranks != hosts.len() && !hosts.is_empty()),
        "a map of hosts has one rank on each: leave out `ranks` and `ranks_per_host`"
    );
    if hosts.is_empty() {
        ensure!(settings.asks_for_slurm(), "a map by host needs --hosts, or a Slurm allocation");
        plan.launch.ranks_per_host = Some(1);
        return Ok(None);
    }
    set_ranks(plan, hosts.len());
    Ok(Some(hosts))
}

fn set_ranks(plan: &mut Plan, ranks: usize) {
    plan.cases.iter_mut().for_each(|planned| planned.case.ranks = ranks.max(2) as u32);
}

/// An allocation that names such a node would never be granted.
fn leave_out_what_slurm_has_down(plan: &mut Plan, map: &mut LinkMap) -> Result<()> {
    let down = allocation::nodes_out_of_service();
    let reason =
        |host: &String| Some(down.iter().find(|(node, _)| same_name(node, host))?.1.clone());
    let out =
        map.pairs.hosts().iter().enumerate().filter_map(|(at, host)| Some((at, reason(host)?)));
    let out = out.map(|(host, state)| (host, format!("Slurm has it as {state}"))).collect();
    let mut found = findings::of(map, &out, &[]);
    found.suspects.retain(|suspect| suspect.hosts.iter().all(|host| reason(host).is_some()));
    let found = findings::joined(map, found, Vec::new());
    let names = found.exclude.clone().unwrap_or_default();
    if !out.is_empty() {
        plan.launch.hosts.retain(|host| reason(host).is_none());
        ensure!(
            plan.launch.hosts.len() >= 2,
            "Slurm has {names} out of service, which leaves no pair. `--launcher ssh` goes around it"
        );
        map.findings = findings::joined(map, found, map.findings.suspects.clone());
        set_ranks(plan, plan.launch.hosts.len());
    }
    Ok(())
}

/// The saved scan as it was before it ended. Wrong data stays on its record.
fn unfinished(path: &Path) -> Result<RunResult> {
    let mut saved = store::open(path)?;
    saved.links.as_ref().with_context(|| format!("{} holds no link map", path.display()))?;
    saved.status = RunStatus::Running;
    saved.failures.retain(|failure| failure.kind == FailureKind::WrongData);
    Ok(saved)
}

/// Its suspects and failed pairs stay until the scan has measured them again.
fn resumed(mut map: LinkMap, now: LinkMap, margin: Option<f64>) -> Result<LinkMap> {
    for (saved, now) in [(&mut map.latency, now.latency), (&mut map.bandwidth, now.bandwidth)] {
        let mut case = now.case;
        case.provider = case.provider.or(saved.case.provider.clone());
        case.fabric.endpoint = case.fabric.endpoint.or(saved.case.fabric.endpoint);
        ensure!(
            (&case, now.size) == (&saved.case, saved.size),
            "--resume goes on with the saved {} at {} B, and takes no flag that changes it",
            saved.case,
            saved.size
        );
        saved.limit = now.limit;
    }
    ensure!(
        map.serial || !now.serial,
        "the saved scan ran its pairs in parallel, and --resume cannot add --serial"
    );
    map.findings.judged = false;
    Ok(LinkMap { margin: margin.unwrap_or(map.margin), ..map })
}
