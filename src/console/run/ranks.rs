//! The ranks of one launch, under watch: their messages in order, or the trouble that ends them.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::time::{Interval, MissedTickBehavior};

use super::cause::{self, Sign};
use super::control::Links;
use super::hub::Incoming;
use super::stop::Stop;
use super::watchdog::{Stall, Watchdog};
use super::{Emit, Trouble};
use crate::console::launch::Recipe;
use crate::console::launch::processes::Processes;
use crate::model::Rank;
use crate::model::event::{Event, Waiting};
use crate::model::names::some_of;
use crate::model::protocol::{Down, Hello, Up};
use crate::model::result::FailureKind;
use crate::net::host_name;

/// When one rank dies its peers fail too. Their word may come first, so the rest is awaited.
const AFTERMATH: Duration = Duration::from_millis(150);
/// A killed process loses its memory, which peers notice, well before its link closes.
const TO_ANSWER: Duration = Duration::from_secs(2);
/// Profilers write their output in `MPI_Finalize`.
const TO_FINALIZE: Duration = Duration::from_secs(10);

pub struct Ranks<'a> {
    links: Links,
    processes: Processes,
    recipe: &'a Recipe,
    joined: Vec<Option<Hello>>,
    absent: usize,
    started: Instant,
    /// How long each rank took to dial in.
    pub joined_after: Vec<Duration>,
    /// Their links have closed, so their process ids may be someone else's by now.
    gone: HashSet<Rank>,
    /// Heard during the aftermath of a failure, and still to be reported.
    late: VecDeque<(Rank, Up)>,
    /// The ranks that failed, crashed or went, as they were heard of.
    pub troubled: Vec<(FailureKind, Rank)>,
    /// Those that no longer answered when the launch was given up.
    pub silent: Vec<Rank>,
    has_given_up: bool,
    /// The programs that ended before all ranks had joined.
    early_exits: usize,
    watchdog: Watchdog,
    stall_timeout: Duration,
    pings: Interval,
    waiting: bool,
    /// The case that they are measuring.
    pub case: Option<usize>,
    stop: &'a Stop,
    emit: Emit<'a>,
}

enum Heard {
    Joined,
    Message(Rank, Up),
}

