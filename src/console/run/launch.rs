//! One launch, from the ranks' first word to the last of its cases.

use std::time::Duration;

use super::admission::{Hosts, beyond_backend};
use super::ranks::Ranks;
use super::{Run, Trouble, startup};
use crate::console::launch::placement::place;
use crate::console::launch::{Invocation, invocations};
use crate::console::profile::plan::LaunchKey;
use crate::model::Rank;
use crate::model::catalogue::Pattern;
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::protocol::{Down, Hello, Job, JobPoint, Ready, Setup, ThreadLevel, Up};
use crate::model::result::{FailureKind, PointStatus};
use crate::model::setup::Launch;

/// A rank gives up on the console no sooner than this, however short the stall timeout.
const LEAST_SILENCE: Duration = Duration::from_secs(3);

/// Starts ranks and runs the open points of `cases` on them. Trouble comes with their output.
pub async fn run(
    run: &Run<'_>,
    key: &LaunchKey,
    cases: &[usize],
) -> Result<(), (Trouble, Vec<String>)> {
    let early = |kind| move |error| (Trouble::failed(kind, format!("{error:#}")), Vec::new());
    let settings = &run.plan.launch;
    let invocations = invocations(settings, key).map_err(early(FailureKind::Unavailable))?;
    run.emit(Event::Launching { backend: key.backend, ranks: key.ranks });
    let emit = |event| run.emit(event);
    let ranks = Ranks::start(&invocations, key.ranks, settings.stall_timeout, run.stop, &emit)
        .map_err(early(FailureKind::Launch))?;

    let index = run.result().launches.len();
    let mut session = Session { run, key, ranks, index };
    let outcome = session.work(&invocations[0], cases).await;
    for (rank, message) in session.ranks.take_late() {
        session.record(rank, message);
    }
    let output = session.ranks.end().await;
    if run.result().launches.len() > index {
        run.emit(Event::LaunchEnded { launch: index, output: output.clone() });
    }
    outcome.map_err(|trouble| (trouble, output))
}

struct Session<'a> {
    run: &'a Run<'a>,
    key: &'a LaunchKey,
    ranks: Ranks<'a>,
    /// Its place in the result's launches.
    index: usize,
}

impl Session<'_> {
    fn members(&self) -> usize {
        (self.key.ranks * self.key.threads) as usize
    }

    async fn work(&mut self, invocation: &Invocation, cases: &[usize]) -> Result<(), Trouble> {
        let hellos = self.ranks.gather().await?;
        let oversubscribed = self.send_setups(&hellos);
        let ready = self.open_links().await?;
        let Ready { fabric, env, clock, .. } = ready[0].clone();
        let launch = Launch {
            backend: self.key.backend,
            fabric,
            command: invocation.words.clone(),
            env,
            clock,
            ranks: ready.iter().map(|ready| ready.rank.clone()).collect(),
            oversubscribed,
            output: Vec::new(),
        };
        self.run.emit(Event::Launched(Box::new(launch.clone())));
        launch.placement_warning().into_iter().for_each(|warning| self.run.warn(warning.into()));

        let hosts = Hosts::new(&ready, self.key.threads);
        for case in cases {
            if self.run.plan.cases[*case].case.benchmark.pattern == Pattern::Startup {
                startup::report(self.run, *case, self.index, &self.ranks.joined_after, &ready);
            }
            self.run_case(*case, &launch, &hosts).await?;
        }
        self.ranks.finish().await;
        Ok(())
    }

    /// Whether any host is oversubscribed.
    fn send_setups(&self, hellos: &[Hello]) -> bool {
        let LaunchKey { backend, ref provider, ranks, threads, ref fabric, needs } = *self.key;
        let settings = &self.run.plan.launch;
        let places = place(hellos, threads, settings.bind);
        let oversubscribed = places.iter().any(|place| place.oversubscribed);
        let one_host = hellos.iter().all(|hello| hello.host == hellos[0].host);
        for (rank, place) in (0..).zip(places) {
            let setup = Setup {
                backend,
                provider: provider.clone(),
                fabric: fabric.clone(),
                needs,
                thread_level: if threads > 1 {
                    ThreadLevel::Multiple
                } else {
                    settings.thread_level
                },
                ranks,
                threads,
                one_host,
                oversubscribed,
                pins: place.pins,
                spare_cpus: place.spare_cpus,
                silence_limit: settings.stall_timeout.max(LEAST_SILENCE),
                injection: self.run.options.injection.clone().map(|(_, injection)| injection),
            };
            self.ranks.send(rank, &Down::Setup(Box::new(setup)));
        }
        oversubscribed
    }

    /// Relays the members' addresses until all are ready. Gives one answer per rank.
    async fn open_links(&mut self) -> Result<Vec<Ready>, Trouble> {
        let (mut shares, mut ready) = (Vec::new(), Vec::new());
        while ready.len() < self.members() {
            match self.ranks.next().await?.1 {
                Up::Share { member, bytes } => shares.push((member, bytes)),
                Up::Ready(member) => ready.push(*member),
                _ => {}
            }
            if shares.len() == self.members() {
                shares.sort();
                self.ranks
                    .send_all(&Down::Shared(shares.drain(..).map(|(_, bytes)| bytes).collect()));
            }
        }
        ready.sort_by_key(|member| member.rank.rank);
        ready.dedup_by_key(|member| member.rank.rank);
        Ok(ready)
    }

    async fn run_case(
        &mut self,
        index: usize,
        launch: &Launch,
        hosts: &Hosts,
    ) -> Result<(), Trouble> {
        let run = self.run;
        let mut case = run.plan.cases[index].case.clone();
        let chosen = launch.fabric.provider.as_ref().and_then(|name| name.split(';').next());
        case.provider = case.provider.or(chosen.map(String::from));
        let (points, provider) = (run.cases[index].clone(), case.provider.clone());
        run.emit(Event::CaseStarted { points, launch: self.index, provider });

        let (mut points, mut too_large) = (Vec::new(), Vec::new());
        for (id, size) in run.open_points(index) {
            if let Some(reason) = beyond_backend(&case, size, &launch.fabric) {
                run.emit(Event::Dropped { point: id, status: PointStatus::Skipped, reason });
            } else if let Some(reason) = hosts.too_little_memory(&case, size) {
                too_large.push((id, reason.clone()));
                run.emit(Event::Dropped { point: id, status: PointStatus::Failed, reason });
            } else {
                points.push(JobPoint { id, size });
            }
        }
        if let Some((point, reason)) = too_large.into_iter().next() {
            run.report(FailureKind::Unavailable, Some(point), reason);
        }
        if !points.is_empty() {
            self.ranks.send_all(&Down::Run(Box::new(Job { case, seed: run.options.seed, points })));
            let mut working = self.members();
            while working > 0 {
                match self.ranks.next().await? {
                    (_, Up::Done) => working -= 1,
                    (rank, message) => self.record(rank, message),
                }
            }
        }
        run.end_case(index);
        Ok(())
    }

    fn record(&self, rank: Rank, message: Up) {
        match message {
            Up::Measured { point, figures, checked, last } => {
                self.run.emit(Event::Measured {
                    point,
                    launch: self.index,
                    figures,
                    checked,
                    last,
                });
            }
            Up::Skipped { point, reason } => {
                self.run.emit(Event::Dropped { point, status: PointStatus::Skipped, reason });
            }
            Up::WrongData { point, from, message, damage } => {
                let host = self.ranks.host(rank).into();
                let from = from.map(|member| member / self.key.threads);
                self.run.wrong_data(point, Fault { rank, host, from, message, damage });
            }
            _ => {}
        }
    }
}
