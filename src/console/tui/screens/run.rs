//! One run, live or saved: its keys. `view/run.rs` lays it out.

use crossterm::event::{KeyCode, KeyEvent};
use itertools::Itertools;

use super::{Hint, PLAIN, Screen, export, history, layers, rerun};
use crate::console::tui::dialog::Dialog;
use crate::console::tui::look::DOUBT;
use crate::console::tui::state::State;
use crate::console::tui::text::has_words;
use crate::console::tui::update::{Effect, level_step, stepped, stop, vertical_step};
use crate::console::tui::watch::Watch;
use crate::console::tui::{charts, explain, view};
use crate::model::result::PointStatus;

pub static SCREEN: Screen =
    Screen { key: '2', name: "Run", draw: view::run::draw, hints, help: HELP, on_key, ..PLAIN };

const HELP: &[Hint] = &[
    ("↑ ↓  k j", "select a size"),
    ("← →  h l", "select a case, at the same size"),
    ("/  n", "find a case; go to the next point that failed or is slower"),
    ("Enter", "explain the point: its figures, OSU's, its setup and faults"),
    ("v  z", "show the next chart; give it the whole screen"),
    ("L  F", "show the workers' log; show the failures again"),
    ("f  Space", "follow the run again; freeze or thaw the view"),
    ("s  S", "stop the run and stay here; skip the selected case"),
    ("r", "run the case, the point or everything again"),
    ("b  x  y", "choose a baseline; export; set the layers side by side"),
    ("Esc", "close the log, the large chart, or a saved result"),
    ("", ""),
    ("~  *", "partial: more rounds will come; noisy: short of its precision"),
    ("…", "not known yet, or too few samples to tell"),
    ("valid", "pass, FAIL, off, or n/a where data cannot be checked"),
    ("✓ ▸ ✗ -", "a case is done, running, failed or skipped"),
];

fn hints(state: &State) -> Vec<Hint> {
    let Some(watch) = state.watch() else {
        return vec![("1", "pick a profile"), ("5", "open a result")];
    };
    let running = watch.is_running();
    let mut hints = match watch.live.result.failures.len() - watch.failures_dismissed {
        0 if watch.log_scroll.is_some() => {
            vec![("↑↓", "scroll"), ("z", "zoom"), ("L", "close the log")]
        }
        0 => vec![
            ("↑↓", "size"),
            ("←→", "case"),
            ("L", "log"),
            ("z", "zoom"),
            ("Enter", "explain"),
            ("v", "chart"),
        ],
        1 => vec![("↑↓", "scroll"), ("Enter", "dismiss")],
        _ => vec![("↑↓", "scroll"), ("Enter", "next failure"), ("Esc", "dismiss all")],
    };
    if watch.open_failure().is_none() {
        hints.extend(match (running, &watch.frozen, watch.follow) {
            (false, ..) => [("r", "rerun"), ("b", "baseline"), ("x", "export")].as_slice(),
            (true, Some(_), _) => &[("Space", "thaw"), ("S", "skip")],
            (true, None, None) => &[("f", "follow"), ("S", "skip")],
            (true, None, Some(_)) => &[("Space", "freeze"), ("S", "skip")],
        });
    }
    if watch.open_failure().is_none() && !running {
        let mut backends = watch.live.result.launches.iter().map(|launch| launch.backend);
        hints.extend((!backends.all_equal()).then_some(("y", "layers")));
        hints.extend(state.running().map(|_| ("Esc", "close")));
    }
    hints.extend(state.running().map(|_| ("s", "stop")));
    hints
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    if key.code == KeyCode::Char('s') && state.running().is_some() {
        state.set_opened(None);
        return stop(state);
    }
    let watch = state.opened.as_mut().or(state.started.as_mut())?;
    match key.code {
        KeyCode::Char('r') => {
            if let Some(point) = watch.open_failure().and_then(|failure| failure.point) {
                watch.select(point);
            }
            state.dialog = rerun::menu(watch);
        }
        KeyCode::Char('L') if watch.open_failure().is_some() => {
            on_failure_key(watch, KeyCode::Esc);
            watch.log_scroll = Some(0);
        }
        code if watch.open_failure().is_some() => on_failure_key(watch, code),
        KeyCode::Char('S') if watch.is_running() => return skip(state),
        KeyCode::Enter => state.dialog = explain::point(watch),
        KeyCode::Char('y') => state.go_to(&layers::SCREEN),
        KeyCode::Char('x') => export::shown(state),
        KeyCode::Char('b') => history::choose_baseline(state),
        KeyCode::Char('/') => state.dialog = Some(Dialog::search(find)),
        KeyCode::Char('n') => match next_trouble(watch) {
            Some(point) => watch.select(point),
            None => state.say(DOUBT, "No point has failed or is slower"),
        },
        KeyCode::Esc if watch.zoomed || watch.log_scroll.is_some() => {
            (watch.zoomed, watch.log_scroll) = (false, None);
        }
        KeyCode::Esc if state.opened.is_some() => {
            state.set_opened(None);
            state.go_to(&history::SCREEN);
        }
        code => on_view_key(state.watch_mut()?, code),
    }
    None
}

