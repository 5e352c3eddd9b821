//! A scan's state, and its launches: as many as it takes to get past what is broken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;

use super::losses::Losses;
use super::measure::Steps;
use super::recovery::Setback;
use super::roll_call::{self, Attendance};
use super::{ends, findings, resume};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::console::profile::plan::LaunchKey;
use crate::console::run::admission::{Hosts, beyond_backend};
use crate::console::run::launch::{Session, with_session};
use crate::console::run::{Run, Trouble, WRONG_DATA_REPORTS};
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::links::{By, Edge, Findings, LinkMap, MapEvent, Metric, Pair, Symptom};
use crate::model::names::some_of;
use crate::model::result::{Failure, FailureKind, PointStatus, ValidationStatus};
use crate::model::setup::Launch;
use crate::stats::suspects::Answer;

pub struct Scan<'a> {
    pub run: &'a Run<'a>,
    pub losses: Losses,
    /// By host, the pair that it has not finished.
    pub under_way: BTreeMap<usize, Edge>,
    /// The launches that have ended badly since a pair was last measured.
    pub fruitless: usize,
    pub answers: Vec<(Metric, Answer)>,
    /// What was known before this launch. It stands until the retests are done.
    pub earlier: Findings,
    /// The pairs that failed before this run. They keep their reasons until their turn comes.
    pub failed_earlier: BTreeSet<Edge>,
    /// How many launches the result had before this run.
    earlier_launches: usize,
    /// Within one host, the CPU of each row.
    cpus: Vec<usize>,
}

pub async fn run(run: &Run<'_>) -> Result<(), Trouble> {
    let (losses, under_way, answers, cpus, earlier, failed_earlier) = Default::default();
    let earlier_launches = run.result().launches.len();
    let mut scan = Scan {
        run,
        losses,
        under_way,
        fruitless: 0,
        answers,
        earlier,
        failed_earlier,
        earlier_launches,
        cpus,
    };
    scan.earlier = scan.read(|map| map.findings.clone());
    scan.failed_earlier = scan.read(|map| {
        map.pairs.iter().filter(|(_, pair)| pair.is_unreachable()).map(|(edge, _)| edge).collect()
    });
    scan.cpus = ends::settle(&scan).await?;
    // The hosts that Slurm has down are in the map, but not in the plan.
    let planned = &run.plan.launch.hosts;
    let has_plan = !planned.is_empty() && scan.read(|map| map.by) == By::Host;
    let down = scan.earlier.suspects.iter().filter(|suspect| {
        let is_left_out = matches!(&suspect.hosts[..], [host] if !planned.contains(host));
        has_plan && is_left_out && suspect.symptom == Symptom::Unreachable
    });
    let down = down.map(|suspect| (suspect.hosts.concat(), suspect.detail.clone())).collect();
    scan.leave_out_by_name(&down);
    let outcome = scan.launch_until_done().await;
    scan.conclude();
    outcome
}

