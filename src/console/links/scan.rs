//! A scan's state, and its launches: as many as it takes to get past what is broken.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::losses::Losses;
use super::recovery::Setback;
use super::roll_call::{self, Attendance};
use super::steps::Steps;
use super::{ends, findings};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::console::profile::plan::LaunchKey;
use crate::console::run::admission::{Hosts, beyond_backend};
use crate::console::run::launch::{Session, with_session};
use crate::console::run::{Run, Trouble};
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::links::{By, Edge, LinkMap, MapEvent, Metric, Pair, Symptom};
use crate::model::result::{Failure, FailureKind, PointStatus, ValidationStatus};
use crate::model::setup::Launch;
use crate::stats::suspects::Answer;

/// Bandwidth is judged first: it can tell sending from receiving.
pub const METRICS: [Metric; 2] = [Metric::Bandwidth, Metric::Latency];
const WRONG_DATA_REPORTS: usize = 5;

pub struct Scan<'a> {
    pub run: &'a Run<'a>,
    pub losses: Losses,
    /// By host, the pair that it has not finished.
    pub under_way: BTreeMap<usize, Edge>,
    /// The launches that have ended badly since a pair was last measured.
    pub fruitless: usize,
    pub answers: Vec<(Metric, Answer)>,
    /// Within one host, the CPU of each row.
    cpus: Vec<usize>,
}

pub async fn run(run: &Run<'_>) -> Result<(), Trouble> {
    let (losses, under_way, answers, cpus) = Default::default();
    let mut scan = Scan { run, losses, under_way, fruitless: 0, answers, cpus };
    scan.cpus = ends::settle(&scan).await?;
    // These are known to be out before anything starts.
    let down = scan.read(|map| map.findings.suspects.clone()).into_iter();
    let down = down.filter(|suspect| suspect.symptom == Symptom::Unreachable);
    scan.leave_out_by_name(&down.map(|suspect| (suspect.hosts.concat(), suspect.detail)).collect());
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

    pub fn worked(&mut self, edge: Edge) {
        self.losses.worked(edge);
        self.fruitless = 0;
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
        self.emit(MapEvent::Found(self.read(|map| {
            let mut findings = findings::of(map, &self.losses.out, &[]);
            // The pairs that have failed may yet be laid on a host, or work after all.
            findings.suspects.retain(|suspect| suspect.hosts.len() == 1);
            findings
        })));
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
        let is_sound =
            |(a, b): &Edge| self.pair((hosts[*a], hosts[*b])).status != PointStatus::Failed;
        let (a, b) =
            (0..hosts.len()).array_combinations().map(Edge::from).find(is_sound).unwrap_or((0, 1));
        let (launch, ready) = (session.open(&hellos, Some([a as u32, b as u32])).await)
            .inspect_err(|_| *setback = Setback::opening(session, &hosts, (hosts[a], hosts[b])))?;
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

    fn conclude(&self) {
        self.emit(MapEvent::Found(
            self.read(|map| findings::of(map, &self.losses.out, &self.answers)),
        ));
        if self.answers.is_empty() {
            return;
        }
        let of_figures = METRICS.map(|metric| self.read(|map| findings::missed_limit(map, metric)));
        let of_fabric = self.run.plan.cases.iter().flat_map(|planned| {
            let launches = &self.run.result().launches;
            launches.iter().find_map(|launch| planned.require.missed_by_fabric(&launch.fabric))
        });
        for detail in of_figures.into_iter().flatten().chain(of_fabric).unique().collect_vec() {
            self.run.report(FailureKind::Requirement, None, detail);
        }
    }
}