fn on_failure_key(watch: &mut Watch, code: KeyCode) {
    if let Some(lines) = vertical_step(code) {
        let count = watch.open_failure().map_or(0, |failure| failure.detail.lines().count());
        watch.failure_scroll = stepped(watch.failure_scroll, lines, count);
        return;
    }
    let point = watch.open_failure().and_then(|failure| failure.point);
    watch.failures_dismissed = match code {
        KeyCode::Enter => watch.failures_dismissed + 1,
        KeyCode::Esc => watch.live.result.failures.len(),
        _ => return,
    };
    watch.failure_scroll = 0;
    if let Some(point) = point.filter(|_| !watch.is_running()) {
        watch.select(point);
    }
}

fn on_view_key(watch: &mut Watch, code: KeyCode) {
    match code {
        KeyCode::Char('v') | KeyCode::Tab if watch.log_scroll.take().is_none() => {
            watch.chart = charts::next(watch);
        }
        KeyCode::Char('z') => watch.zoomed = !watch.zoomed,
        KeyCode::Char('L') => watch.log_scroll = watch.log_scroll.xor(Some(0)),
        KeyCode::Char('F') => watch.failures_dismissed = 0,
        KeyCode::Char('f') if watch.is_running() => {
            (watch.frozen, watch.follow) = (None, Some(Default::default()));
            watch.catch_up(true);
        }
        KeyCode::Char(' ') if watch.frozen.is_some() => watch.frozen = None,
        KeyCode::Char(' ') if watch.is_running() => watch.frozen = Some(watch.live.clone()),
        _ => {}
    }
    let Some(points) = watch.live.cases.get(watch.case()).map(|case| case.points.clone()) else {
        return;
    };
    match (vertical_step(code), level_step(code), watch.log_scroll) {
        (Some(lines), _, Some(scroll)) => {
            watch.log_scroll = Some(stepped(scroll, -lines, watch.shown().log.len()));
        }
        (Some(rows), ..) => {
            watch.select(points.start + stepped(watch.selected - points.start, rows, points.len()));
        }
        (_, Some(step), _) => {
            go_to_case(watch, stepped(watch.case(), step, watch.live.cases.len()))
        }
        _ => {}
    }
}

/// Keeps the size, or takes the nearest, so that cases can be compared by flipping between them.
fn go_to_case(watch: &mut Watch, case: usize) {
    let size = |point: usize| watch.live.result.points[point].size;
    let points = watch.live.cases[case].points.clone();
    let nearest = points.min_by_key(|point| size(*point).abs_diff(size(watch.selected)));
    watch.select(nearest.expect("a case has a point"));
}

fn find(state: &mut State, words: &str) {
    let Some(watch) = state.watch_mut().filter(|_| !words.trim().is_empty()) else { return };
    match watch.live.cases.iter().position(|case| has_words(&case.name, words)) {
        Some(case) => go_to_case(watch, case),
        None => state.say(DOUBT, "No case has these words"),
    }
}

fn next_trouble(watch: &Watch) -> Option<usize> {
    let points = &watch.shown().result.points;
    (1..=points.len()).map(|ahead| (watch.selected + ahead) % points.len()).find(|point| {
        points[*point].status == PointStatus::Failed
            || watch.change(*point).is_some_and(|change| change.time.verdict.fails())
    })
}

fn skip(state: &mut State) -> Option<Effect> {
    let watch = state.watch_mut()?;
    let place = watch.case();
    let case = watch.live.cases.get(place)?;
    let open = watch.live.result.points[case.points.clone()].iter().filter(|it| !it.is_finished());
    let cases = open.map(|point| point.case_index).dedup().collect_vec();
    let name = case.name.clone();
    if cases.is_empty() {
        state.say(DOUBT, format!("{name} has no point left to skip"));
        return None;
    }
    watch.skipping.insert(place);
    state.say(DOUBT, format!("Skipping {name}"));
    Some(Effect::Skip(cases))
}
