//! One launch, from the ranks' first word to the last of its cases.

use std::time::Duration;

use itertools::Itertools;

use super::admission::{Hosts, beyond_backend};
use super::passes::Pass;
use super::ranks::Ranks;
use super::recorder::Recorder;
use super::{Run, Trouble, gpus, startup, warnings};
use crate::console::launch::placement::{Place, place};
use crate::console::launch::{Recipe, command_line, recipe};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::console::profile::plan::LaunchKey;
use crate::model::case::Case;
use crate::model::catalogue::Pattern;
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::gpu::{GpuNeeds, GpuSetup};
use crate::model::protocol::{Down, Hello, Job, JobPoint, Ready, Setup, ThreadLevel, Up};
use crate::model::result::{FailureKind, PointStatus};
use crate::model::setup::Launch;
use crate::model::{Member, Rank};

/// A rank gives up on the console no sooner than this, however short the stall timeout.
const LEAST_SILENCE: Duration = Duration::from_secs(3);

/// Starts ranks and runs the open points of `cases` on them. Trouble comes with their output.
pub async fn run(
    run: &Run<'_>,
    key: &LaunchKey,
    cases: &[usize],
    pass: Pass,
) -> Result<(), (Trouble, Vec<String>)> {
    let work = async |session: &mut Session| {
        let mut recorder = Recorder::new(run, session.index, pass);
        let outcome = session.work(cases, &mut recorder).await;
        for (rank, message) in session.ranks.take_late() {
            session.record(rank, message, &mut recorder);
        }
        recorder.flush();
        outcome
    };
    with_session(run, run.plan.settings(key), key, work).await
}

/// Starts ranks, lets `work` have them, and ends them.
pub async fn with_session<T>(
    run: &Run<'_>,
    settings: &LaunchSettings,
    key: &LaunchKey,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Trouble>,
) -> Result<T, (Trouble, Vec<String>)> {
    let early = |kind| move |error| (Trouble::failed(kind, format!("{error:#}")), Vec::new());
    let recipe =
        recipe(settings, key, &run.site.borrow()).map_err(early(FailureKind::Unavailable))?;
    run.emit(Event::Launching { backend: key.backend, ranks: key.ranks });
    let emit = |event| run.emit(event);
    let firewalled = run.site.borrow().firewalled;
    let ranks = Ranks::start(&recipe, firewalled, settings.stall_timeout, run.stop, &emit)
        .map_err(early(FailureKind::Launch))?;

    let index = run.result().launches.len();
    let gpu_needs = vec![key.gpu.clone(); key.ranks as usize];
    let mut session = Session { run, settings, key, recipe: &recipe, ranks, index, gpu_needs };
    let outcome = work(&mut session).await;
    let output = session.ranks.end().await;
    if run.result().launches.len() > index {
        run.emit(Event::LaunchEnded { launch: index, output: output.clone() });
    }
    outcome.map_err(|trouble| (trouble, output))
}

pub struct Session<'a> {
    run: &'a Run<'a>,
    settings: &'a LaunchSettings,
    key: &'a LaunchKey,
    pub recipe: &'a Recipe,
    pub ranks: Ranks<'a>,
    /// Its place in the result's launches.
    index: usize,
    /// By rank.
    gpu_needs: Vec<Option<GpuNeeds>>,
}