impl Scan<'_> {
    pub fn read<T>(&self, reader: impl FnOnce(&LinkMap) -> T) -> T {
        reader(self.run.result().links.as_ref().expect("a scan is planned with its map"))
    }

    pub fn pair(&self, edge: Edge) -> Pair {
        self.read(|map| map.pairs.get(edge).cloned().unwrap_or(Pair::NOT_RUN))
    }

    pub fn name(&self, host: usize) -> String {
        self.read(|map| map.pairs.hosts()[host].clone())
    }

    pub fn emit(&self, event: MapEvent) {
        self.run.emit(Event::Map(event));
    }

    pub fn progress(&self, stage: String, span: [f64; 2]) {
        self.run.emit(Event::Progress { stage, span });
    }

    /// Wrong data is never forgotten.
    pub fn change(&self, edges: impl IntoIterator<Item = Edge>, change: impl Fn(&Pair) -> Pair) {
        let changed = self.read(|map| {
            let pairs = edges.into_iter().filter_map(|edge| Some((edge, map.pairs.get(edge)?)));
            let pairs = pairs.filter(|(_, pair)| !pair.has_wrong_data());
            pairs.map(|(edge, pair)| (edge, Arc::new(change(pair)))).collect()
        });
        self.emit(MapEvent::Measured(changed));
    }

    pub fn replace(&self, edges: impl IntoIterator<Item = Edge>, pair: &Pair) {
        self.change(edges, |_| pair.clone());
    }

    pub fn measured(&mut self, pairs: Vec<(Edge, Arc<Pair>)>) {
        let edges = pairs.iter().map(|(edge, _)| *edge).collect_vec();
        self.emit(MapEvent::Measured(pairs));
        for edge in edges {
            let [there, back] = self.read(|map| has_both_figures(map, edge));
            if there {
                self.fruitless = 0;
            }
            if there && back {
                self.losses.worked(edge);
            }
        }
    }

    /// What failed in an earlier run gets another chance: the host may be back.
    pub fn reopen(&mut self, step: &[Edge]) {
        let is_due = |edge: &Edge| self.failed_earlier.remove(edge) && !self.losses.has_lost(*edge);
        let due = step.iter().copied().filter(is_due).collect_vec();
        if !due.is_empty() {
            self.replace(due, &Pair::NOT_RUN);
        }
    }

    pub fn found(&self, findings: Findings) {
        self.emit(MapEvent::Found(match findings.judged {
            true => findings,
            false => {
                self.read(|map| findings::joined(map, self.earlier.clone(), findings.suspects))
            }
        }));
    }

    pub fn wrong_data(&mut self, edge: Edge, detail: String, fault: Option<Fault>) {
        let reason = fault.as_ref().map_or(detail.clone(), |fault| fault.damage.kind.to_string());
        let is_new = !self.pair(edge).has_wrong_data();
        let (validation, fault) = (Some(ValidationStatus::Failed), fault.map(Box::new));
        // A broken path can be the fastest, so its figures must not stand.
        self.replace([edge], &Pair { validation, fault, ..Pair::failed(&reason) });
        let kind = FailureKind::WrongData;
        let reports = self.run.result().failures.iter().filter(|f| f.kind == kind).count();
        if is_new && reports < WRONG_DATA_REPORTS {
            let title = self.read(|map| format!("wrong data: {}", map.pairs.name(edge)));
            self.run.emit(Event::Failure(Failure {
                kind,
                title,
                detail,
                repeat: None,
                point: None,
            }));
        }
    }

    pub fn leave_out(&mut self, host: usize, reason: String) {
        let name = self.name(host);
        self.run.warn(format!("the scan goes on without {name}: {reason}"));
        let partners = 0..self.read(|map| map.pairs.hosts().len());
        let edges = partners.flat_map(|partner| [(host, partner), (partner, host)]);
        let open = edges.filter(|edge| self.pair(*edge).is_open()).collect_vec();
        self.replace(open, &Pair::failed(&format!("{name} is unreachable")));
        self.losses.out.insert(host, reason);
        self.found(self.read(|map| {
            let mut findings = findings::of(map, &self.losses.out, &[]);
            // The pairs that have failed may yet be laid on a host, or work after all.
            findings.suspects.retain(|suspect| suspect.hosts.len() == 1);
            findings
        }));
    }

    pub fn leave_out_by_name(&mut self, reasons: &BTreeMap<String, String>) {
        for (name, reason) in reasons {
            if let Some(host) = self.read(|map| map.pairs.hosts().iter().position(|h| h == name)) {
                self.leave_out(host, reason.clone());
            }
        }
    }

    pub fn leave_out_the_unreachable(&mut self) {
        for (host, witnesses) in self.losses.unreachable() {
            let witnesses = witnesses.iter().map(|witness| self.name(*witness)).join(" and ");
            self.leave_out(
                host,
                format!("it does not get through to {witnesses}, which reach others"),
            );
        }
    }

    pub fn has_figures(&self) -> bool {
        self.read(|map| map.figures(Metric::Latency).next().is_some())
    }

    async fn launch_until_done(&mut self) -> Result<(), Trouble> {
        loop {
            let all = 0..self.read(|map| map.pairs.hosts().len());
            let hosts = all.filter(|host| !self.losses.out.contains_key(host)).collect_vec();
            if hosts.len() < 2 {
                let message = "no two hosts are left to measure between".into();
                return Err(Trouble::failed(FailureKind::Launch, message));
            }
            let (settings, key) = self.launch_of(&hosts);
            let (run, mut setback) = (self.run, Setback::Other);
            let work = async |session: &mut Session| self.work(session, &hosts, &mut setback).await;
            match with_session(run, &settings, &key, work).await {
                Ok(()) => return Ok(()),
                Err(_) if run.stop.is_requested() => return Err(Trouble::Interrupted),
                Err((trouble, output)) => {
                    self.recover(trouble, setback, output, hosts.len()).await?
                }
            }
        }
    }

    fn launch_of(&self, hosts: &[usize]) -> (LaunchSettings, LaunchKey) {
        let mut settings = self.run.plan.launch.clone();
        match self.read(|map| map.by) {
            By::Host => settings.hosts = hosts.iter().map(|host| self.name(*host)).collect(),
            By::Rank => {}
            By::Core | By::Numa => {
                settings.cpus = hosts.iter().map(|row| self.cpus[*row]).collect()
            }
        }
        if self.read(|map| map.by) != By::Host {
            ends::keep_to_one_host(self.run, &mut settings);
        }
        (settings, LaunchKey { ranks: hosts.len() as u32, ..self.run.plan.cases[0].launch_key() })
    }

    /// `setback` tells how far it came, and who was in the way.
    async fn work(
        &mut self,
        session: &mut Session<'_>,
        hosts: &[usize],
        setback: &mut Setback,
    ) -> Result<(), Trouble> {
        let names = hosts.iter().map(|host| self.name(*host)).collect_vec();
        let hellos = match session.gather().await {
            Err(trouble @ Trouble::Failed { .. }) if self.read(|map| map.by) == By::Host => {
                *setback = Setback::Gathering(Attendance::take(session, &names).await);
                return Err(trouble);
            }
            gathered => gathered?,
        };
        let places =
            roll_call::places(&names, &hellos.iter().collect_vec(), session.recipe.launcher);
        let hosts = places.iter().map(|place| hosts[*place]).collect_vec();
        let has_failed = |edge| self.pair(edge).status == PointStatus::Failed;
        let (a, b) = self.losses.opening_pair(&hosts, has_failed);
        let mut is_open = false;
        let accept = |launch: &Launch| {
            is_open = true;
            self.refuse_another_path(launch)
        };
        let opened = session.open(&hellos, Some([a as u32, b as u32]), accept).await;
        if !is_open {
            *setback = Setback::opening(session, &hosts, (hosts[a], hosts[b]));
        }
        let (launch, ready) = opened?;
        self.admit(&launch, &Hosts::new(&ready, 1))?;

        self.under_way.clear();
        let mut steps = Steps { scan: self, session, hosts: &hosts };
        let outcome = steps.all().await;
        for (rank, message) in steps.session.ranks.take_late() {
            steps.record(rank, message);
        }
        outcome.inspect_err(|_| *setback = Setback::measuring(session, &hosts))?;
        session.finish().await;
        Ok(())
    }

    fn refuse_another_path(&self, launch: &Launch) -> Result<(), Trouble> {
        let (launches, by) = (&self.run.result().launches, self.read(|map| map.by));
        let is_resuming = launches.len() == self.earlier_launches;
        let unlike =
            launches.first().and_then(|first| resume::unlike(first, launch, by, is_resuming));
        unlike.map_or(Ok(()), |unlike| {
            let message = format!("{unlike}. A map cannot mix the two: start a new scan");
            Err(Trouble::failed(FailureKind::Unavailable, message))
        })
    }

    /// Notes what the library has chosen, and refuses what it or the hosts cannot take.
    fn admit(&self, launch: &Launch, memory: &Hosts) -> Result<(), Trouble> {
        let mut map = self.read(LinkMap::clone);
        for probe in [&mut map.latency, &mut map.bandwidth] {
            let (case, size) = (&mut probe.case, probe.size);
            let refusal = beyond_backend(case, size, &launch.fabric);
            if let Some(reason) = refusal.or_else(|| memory.too_little_memory(case, size)) {
                return Err(Trouble::failed(FailureKind::Unavailable, reason));
            }
            let chosen = launch.fabric.provider.as_ref().and_then(|name| name.split(';').next());
            case.provider = case.provider.take().or(chosen.map(String::from));
            case.fabric.endpoint = launch.fabric.endpoint;
        }
        self.emit(MapEvent::Planned(Box::new(map)));
        Ok(())
    }

    /// A slow pair without a trial has not passed, and neither has a scan that leaves one.
    fn own_up_to_the_untried(&self) {
        for (metric, Answer { untried, .. }) in
            self.answers.iter().filter(|(_, answer)| !answer.untried.is_empty())
        {
            let measured =
                untried.iter().copied().filter(|e| self.pair(*e).status == PointStatus::Ok);
            let measured = measured.collect_vec();
            self.change(measured, |pair| Pair { status: PointStatus::Partial, ..pair.clone() });
            let pairs = findings::pairs_text(untried.len());
            let text = format!("{pairs} more are slow in {metric}, too many to retest alone");
            match self.read(|map| map.findings.suspects.is_empty()) {
                true => self.run.report(
                    FailureKind::Unavailable,
                    None,
                    text + ". Scan fewer hosts, or with --serial",
                ),
                false => self.run.warn(text),
            }
        }
    }

    fn conclude(&self) {
        self.found(self.read(|map| findings::of(map, &self.losses.out, &self.answers)));
        if self.answers.is_empty() {
            return;
        }
        self.own_up_to_the_untried();
        let lossy = self.read(|map| {
            let lossy = map.pairs.iter().filter(|(_, pair)| pair.lossy);
            some_of(lossy.map(|(edge, _)| map.pairs.name(edge)))
        });
        if !lossy.is_empty() {
            self.run
                .warn(format!("{lossy} lost datagrams, and the figures leave those batches out"));
        }
        let of_figures =
            Metric::ALL.map(|metric| self.read(|map| findings::missed_limit(map, metric)));
        let of_fabric = self.run.plan.cases.iter().flat_map(|planned| {
            let launches = &self.run.result().launches;
            launches.iter().find_map(|launch| planned.require.missed_by_fabric(&launch.fabric))
        });
        for detail in of_figures.into_iter().flatten().chain(of_fabric).unique().collect_vec() {
            self.run.report(FailureKind::Requirement, None, detail);
        }
    }
}

/// There, and back.
fn has_both_figures(map: &LinkMap, (from, to): Edge) -> [bool; 2] {
    [(from, to), (to, from)]
        .map(|edge| map.pairs.get(edge).is_some_and(|pair| pair.status == PointStatus::Ok))
}

#[cfg(test)]
mod tests {
    use super::super::sample;
    use super::*;

    #[test]
    fn a_latency_alone_does_not_show_that_a_pair_works() {
        let mut map = sample::map(3, 1, |_| 1.0);
        let small_only =
            Pair { status: PointStatus::Partial, latency_ns: Some(1e3), ..Pair::NOT_RUN };
        map.pairs.set((1, 0), Arc::new(small_only));
        let shown = [(0, 1), (1, 0), (1, 2)].map(|edge| has_both_figures(&map, edge));
        assert_eq!(shown, [[true, false], [false, true], [true, true]]);
    }
}
