//! How events, time and keys change the state.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::state::{Chart, Dialog, Follow, State};
use crate::model::event::Event;

/// Rounds sweep a case's sizes faster than anyone can read, so a followed size stays this long.
const REST: Duration = Duration::from_secs(1);
const PAGE: isize = 10;

#[derive(Debug)]
pub enum Input {
    Run(Event),
    /// The time since the start. One comes after each batch of events.
    Tick(Duration),
    Key(KeyEvent),
    /// The terminal was resized or taken again.
    Exposed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Redraw,
    Stop,
    Suspend,
    Leave,
}

pub fn update(state: &mut State, input: Input) -> Vec<Effect> {
    let mut effects = Vec::new();
    let changed = match input {
        Input::Run(event) => on_event(state, &event),
        Input::Tick(elapsed) => {
            let changed = on_tick(state, elapsed);
            state.refresh_samples();
            changed
        }
        Input::Key(key) => {
            effects.extend(on_key(state, key));
            state.refresh_samples();
            true
        }
        Input::Exposed => true,
    };
    effects.extend(changed.then_some(Effect::Redraw));
    effects.extend((state.leaving && !state.is_running()).then_some(Effect::Leave));
    effects
}

/// Returns whether the screen may have changed, as does [`on_tick`].
fn on_event(state: &mut State, event: &Event) -> bool {
    state.live.apply(event);
    match event {
        Event::Measured { point, .. } => state.last_measured = Some(*point),
        Event::WrongData { point, .. } => {
            // A frozen view would go on calling the data valid.
            state.frozen = None;
            if state.follow.take().is_some() {
                state.selected = *point;
            }
        }
        Event::Failure(_) => state.frozen = None,
        Event::Waiting(waiting) => {
            state.waiting.clone_from(waiting);
            return true;
        }
        Event::Finished(_) => {
            state.frozen = None;
            state.waiting = None;
            state.leaving |= state.dialog.take_if(|d| *d == Dialog::ConfirmQuit).is_some();
            follow(state, true);
        }
        _ => {}
    }
    state.frozen.is_none()
}

fn on_tick(state: &mut State, elapsed: Duration) -> bool {
    if !state.is_running() {
        return false;
    }
    let before = (state.shown().elapsed.as_secs(), state.selected);
    state.live.elapsed = elapsed;
    follow(state, false);
    before != (state.shown().elapsed.as_secs(), state.selected)
}

/// Moves to the point measured last. A case is entered only once it has a figure to show.
fn follow(state: &mut State, at_once: bool) {
    let (Some(latest), None) = (state.last_measured, &state.frozen) else { return };
    let now = state.live.elapsed;
    let urgent = at_once || state.live.case_of(latest) != state.case();
    if let Some(follow) = &mut state.follow
        && latest != state.selected
        && (urgent || now >= follow.rests_until)
    {
        state.selected = latest;
        follow.rests_until = now + REST;
    }
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return match key.code {
            KeyCode::Char('c') => {
                state.leaving = true;
                // Unlike the other keys it asks again, which kills the workers.
                stop_once(state).or(state.is_running().then_some(Effect::Stop))
            }
            KeyCode::Char('z') => Some(Effect::Suspend),
            _ => None,
        };
    }
    match (state.dialog.take(), key.code) {
        (Some(Dialog::ConfirmQuit), KeyCode::Char('y' | 'Y' | 'q')) => {
            state.leaving = true;
            return stop_once(state);
        }
        (_, KeyCode::Char('q')) if state.is_running() && !state.stopping => {
            state.dialog = Some(Dialog::ConfirmQuit);
        }
        (_, KeyCode::Char('q')) => state.leaving = true,
        (Some(_), _) => {}
        (None, KeyCode::Char('s')) => return stop_once(state),
        (None, KeyCode::Char('?')) => state.dialog = Some(Dialog::Help),
        (None, code) if state.open_failure().is_some() => on_failure_key(state, code),
        (None, code) => on_run_key(state, code),
    }
    None
}

fn stop_once(state: &mut State) -> Option<Effect> {
    state.frozen = None;
    state.dialog = None;
    (state.is_running() && !std::mem::replace(&mut state.stopping, true)).then_some(Effect::Stop)
}

fn on_failure_key(state: &mut State, code: KeyCode) {
    if let Some(lines) = vertical_step(code) {
        let count = state.open_failure().map_or(0, |failure| failure.detail.lines().count());
        let scroll = state.failure_scroll.saturating_add_signed(lines);
        state.failure_scroll = scroll.min(count.saturating_sub(1));
        return;
    }
    state.failures_dismissed = match code {
        KeyCode::Enter => state.failures_dismissed + 1,
        KeyCode::Esc => state.live.result.failures.len(),
        _ => return,
    };
    state.failure_scroll = 0;
}

fn on_run_key(state: &mut State, code: KeyCode) {
    match code {
        KeyCode::Left | KeyCode::Char('h') => move_to_case(state, -1),
        KeyCode::Right | KeyCode::Char('l') => move_to_case(state, 1),
        KeyCode::Char('v') if state.chart == Chart::Curve => state.chart = Chart::Histogram,
        KeyCode::Char('v') => state.chart = Chart::Curve,
        KeyCode::Char('f') => {
            state.frozen = None;
            state.follow = Some(Follow::default());
            follow(state, true);
        }
        KeyCode::Char(' ') if state.frozen.is_some() => state.frozen = None,
        KeyCode::Char(' ') if state.is_running() => state.frozen = Some(state.live.clone()),
        _ => {
            if let Some((rows, case)) = vertical_step(code).zip(state.live.cases.get(state.case()))
            {
                let row = state.selected.saturating_add_signed(rows);
                state.selected = row.clamp(case.points.start, case.points.end - 1);
                state.follow = None;
            }
        }
    }
}

fn vertical_step(code: KeyCode) -> Option<isize> {
    match code {
        KeyCode::Up | KeyCode::Char('k') => Some(-1),
        KeyCode::Down | KeyCode::Char('j') => Some(1),
        KeyCode::PageUp => Some(-PAGE),
        KeyCode::PageDown => Some(PAGE),
        KeyCode::Home | KeyCode::Char('g') => Some(isize::MIN),
        KeyCode::End | KeyCode::Char('G') => Some(isize::MAX),
        _ => None,
    }
}

/// Keeps the size, or takes the nearest, so that cases can be compared by flipping between them.
fn move_to_case(state: &mut State, step: isize) {
    let run = &state.live;
    if let Some(case) = state.case().checked_add_signed(step).and_then(|case| run.cases.get(case)) {
        let size = |point: usize| run.result.points[point].size;
        let nearest = case.points.clone().min_by_key(|p| size(*p).abs_diff(size(state.selected)));
        state.selected = nearest.unwrap_or(case.points.start);
    }
    state.follow = None;
}