impl Session<'_> {
    fn members(&self) -> usize {
        (self.key.ranks * self.key.threads) as usize
    }

    pub async fn gather(&mut self) -> Result<Vec<Hello>, Trouble> {
        let hellos = self.ranks.gather().await?;
        if self.ranks.had_to_be_called() {
            self.run.site.borrow_mut().firewalled = true;
            if self.recipe.fails_behind_firewall {
                return Err(Trouble::StartOver);
            }
        }
        Ok(hellos)
    }

    /// Sets the ranks up, and waits until their links are open. See [`Setup::first_pair`].
    /// A launch that `accept` refuses stays out of the result.
    pub async fn open(
        &mut self,
        hellos: &[Hello],
        first_pair: Option<[Member; 2]>,
        accept: impl FnOnce(&Launch) -> Result<(), Trouble>,
    ) -> Result<(Launch, Vec<Ready>), Trouble> {
        let places = self
            .places(hellos)
            .map_err(|error| Trouble::failed(FailureKind::Launch, format!("{error:#}")))?;
        let oversubscribed = places.iter().any(|place| place.oversubscribed);
        let nics: Vec<_> = places.iter().map(|place| place.nic.clone()).collect();
        self.send_setups(hellos, places, oversubscribed, first_pair);
        let ready = self.open_links().await.map_err(|trouble| self.naming_the_launcher(trouble))?;
        let Ready { fabric, env, clock, .. } =
            ready[first_pair.map_or(0, |[first, _]| first as usize)].clone();
        let launch = Launch {
            backend: self.key.backend,
            variant: self.key.variant.clone(),
            fabric,
            launcher: self.recipe.launcher.into(),
            command: self.recipe.invocations[0].words.clone(),
            slurm_job: self.run.site.borrow().job.as_ref().map(|job| job.id.clone()),
            env,
            clock: Some(clock),
            ranks: ready.iter().map(|ready| ready.rank.clone()).collect(),
            oversubscribed,
            output: Vec::new(),
        };
        accept(&launch)?;
        self.run.emit(Event::Launched(Box::new(launch.clone())));
        warnings::about(&launch, &ready, &nics)
            .into_iter()
            .for_each(|warning| self.run.warn(warning));
        Ok((launch, ready))
    }

    async fn work(&mut self, cases: &[usize], recorder: &mut Recorder<'_>) -> Result<(), Trouble> {
        let planned = &self.run.plan.cases;
        self.gpu_needs =
            gpus::needs_by_rank(cases.iter().map(|case| &planned[*case].case), self.key.ranks);
        let hellos = self.gather().await?;
        let (launch, ready) = self.open(&hellos, None, |_| Ok(())).await?;
        let hosts = Hosts::new(&ready, self.key.threads);
        let mut is_untried = true;
        while recorder.begin_sweep(cases) {
            for case in cases {
                if let Some(reason) = gpus::missing(&self.run.plan.cases[*case].case, &ready) {
                    self.run.unavailable(&[*case], reason);
                    continue;
                }
                if self.run.plan.cases[*case].case.benchmark.pattern == Pattern::Startup {
                    let figures = startup::figures(&self.ranks.joined_after, &ready);
                    recorder.measured_once(*case, figures);
                }
                if std::mem::take(&mut is_untried) {
                    (self.try_memory(&planned[*case].case).await)
                        .map_err(|trouble| gpus::after_trial(trouble, &launch.fabric.library))?;
                }
                (self.run_case(*case, &launch, &hosts, &ready, recorder).await)
                    .map_err(|trouble| gpus::explain_crash(trouble, &planned[*case].case))?;
            }
        }
        self.finish().await;
        Ok(())
    }

    /// The cases of a launch hand the library the same kinds of memory, so one speaks for all.
    async fn try_memory(&mut self, case: &Case) -> Result<(), Trouble> {
        let Some(ends) = gpus::trial_ends(case) else { return Ok(()) };
        self.ranks.send_all(&Down::TryMemory(ends));
        let mut working = self.members();
        while working > 0 {
            match self.ranks.next().await? {
                (_, Up::Done) => working -= 1,
                (rank, Up::UsedTcp { bytes }) => self.used_tcp(rank, bytes),
                _ => {}
            }
        }
        Ok(())
    }

    pub async fn finish(&mut self) {
        if let Some(trouble) = self.ranks.finish().await {
            self.run.warn(format!("after the last point, {trouble}"));
        }
    }

    fn places(&self, hellos: &[Hello]) -> anyhow::Result<Vec<Place>> {
        let Recipe { layout, launcher, invocations, .. } = self.recipe;
        let doubt = layout.verify(hellos, *launcher != "ssh").map_err(|error| {
            anyhow::anyhow!(
                "{error}. Check `hosts`, and the `args` for {}",
                invocations[0].words[0]
            )
        })?;
        doubt.into_iter().for_each(|warning| self.run.warn(warning));
        place(hellos, self.key.threads, self.settings)
    }

    /// A library that does not start is most often one that its launcher does not fit.
    fn naming_the_launcher(&self, mut trouble: Trouble) -> Trouble {
        if let (Trouble::Failed { message, .. }, Some(library)) =
            (&mut trouble, &self.recipe.library)
        {
            let command = command_line(&self.recipe.invocations[0].words);
            *message += &format!("\n{library} was started by: {command}");
        }
        trouble
    }

    fn send_setups(
        &self,
        hellos: &[Hello],
        places: Vec<Place>,
        oversubscribed: bool,
        first_pair: Option<[Member; 2]>,
    ) {
        let LaunchKey { backend, ref provider, ranks, threads, ref fabric, needs, .. } = *self.key;
        let settings = self.settings;
        // Two hosts that were set up by hand may well have the same name.
        let one_host = hellos
            .iter()
            .all(|hello| (&hello.host, &hello.aliases) == (&hellos[0].host, &hellos[0].aliases));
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
                nic: place.nic,
                first_pair,
                any_direct: self.key.gpu.as_ref().is_some_and(|needs| !needs.direct.is_empty()),
                gpu: self.gpu_needs[rank as usize].clone().map(|needs| GpuSetup {
                    needs,
                    choice: place.gpu,
                    assume_cuda_aware: settings.assume_cuda_aware,
                }),
                silence_limit: settings.stall_timeout.max(LEAST_SILENCE),
                injection: self.run.options.injection.clone().map(|(_, injection)| injection),
            };
            self.ranks.send(rank, Down::Setup(Box::new(setup)));
        }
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
        // Of a rank's threads, only one may have found the transport.
        ready.sort_by_key(|member| (member.rank.rank, member.fabric.transport_from.is_none()));
        ready.dedup_by_key(|member| member.rank.rank);
        Ok(ready)
    }

    async fn run_case(
        &mut self,
        index: usize,
        launch: &Launch,
        hosts: &Hosts,
        ready: &[Ready],
        recorder: &mut Recorder<'_>,
    ) -> Result<(), Trouble> {
        let run = self.run;
        run.skip_as_asked();
        let mut case = run.plan.cases[index].case.clone();
        let chosen = launch.fabric.provider.as_ref().and_then(|name| name.split(';').next());
        case.provider = case.provider.or(chosen.map(String::from));
        let (points, provider) = (run.cases[index].clone(), case.provider.clone());
        let endpoint = launch.fabric.endpoint;
        if recorder.is_first_sweep() {
            run.emit(Event::CaseStarted { points, launch: self.index, provider, endpoint });
        }

        let (mut points, mut too_large) = (Vec::new(), Vec::new());
        for (id, size) in run.open_points(index) {
            let beyond_gpu = gpus::too_little_memory(&case, size, ready);
            let may_lack = beyond_gpu.clone().filter(|_| run.plan.cases[index].optional);
            if let Some(reason) = beyond_backend(&case, size, &launch.fabric).or(may_lack) {
                run.drop_point(id, PointStatus::Skipped, &reason);
            } else if let Some(reason) = beyond_gpu.or_else(|| hosts.too_little_memory(&case, size))
            {
                too_large.push((id, reason.clone()));
                run.drop_point(id, PointStatus::Failed, &reason);
            } else {
                points.push(JobPoint { id, size });
            }
        }
        if let Some((point, reason)) = too_large.into_iter().next() {
            run.report(FailureKind::Unavailable, Some(point), reason);
        }
        if !points.is_empty() {
            self.ranks.send_all(&Down::Run(Box::new(Job {
                case,
                seed: run.options.seed,
                points,
                pair: None,
            })));
            self.ranks.case = Some(index);
            let mut working = self.members();
            while working > 0 {
                match self.ranks.next().await? {
                    (_, Up::Done) => working -= 1,
                    (rank, message) => self.record(rank, message, recorder),
                }
            }
        }
        recorder.flush();
        run.leave_case(index);
        Ok(())
    }

    pub fn used_tcp(&self, rank: Rank, bytes: u64) {
        let fabric = self.run.result().launches[self.index].fabric.clone();
        if !fabric.uses_tcp() {
            let seen = format!("rank {rank} received {bytes} B over TCP during a case");
            let from = fabric.transport_from.iter().chain([&seen]).join("; then ");
            let transport = format!("{}+tcp", fabric.transport);
            self.run.warn(format!("the transport is not {} alone: {seen}", fabric.transport));
            self.run.emit(Event::TransportSeen { launch: self.index, transport, from });
        }
    }

    fn record(&self, rank: Rank, message: Up, recorder: &mut Recorder) {
        match message {
            Up::Measured { point, figures, checked, last } => {
                recorder.measured(point, figures, checked, last);
            }
            Up::Skipped { point, reason } => {
                self.run.drop_point(point, PointStatus::Skipped, &reason);
            }
            Up::UsedTcp { bytes } => self.used_tcp(rank, bytes),
            Up::WrongData { point, from, message, damage } => {
                let host = self.ranks.host(rank).into();
                let from = from.map(|member| member / self.key.threads);
                self.run.wrong_data(point, Fault { rank, host, from, message, damage });
            }
            _ => {}
        }
    }
}
