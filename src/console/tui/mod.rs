//! The live view of a run. `update` changes the state without I/O, and `view` only reads it.

mod look;
mod run;
mod state;
mod terminal;
mod text;
mod update;
mod view;

#[cfg(test)]
mod tests;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use self::look::Look;
use self::state::State;
use self::terminal::Screen;
use self::update::{Effect, Input, update};
use crate::model::event::Event;
use crate::model::result::{RunResult, RunStatus};

/// Events wait for the next tick, since each wake-up can preempt a measuring rank.
const TICK: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Draw in ASCII even if the locale is UTF-8.
    pub ascii: bool,
}

/// Shows the run until the user quits. Returns the result with every event applied, `Finished`
/// included.
///
/// `stop` asks the sender of `events` to end the run, and a second call to kill the workers.
/// `ended` says that a signal has come: the sender then ends the run without being asked.
pub fn watch(
    planned: RunResult,
    events: Receiver<Event>,
    stop: &dyn Fn(),
    ended: &AtomicBool,
    options: Options,
) -> RunResult {
    let mut state = State::new(planned, Look::from_env(options.ascii));
    let shown = show(&mut state, &events, stop, ended);
    if shown.is_err() && state.is_running() && !state.stopping && !ended.load(Ordering::Relaxed) {
        stop();
    }
    finish_unseen(state.live.result, &events)
}

/// Returns when there is nothing more to show, which may be before the run has finished.
fn show(
    state: &mut State,
    events: &Receiver<Event>,
    stop: &dyn Fn(),
    ended: &AtomicBool,
) -> io::Result<()> {
    let mut screen = Screen::open()?;
    let started = Instant::now();
    let mut next_tick = started;
    let mut stale = true;
    while !ended.load(Ordering::Relaxed) {
        let mut inputs = screen.wait(next_tick.saturating_duration_since(Instant::now()))?;
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + TICK;
            let sender_gone = !drain(events, &mut inputs);
            if sender_gone && inputs.is_empty() && state.is_running() {
                break;
            }
            inputs.push(Input::Tick(started.elapsed()));
        }
        for input in inputs {
            for effect in update(state, input) {
                match effect {
                    Effect::Redraw => stale = true,
                    Effect::Stop => stop(),
                    Effect::Suspend => screen.suspend()?,
                    Effect::Leave => return Ok(()),
                }
            }
        }
        if std::mem::take(&mut stale) {
            screen.draw(|frame| view::view(state, frame))?;
        }
    }
    Ok(())
}

/// Takes the events that have arrived. False if no more can come.
fn drain(events: &Receiver<Event>, inputs: &mut Vec<Input>) -> bool {
    loop {
        match events.try_recv() {
            Ok(event) => inputs.push(Input::Run(event)),
            Err(error) => return error == TryRecvError::Empty,
        }
    }
}

fn finish_unseen(mut result: RunResult, events: &Receiver<Event>) -> RunResult {
    while result.status == RunStatus::Running {
        result.apply(&events.recv().unwrap_or(Event::Finished(RunStatus::Failed)));
    }
    result
}
