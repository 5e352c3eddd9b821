//! How events, time, keys and finished jobs change the state.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::dialog::{self, Dialog};
use super::form::Form;
use super::jobs::{Done, Job};
use super::look::{BAD, DOUBT, GOOD};
use super::screens::{self, SCREENS, history};
use super::state::State;
use super::watch::Watch;
use crate::console::compare::gate::Baseline;
use crate::console::request::Prepared;
use crate::model::event::Event;

const PAGE: isize = 10;

pub enum Input {
    /// A run has begun. `warning` says why its first save failed.
    Started {
        watch: Box<Watch>,
        baseline: Option<Arc<Baseline>>,
        saved_to: PathBuf,
        warning: Option<String>,
    },
    Run(Event),
    /// The time since the run's start. One comes on each side of a batch of events.
    Tick(Duration),
    Saved(Result<PathBuf, String>),
    Done(Done),
    Key(KeyEvent),
    /// The terminal was resized or taken again.
    Exposed,
}

#[derive(strum::IntoStaticStr)]
pub enum Effect {
    Redraw,
    Job(Job),
    Start(Box<Prepared>, Box<Form>),
    /// The arguments of a `fabscope step`.
    Search(Vec<String>),
    Stop,
    /// By their places in the plan.
    Skip(Vec<usize>),
    Suspend,
    Leave,
}

pub fn update(state: &mut State, input: Input) -> Vec<Effect> {
    // Events come in thousands, and a tick follows them.
    let settles = !matches!(input, Input::Run(_));
    let mut changed = true;
    let effect = match input {
        Input::Run(event) => {
            changed = state.started.as_mut().is_some_and(|watch| watch.apply(&event));
            // A notice would hide whether the data was right.
            if let Event::Finished(_) | Event::WrongData { .. } | Event::Failure(_) = event {
                state.notice = None;
            }
            // So would a saved result.
            if matches!(event, Event::Failure(_)) && state.opened.is_some() {
                state.set_opened(None);
            }
            if let Event::Finished(_) = event {
                state.leaving |= state.dialog.take_if(|d| matches!(d, Dialog::Quit)).is_some();
            }
            None
        }
        Input::Tick(elapsed) => {
            changed = state.started.as_mut().is_some_and(|watch| watch.tick(elapsed));
            None
        }
        Input::Started { watch, baseline, saved_to, warning } => {
            state.saved_to = Some(saved_to);
            on_start(state, *watch, baseline, warning)
        }
        Input::Saved(saved) => {
            state.history.is_stale = true;
            if let Err(error) = saved {
                state.dialog = Some(Dialog::error("The result is not saved", &error));
            }
            None
        }
        Input::Done(done) => on_done(state, done),
        Input::Key(key) => on_key(state, key),
        Input::Exposed => None,
    };
    let mut effects = Vec::from_iter(effect);
    if settles {
        state.watch_mut().into_iter().for_each(Watch::refresh_samples);
        let wanted = [comparing(state), (state.screen.wanted)(state)];
        effects.extend(wanted.into_iter().flatten().map(Effect::Job));
    }
    effects.extend(changed.then_some(Effect::Redraw));
    if state.leaving && std::mem::take(&mut state.layers.may_stop_search) {
        effects.push(Effect::Stop);
    }
    let is_idle = state.running().is_none() && !state.is_starting && state.files_being_written == 0;
    effects.extend((state.leaving && is_idle).then_some(Effect::Leave));
    effects
}

fn on_start(
    state: &mut State,
    watch: Watch,
    baseline: Option<Arc<Baseline>>,
    warning: Option<String>,
) -> Option<Effect> {
    if let Some(form) = watch.form().filter(|_| state.started.is_none()) {
        state.picker.set_form(form.clone());
    }
    (state.started, state.is_starting) = (Some(watch), false);
    state.notice = warning.map(|warning| (warning, DOUBT));
    state.set_opened(None);
    if baseline.is_some() {
        state.set_baseline(baseline);
    }
    state.go_to_shown();
    if state.leaving { stop(state) } else { None }
}

fn comparing(state: &mut State) -> Option<Job> {
    let (epoch, baseline, is_busy) = (state.epoch, state.baseline.clone(), state.is_comparing);
    let watch = state.watch_mut().filter(|watch| watch.needs_comparing && !is_busy)?;
    // Variants and backends wait for the end, to leave the CPU to the ranks.
    let within = !watch.is_running();
    if baseline.is_none() && !within {
        return None;
    }
    watch.needs_comparing = false;
    let result = watch.live.result.clone();
    let name = watch.path().map_or_else(|| watch.name(), |path| path.display().to_string());
    state.is_comparing = true;
    Some(Job::Compare { epoch, baseline, name, result, within })
}