impl<'a> Ranks<'a> {
    pub fn start(
        recipe: &'a Recipe,
        firewalled: bool,
        stall_timeout: Duration,
        stop: &'a Stop,
        emit: Emit<'a>,
    ) -> anyhow::Result<Ranks<'a>> {
        let (mut links, count) = (Links::listen(recipe, firewalled)?, recipe.layout.ranks);
        if !recipe.server.is_empty() {
            links.call(recipe.server.clone());
        }
        let watchdog = Watchdog::new(count, stall_timeout, Instant::now());
        let mut pings = tokio::time::interval(watchdog.ping_interval());
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Ranks {
            started: Instant::now(),
            joined_after: vec![Duration::ZERO; count as usize],
            processes: Processes::start(&recipe.invocations, &links.env)?,
            links,
            recipe,
            absent: count as usize,
            joined: (0..count).map(|_| None).collect(),
            gone: HashSet::new(),
            late: VecDeque::new(),
            troubled: Vec::new(),
            silent: Vec::new(),
            has_given_up: false,
            early_exits: 0,
            watchdog,
            stall_timeout,
            pings,
            waiting: false,
            case: None,
            stop,
            emit,
        })
    }

    /// Waits until every rank has dialled in.
    pub async fn gather(&mut self) -> Result<Vec<Hello>, Trouble> {
        // Each rank joins once, and says nothing more until it has its setup.
        for _ in 0..self.joined.len() {
            self.hear().await?;
        }
        Ok(self.hellos().cloned().collect())
    }

    pub fn hellos(&self) -> impl Iterator<Item = &Hello> {
        self.joined.iter().flatten()
    }

    /// After a failure to gather, waits for the ranks that have programs of their own.
    /// True if those still absent have had all their time.
    pub async fn await_the_rest(&mut self) -> bool {
        while self.recipe.invocations.len() > 1
            && self.absent > 0
            && self.absent + self.gone.len() > self.early_exits
            && !(self.has_given_up || self.stop.is_requested())
        {
            let _ = self.hear().await;
        }
        self.has_given_up
    }

    /// The ranks that have answered the fewest of the console's questions.
    pub fn behind(&self) -> Vec<Rank> {
        self.watchdog.behind()
    }

    /// Whether a rank could not reach the console by itself.
    pub fn had_to_be_called(&self) -> bool {
        self.links.calls > 0 && self.recipe.server.is_empty()
    }

    pub async fn next(&mut self) -> Result<(Rank, Up), Trouble> {
        loop {
            if let Heard::Message(rank, message) = self.hear().await? {
                return Ok((rank, message));
            }
        }
    }

    /// What the ranks reported between a failure and its verdict.
    pub fn take_late(&mut self) -> VecDeque<(Rank, Up)> {
        std::mem::take(&mut self.late)
    }

    pub fn send(&self, rank: Rank, message: Down) {
        self.links.send(Some(rank), message);
    }

    pub fn send_all(&self, message: &Down) {
        self.links.send(None, message.clone());
    }

    pub fn host(&self, rank: Rank) -> &str {
        self.joined[rank as usize].as_ref().map_or("an unknown host", |hello| &hello.host)
    }

    fn name(&self, rank: Rank) -> String {
        match (&self.joined[rank as usize], self.recipe.layout.host_of(rank)) {
            (Some(hello), _) => format!("rank {rank} on {} (pid {})", hello.host, hello.pid),
            (None, Some(host)) => format!("rank {rank} for {host}"),
            (None, None) => format!("rank {rank}"),
        }
    }

    fn names(&self, ranks: &[Rank]) -> String {
        some_of(ranks.iter().map(|rank| self.name(*rank)))
    }

    async fn hear(&mut self) -> Result<Heard, Trouble> {
        loop {
            tokio::select! {
                biased;
                () = self.stop.requested(1) => return Err(Trouble::Interrupted),
                Some(incoming) = self.links.incoming.recv() => match self.admit(incoming) {
                    Ok(Some(heard)) => return Ok(heard),
                    Ok(None) => {}
                    Err(sign) => return Err(self.root_cause(sign).await),
                },
                Some(addresses) = self.processes.callbacks.recv(), if self.absent > 0 => self.links.call(addresses),
                // Once all have joined, their links tell when one ends, and which.
                Some(exit) = self.processes.children.next_exit(), if self.absent > 0 => {
                    self.early_exits += 1;
                    let message = format!("the launch ended ({}) before {}", exit.text, self.absent());
                    let sign = Sign::of(None, Trouble::failed(FailureKind::Launch, message));
                    return Err(self.root_cause(sign).await);
                }
                _ = self.pings.tick() => self.ping()?,
                // Ranks cannot be called out of a library, so new ones go on with the other cases.
                () = self.stop.skip_requested(self.case) => return Err(Trouble::StartOver),
            }
        }
    }

    fn absent(&self) -> String {
        let absent = (0..).zip(&self.joined).filter(|(_, hello)| hello.is_none());
        let absent: Vec<Rank> = absent.map(|(rank, _)| rank).collect();
        format!("{} connected", self.names(&absent))
    }

    fn admit(&mut self, incoming: Incoming) -> Result<Option<Heard>, Sign> {
        let now = Instant::now();
        let launch_failed = |message| Sign::of(None, Trouble::failed(FailureKind::Launch, message));
        match incoming {
            Incoming::Joined(hello) => {
                let (rank, asked) = (hello.rank, self.joined.len());
                let world = hello.world.map_or(asked, |world| world as usize);
                let Some(seat @ None) =
                    self.joined.get_mut(rank as usize).filter(|_| world == asked)
                else {
                    return Err(launch_failed(format!(
                        "wrong world size: {asked} ranks were asked for, but {} started \
                         rank {rank} of {world} on {}. Check `program` and `args` in [launch]",
                        self.recipe.invocations[0].words[0], hello.host
                    )));
                };
                *seat = Some(hello);
                self.absent -= 1;
                self.joined_after[rank as usize] = now - self.started;
                self.watchdog.heard(rank, None, now);
                Ok(Some(Heard::Joined))
            }
            Incoming::Refused(message) => Err(launch_failed(message)),
            // From a rank that was refused.
            Incoming::Message(rank, _) | Incoming::Closed(rank)
                if !matches!(self.joined.get(rank as usize), Some(Some(_))) =>
            {
                Ok(None)
            }
            Incoming::Message(_, Up::Present) => Ok(None),
            Incoming::Message(rank, Up::Pulse(pulse)) => {
                self.watchdog.heard(rank, Some(pulse), now);
                Ok(None)
            }
            Incoming::Message(rank, Up::Failed { kind, point, message }) => {
                self.troubled.push((kind, rank));
                let message = format!("rank {rank} on {}: {message}", self.host(rank));
                Err(Sign::of(Some(rank), Trouble::Failed { kind, point, message }))
            }
            Incoming::Message(rank, Up::Crashed { signal, point }) => {
                let (kind, is_abort) = (FailureKind::Crash, signal == libc::SIGABRT);
                self.troubled.push((kind, rank));
                let signal = Signal::try_from(signal).map_or("an unknown signal", Signal::as_str);
                let message = format!("{} crashed with {signal}", self.name(rank));
                let trouble = Trouble::Failed { kind, point, message };
                Err(Sign { trouble, rank: Some(rank), is_abort })
            }
            Incoming::Message(rank, message) => {
                if matches!(message, Up::Share { .. } | Up::Ready(_) | Up::Done) {
                    self.watchdog.answered(rank);
                }
                self.watchdog.heard(rank, None, now);
                Ok(Some(Heard::Message(rank, message)))
            }
            Incoming::Closed(rank) => {
                self.gone.insert(rank);
                self.troubled.push((FailureKind::RankLost, rank));
                let message = format!("{} was killed, or it ended by itself", self.name(rank));
                Err(Sign::of(Some(rank), Trouble::failed(FailureKind::RankLost, message)))
            }
        }
    }

    async fn root_cause(&mut self, first: Sign) -> Trouble {
        self.warn_of_pause();
        let (signs, unheard) = self.call_the_roll(first).await;
        let (aborted, mut cause) = (cause::aborted(&signs), cause::among(signs));
        for (kind, rank) in &mut self.troubled {
            if aborted.contains(rank) && cause.rank != Some(*rank) {
                *kind = FailureKind::Error;
            }
        }
        // A host that has lost its power closes no link, but a busy one can be late too.
        if let Trouble::Failed { message, .. } = &mut cause.trouble
            && !unheard.is_empty()
        {
            *message += &format!("; {} did not answer after that", self.names(&unheard));
        }
        if !aborted.is_empty() {
            aborted.into_iter().for_each(|rank| self.send(rank, Down::Finish));
            // For the backtrace and the core dump, before a launcher ends them with the others.
            tokio::time::sleep(AFTERMATH).await;
        }
        cause.trouble
    }

    /// Gives all signs of trouble, and the ranks that stay silent. One that is being killed is the
    /// last to be heard of.
    async fn call_the_roll(&mut self, first: Sign) -> (Vec<Sign>, Vec<Rank>) {
        self.send_all(&Down::RollCall);
        let mut unheard: BTreeSet<Rank> = self.hellos().map(|hello| hello.rank).collect();
        unheard.retain(|rank| !self.gone.contains(rank) && Some(*rank) != first.rank);
        let (start, mut signs) = (tokio::time::Instant::now(), vec![first]);
        loop {
            let deadline = start + if unheard.is_empty() { AFTERMATH } else { TO_ANSWER };
            let next = tokio::time::timeout_at(deadline, self.links.incoming.recv());
            let Ok(Some(incoming)) = next.await else { return (signs, Vec::from_iter(unheard)) };
            if let Incoming::Message(rank, Up::Present | Up::Crashed { .. })
            | Incoming::Closed(rank) = &incoming
            {
                unheard.remove(rank);
            }
            match self.admit(incoming) {
                Ok(Some(Heard::Message(rank, message))) => self.late.push_back((rank, message)),
                Ok(_) => {}
                Err(sign) => signs.push(sign),
            }
        }
    }

    fn warn_of_pause(&self) {
        if let Some(seconds) = self.watchdog.pause(Instant::now()).map(|pause| pause.as_secs()) {
            (self.emit)(Event::Warning(format!(
                "fabscope was suspended or held up for {seconds} s, so its ranks may have idled or left"
            )));
        }
    }

    fn ping(&mut self) -> Result<(), Trouble> {
        self.send_all(&Down::Ping);
        pass_on(self.processes.take_news(), self.emit);
        self.warn_of_pause();
        let Stall { lasted, silent } = self.watchdog.look(Instant::now());
        let was_waiting = std::mem::replace(&mut self.waiting, lasted > self.stall_timeout / 3);
        if !self.waiting {
            if was_waiting {
                (self.emit)(Event::Waiting(None));
            }
            return Ok(());
        }
        let (kind, point, detail) = if self.absent > 0 {
            let advice = self.recipe.advice.map(|advice| format!(". {advice}")).unwrap_or_default();
            (FailureKind::Launch, None, format!("still waiting until {}{advice}", self.absent()))
        } else if silent.is_empty() {
            let detail = match self.watchdog.awaited() {
                Some((ranks, sign)) => {
                    format!("the others wait for {}: {sign}", self.names(&ranks))
                }
                None => {
                    let all: Vec<Rank> = (0..self.joined.len() as Rank).collect();
                    format!("{} wait for each other inside the library", self.names(&all))
                }
            };
            (FailureKind::Stall, self.watchdog.point(), detail)
        } else {
            let detail =
                format!("{} does not answer: it is stopped or cut off", self.names(&silent));
            (FailureKind::RankLost, self.watchdog.point(), detail)
        };
        if lasted >= self.stall_timeout {
            (self.has_given_up, self.silent) = (true, silent);
            let message = format!("no progress for {:.1?}: {detail}", self.stall_timeout);
            return Err(Trouble::Failed { kind, point, message });
        }
        let gives_up_in = self.stall_timeout - lasted;
        (self.emit)(Event::Waiting(Some(Waiting { detail, stalled_for: lasted, gives_up_in })));
        Ok(())
    }

    /// Lets the ranks close their libraries and exit. Every figure is in by now.
    /// Gives what went wrong on the way out.
    pub async fn finish(&mut self) -> Option<String> {
        self.send_all(&Down::Finish);
        let mut deadline = std::pin::pin!(tokio::time::sleep(TO_FINALIZE));
        let mut trouble = None;
        loop {
            tokio::select! {
                () = self.stop.requested(1) => break,
                () = &mut deadline => {
                    trouble = Some(format!("the ranks did not exit within {TO_FINALIZE:?}, and were ended"));
                    break;
                }
                exit = self.processes.children.next_exit() => if exit.is_none() { break },
                _ = self.pings.tick() => self.send_all(&Down::Ping),
            }
        }
        while let Ok(incoming) = self.links.incoming.try_recv() {
            if let Err(Trouble::Failed {
                kind: FailureKind::Crash | FailureKind::Error,
                message,
                ..
            }) = self.admit(incoming).map_err(|sign| sign.trouble)
            {
                trouble = Some(message);
            }
        }
        self.joined.clear();
        trouble
    }

    /// Ends whatever still runs, and gives the launch's output.
    pub async fn end(self) -> Vec<String> {
        let Ranks { links, mut processes, joined, gone, stop, emit, waiting, .. } = self;
        if waiting {
            emit(Event::Waiting(None));
        }
        drop(links);
        // A stopped rank cannot see its link close, and a launcher may not wake it.
        let here = host_name();
        for hello in joined.iter().flatten() {
            if hello.host == here && !gone.contains(&hello.rank) {
                let _ = kill(Pid::from_raw(hello.pid as i32), Signal::SIGCONT);
            }
        }
        processes.children.end(stop.requested(2)).await;
        let output = processes.whole_output().await;
        pass_on(processes.take_news(), emit);
        output
    }
}

fn pass_on(lines: Vec<String>, emit: Emit) {
    if !lines.is_empty() {
        emit(Event::Output(lines));
    }
}
