//! The saved results: open one, make it the baseline, compare or export it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use itertools::Itertools;

use super::{Hint, PLAIN, Screen, compare, export};
use crate::console::compare::gate::Baseline;
use crate::console::tui::dialog::Dialog;
use crate::console::tui::jobs::files::path_of;
use crate::console::tui::jobs::results::{ResultFile, Summary};
use crate::console::tui::jobs::{Job, Tried};
use crate::console::tui::look::{DOUBT, GOOD};
use crate::console::tui::state::State;
use crate::console::tui::text::{file_name, has_words};
use crate::console::tui::update::{Effect, stepped, vertical_step};
use crate::console::tui::view;
use crate::console::tui::watch::Watch;
use crate::model::comparison::DEFAULT_MARGIN;
use crate::model::result::RunResult;

/// Only the files this near to the selection are read, a few at a time.
const READ_AHEAD: usize = 80;
const READ_AT_ONCE: usize = 12;

pub static SCREEN: Screen = Screen {
    key: '5',
    name: "History",
    draw: view::history::draw,
    status: view::history::status,
    hints,
    help: HELP,
    on_key,
    on_enter: |state| (state.history.is_stale, state.history.choosing_for) = (true, None),
    wanted,
    ..PLAIN
};

const HELP: &[Hint] = &[
    ("↑ ↓  k j", "select a result: from fabscope's own folder or this one, newest first"),
    ("Enter", "open it in the run view"),
    ("b", "make it the baseline, or clear that"),
    ("c", "compare it with the baseline"),
    ("x", "export it"),
    ("o", "take any other file: a result, or another tool's output"),
    ("/", "filter by file name, which has the date and the profile"),
    ("", ""),
    ("B", "marks the baseline"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    View,
    Baseline,
    Compare,
    Export,
}

#[derive(Default)]
pub struct History {
    /// `None` until they have been listed.
    pub files: Option<Vec<ResultFile>>,
    /// The places of those that the filter lets through.
    pub listed: Vec<usize>,
    /// A place in `listed`.
    pub selected: usize,
    pub summaries: HashMap<ResultFile, Tried<Summary>>,
    pub filter: String,
    /// The screen to go back to with a baseline.
    pub choosing_for: Option<&'static Screen>,
    pub is_stale: bool,
    is_reading: bool,
    /// Where the selection goes once the files are listed, if not to the file that it is on.
    start_at: Option<usize>,
}

impl History {
    pub fn file(&self, place: usize) -> Option<&ResultFile> {
        self.files.as_ref()?.get(*self.listed.get(place)?)
    }

    pub fn set_files(&mut self, files: Vec<ResultFile>) {
        let kept =
            self.file(self.selected).filter(|_| self.selected > 0).map(|file| file.path.clone());
        (self.files, self.is_reading) = (Some(files), false);
        self.apply_filter(kept);
        if let Some(place) = self.start_at.take() {
            self.selected = stepped(place, 0, self.listed.len());
        }
    }

    fn apply_filter(&mut self, kept: Option<PathBuf>) {
        let passes = |file: &ResultFile| has_words(&file_name(&file.path), &self.filter);
        self.listed = self.files.iter().flatten().positions(passes).collect();
        let is_kept = |place: &usize| self.file(*place).map(|file| &file.path) == kept.as_ref();
        self.selected = (0..self.listed.len()).find(is_kept).unwrap_or(0);
    }

    pub fn add_summaries(&mut self, summaries: Vec<(ResultFile, Tried<Summary>)>) {
        self.summaries.extend(summaries);
        self.is_reading = false;
    }
}

pub fn choose_baseline(state: &mut State) {
    let back = state.screen;
    // The newest file is the run that this console has made.
    let is_own_first = state.opened.is_none() && state.started.is_some() && back.key != '1';
    state.go_to(&SCREEN);
    state.history.choosing_for = Some(back);
    state.history.start_at = is_own_first.then_some(1);
}

fn wanted(state: &mut State) -> Option<Job> {
    let history = &mut state.history;
    if history.is_reading {
        return None;
    }
    let job = if std::mem::take(&mut history.is_stale) {
        Job::ListResults
    } else {
        let near = history.selected.saturating_sub(READ_AHEAD)..history.selected + READ_AHEAD;
        let near = near.sorted_by_key(|place| place.abs_diff(history.selected));
        let unread = near.filter_map(|place| history.file(place));
        let unread = unread.filter(|file| !history.summaries.contains_key(file));
        Job::Summarise(
            Some(unread.take(READ_AT_ONCE).cloned().collect_vec()).filter(|it| !it.is_empty())?,
        )
    };
    history.is_reading = true;
    Some(job)
}

fn hints(state: &State) -> Vec<Hint> {
    let common = [("↑↓", "result"), ("/", "filter"), ("o", "other file")];
    let own: &[Hint] = match state.history.choosing_for {
        Some(_) => &[("Enter", "take as the baseline"), ("Esc", "back")],
        None => &[("Enter", "open"), ("b", "baseline"), ("c", "compare"), ("x", "export")],
    };
    [&common, own].concat()
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let history = &mut state.history;
    let path = history.file(history.selected).map(|file| file.path.clone());
    let on_enter = if history.choosing_for.is_some() { Purpose::Baseline } else { Purpose::View };
    let is_baseline =
        path.as_ref().is_some_and(|path| is_baseline(state.baseline.as_deref(), path));
    match key.code {
        KeyCode::Enter => return open(state, on_enter, path?),
        KeyCode::Char('b') if is_baseline => state.set_baseline(None),
        KeyCode::Char('b') => return open(state, Purpose::Baseline, path?),
        KeyCode::Char('c') if state.baseline.is_none() || is_baseline => {
            state.say(DOUBT, "Press b on the earlier result, then c on the later one");
        }
        KeyCode::Char('c') => return open(state, Purpose::Compare, path?),
        KeyCode::Char('x') => return open(state, Purpose::Export, path?),
        KeyCode::Char('o') => {
            let then = move |state: &mut State, typed: &str| open(state, on_enter, path_of(typed));
            let advice = "A result of fabscope, or another tool's output:";
            state.dialog = Some(Dialog::prompt("Open a file", advice, String::new(), then));
        }
        KeyCode::Char('/') => state.dialog = Some(Dialog::search(filter)),
        KeyCode::Esc if !history.filter.is_empty() => filter(state, ""),
        KeyCode::Esc => state.screen = history.choosing_for.take()?,
        code => {
            history.selected = stepped(history.selected, vertical_step(code)?, history.listed.len())
        }
    }
    None
}

pub fn is_baseline(baseline: Option<&Baseline>, path: &std::path::Path) -> bool {
    let plain = path.strip_prefix(".").unwrap_or(path);
    baseline.is_some_and(|baseline| [path, plain].contains(&baseline.name.as_ref()))
}

fn filter(state: &mut State, words: &str) {
    let history = &mut state.history;
    let kept = history.file(history.selected).map(|file| file.path.clone());
    history.filter = words.into();
    history.apply_filter(kept);
}

fn open(state: &mut State, purpose: Purpose, path: PathBuf) -> Option<Effect> {
    state.say(DOUBT, format!("Reading {}…", file_name(&path)));
    Some(Effect::Job(Job::Open(purpose, path)))
}

pub fn on_opened(state: &mut State, purpose: Purpose, path: PathBuf, result: Tried<RunResult>) {
    state.notice = None;
    let result = match result {
        Ok(result) => result,
        Err(error) => return state.dialog = Some(Dialog::error("The file cannot be used", &error)),
    };
    match purpose {
        Purpose::View => state.open(Watch::saved(path, Arc::new(result))),
        Purpose::Compare => {
            state.set_opened(Some(Watch::saved(path, Arc::new(result))));
            state.go_to(&compare::SCREEN);
        }
        Purpose::Export => state.dialog = Some(export::menu(state, Some(&path), &Arc::new(result))),
        Purpose::Baseline => {
            let name = path.display().to_string();
            state.set_baseline(Some(Arc::new(Baseline { name, result, margin: DEFAULT_MARGIN })));
            state.say(GOOD, format!("The baseline is {}", file_name(&path)));
            state.screen = state.history.choosing_for.take().unwrap_or(state.screen);
        }
    }
}
