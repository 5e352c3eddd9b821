//! The console. `update` changes the state without I/O, `view` only reads it, and all that can
//! take time is a job on another thread.

mod charts;
mod dialog;
mod explain;
mod form;
mod job_control;
mod jobs;
mod look;
mod run;
mod screens;
mod state;
mod terminal;
mod text;
mod update;
mod view;
mod watch;

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use self::form::Form;
use self::look::Look;
use self::state::State;
use self::terminal::Terminal;
use self::update::{Effect, Input, update};
use self::watch::{Origin, Watch};
use super::report::{dry_run, note};
use super::request::{Outcome, Prepared};
use super::run::stop::Stop;
use super::step;
use crate::model::event::Event;
use crate::model::result::RunResult;

/// Events wait for the next tick, since each wake-up can preempt a measuring rank.
const TICK: Duration = Duration::from_millis(200);
/// A run's frames are spaced to stay within this, so that a slow link keeps up.
const BYTES_PER_SECOND: f64 = 15_000.0;

/// What the console shows first.
pub enum Opening {
    Picker,
    Run(Box<Prepared>),
    Result(PathBuf, Arc<RunResult>),
}

struct Console<'a> {
    state: State,
    stop: &'a Arc<Stop>,
    inputs: VecDeque<Input>,
    running: Option<Running>,
    search: Option<JoinHandle<Option<Outcome>>>,
    outcomes: Vec<Outcome>,
}

struct Running {
    events: Receiver<Event>,
    thread: JoinHandle<Outcome>,
    started: Instant,
    next_tick: Instant,
}

/// Returns once the user has quit, a signal has come or the terminal is gone, with every run
/// ended and saved.
pub fn open(opening: Opening, stop: &Arc<Stop>, ascii: bool) -> Vec<Outcome> {
    let state = State::new(Look::from_env(ascii));
    let inputs = VecDeque::new();
    let mut console =
        Console { state, stop, inputs, running: None, search: None, outcomes: Vec::new() };
    match opening {
        Opening::Picker => {}
        Opening::Run(prepared) => console.start(*prepared, Form::of(std::env::args_os())),
        Opening::Result(path, result) => console.state.open(Watch::saved(path, result)),
    }
    if let Err(error) = console.show() {
        note(&format!("error: the terminal is lost: {error}"));
        // A second request would kill the workers.
        if !stop.is_requested() && !stop.signalled.load(Ordering::SeqCst) {
            stop.request();
        }
    }
    console.end_run();
    console.end_search();
    console.outcomes
}

impl Console<'_> {
    fn show(&mut self) -> io::Result<()> {
        let mut terminal = Terminal::open()?;
        let bell = terminal.bell();
        self.stop.on_signal(move || bell.ring());
        let (to_console, answers) = channel();
        let (mut stale, mut next_frame) = (true, Instant::now());
        while !self.stop.signalled.load(Ordering::SeqCst) {
            let next_tick = self.running.as_ref().map(|running| running.next_tick);
            let timeout = next_tick.map(|tick| tick.saturating_duration_since(Instant::now()));
            let mut from_user = terminal.wait(timeout)?;
            let is_urgent = !from_user.is_empty();
            self.inputs.extend(answers.try_iter().map(Input::Done));
            self.inputs.extend(from_user.drain(..));
            self.tick();
            while let Some(input) = self.inputs.pop_front() {
                for effect in update(&mut self.state, input) {
                    match effect {
                        Effect::Redraw => stale = true,
                        Effect::Start(prepared, form) => self.start(*prepared, Some(*form)),
                        Effect::Search(words) => {
                            let (to_console, bell) = (to_console.clone(), terminal.bell());
                            let stop = self.stop.clone();
                            self.end_search();
                            stop.rearm();
                            self.search = Some(std::thread::spawn(move || {
                                let (verdict, outcome) = step::unattended(words, &stop);
                                let verdict = verdict.map_err(|error| format!("{error:#}"));
                                let _ = to_console.send(jobs::Done::Searched(verdict));
                                bell.ring();
                                outcome
                            }));
                        }
                        Effect::Stop => self.stop.request(),
                        Effect::Skip(cases) => self.stop.skip(cases),
                        Effect::Suspend => terminal.suspend()?,
                        Effect::Leave => return Ok(()),
                        Effect::Job(job) => {
                            let (to_console, bell) = (to_console.clone(), terminal.bell());
                            std::thread::spawn(move || {
                                // The console may have closed by then.
                                let _ = to_console.send(job.perform());
                                bell.ring();
                            });
                        }
                    }
                }
            }
            if stale && (is_urgent || self.running.is_none() || Instant::now() >= next_frame) {
                let bytes = terminal.draw(|frame| view::view(&self.state, frame))?;
                let pause = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
                (stale, next_frame) = (false, Instant::now() + pause);
            }
        }
        Ok(())
    }

    fn start(&mut self, prepared: Prepared, form: Option<Form>) {
        self.end_run();
        self.end_search();
        let Prepared { request, store, .. } = &prepared;
        let baseline = request.options.baseline.clone();
        let origin = Origin::Started {
            form: form.map(Box::new),
            plan: Box::new(request.plan.clone()),
            case_numbers: request.case_numbers.clone(),
        };
        let expected = dry_run::expected_time(&request.plan, request.options.soak);
        let (saved_to, warning) = (store.path().into(), store.warning.clone());
        let (feed, thread) = prepared.start(self.stop);
        let watch = Box::new(Watch::live(feed.planned, origin, expected));
        self.inputs.push_back(Input::Started { watch, baseline, saved_to, warning });
        let started = Instant::now();
        self.running = Some(Running { events: feed.events, thread, started, next_tick: started });
    }

    fn tick(&mut self) {
        let now = Instant::now();
        let Some(running) = self.running.as_mut().filter(|running| now >= running.next_tick) else {
            return;
        };
        running.next_tick = now + TICK;
        let has_ended = running.thread.is_finished();
        self.inputs.push_back(Input::Tick(running.started.elapsed()));
        self.inputs.extend(running.events.try_iter().map(Input::Run));
        self.inputs.push_back(Input::Tick(running.started.elapsed()));
        if has_ended {
            self.end_run();
        }
    }

    fn end_search(&mut self) {
        let Some(search) = self.search.take() else { return };
        self.outcomes.extend(search.join().expect("a search does not panic"));
    }

    fn end_run(&mut self) {
        let Some(Running { thread, .. }) = self.running.take() else { return };
        let outcome = thread.join().expect("a run does not panic");
        let saved = outcome.saved.as_ref().cloned().map_err(|error| format!("{error:#}"));
        self.inputs.push_back(Input::Saved(saved));
        self.outcomes.push(outcome);
    }
}