fn on_done(state: &mut State, done: Done) -> Option<Effect> {
    match done {
        Done::Profiles(entries) => state.picker.set_entries(entries),
        Done::Preview(form, preview) => state.picker.set_preview(*form, preview.map(|it| *it)),
        Done::Checked(question, answer) => state.picker.set_answer(question, answer),
        Done::Prepared(form, Ok(prepared)) => return Some(Effect::Start(prepared, form)),
        Done::Prepared(_, Err(error)) => {
            (state.is_starting, state.notice) = (false, None);
            state.dialog = Some(Dialog::error("Nothing was launched", &error));
        }
        Done::Changed(form) => screens::rerun::on_changed(state, *form),
        Done::Results(files) => state.history.set_files(files),
        Done::Summaries(summaries) => state.history.add_summaries(summaries),
        Done::Opened(purpose, path, result) => {
            history::on_opened(state, purpose, path, result.map(|it| *it))
        }
        Done::Compared(epoch, comparisons) => {
            state.is_comparing = false;
            let is_current = epoch == state.epoch;
            if let Some(watch) = state.watch_mut().filter(|_| is_current) {
                watch.comparisons = Some(comparisons);
            }
        }
        Done::Written(outcome) => {
            state.files_being_written -= 1;
            state.picker.is_stale = true;
            match outcome {
                Ok(text) => state.say(GOOD, text),
                Err(error) => {
                    state.leaving = false;
                    state.dialog = Some(Dialog::error("Nothing was written", &error));
                }
            }
        }
        Done::Searched(verdict) => screens::layers::on_searched(state, verdict),
        Done::Exists(file) => {
            state.files_being_written -= 1;
            state.leaving = false;
            state.dialog = Some(dialog::ask_to_replace(*file));
        }
    }
    None
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    state.notice = None;
    let is_control = key.modifiers.contains(KeyModifiers::CONTROL);
    match key.code {
        KeyCode::Char('c') if is_control => {
            state.leaving = true;
            // Unlike the other keys it asks again, which kills the workers.
            stop(state).or(state.running().map(|_| Effect::Stop))
        }
        KeyCode::Char('z') if is_control => Some(Effect::Suspend),
        _ if state.dialog.is_some() => dialog::on_key(state, key),
        _ if (state.screen.is_typing)(state) => (state.screen.on_key)(state, key),
        _ if is_control => None,
        KeyCode::Char('q') => {
            match state.running().is_some_and(|watch| !watch.stopping) {
                true => state.dialog = Some(Dialog::Quit),
                false => state.leaving = true,
            }
            None
        }
        KeyCode::Char('?') => {
            state.dialog = Some(screens::help(state.screen));
            None
        }
        code => match SCREENS.iter().find(|screen| code == KeyCode::Char(screen.key)) {
            Some(screen) => {
                state.go_to(screen);
                None
            }
            None => (state.screen.on_key)(state, key),
        },
    }
}

/// Asks the run to end, unless it has been asked.
pub fn stop(state: &mut State) -> Option<Effect> {
    state.dialog = None;
    let watch = state.started.as_mut().filter(|watch| watch.is_running())?;
    watch.frozen = None;
    (!std::mem::replace(&mut watch.stopping, true)).then_some(Effect::Stop)
}

/// Plans the run off this thread. It starts when that is done, if it has the `cases` asked for.
pub fn start(state: &mut State, form: Form, cases: Option<serde_json::Value>) -> Option<Effect> {
    if state.running().is_some() || state.is_starting {
        state.say(BAD, "A run is under way, and a second would disturb it: stop it on screen 2");
        return None;
    }
    state.is_starting = true;
    state.say(DOUBT, "Starting…");
    Some(Effect::Job(Job::Prepare(Box::new(form), cases)))
}

pub fn vertical_step(code: KeyCode) -> Option<isize> {
    match code {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::PageUp => Some(-PAGE),
        KeyCode::PageDown => Some(PAGE),
        KeyCode::Home | KeyCode::Char('g') => Some(-isize::MAX),
        KeyCode::End | KeyCode::Char('G') => Some(isize::MAX),
        _ => None,
    }
}

pub fn level_step(code: KeyCode) -> Option<isize> {
    match code {
        KeyCode::Left | KeyCode::Char('h') => Some(-1),
        KeyCode::Right | KeyCode::Char('l') => Some(1),
        _ => None,
    }
}

/// A place among `count`, moved by `step` but not past either end.
pub fn stepped(place: usize, step: isize, count: usize) -> usize {
    place.saturating_add_signed(step).min(count.saturating_sub(1))
}
