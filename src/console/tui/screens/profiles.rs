//! The picker: a profile, overrides, and the plan that they give. `view/picker.rs` draws it.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent};
use tui_input::Input as Line;

use super::{Hint, Screen, history};
use crate::console::profile::{BUILT_IN, library};
use crate::console::tui::dialog::{self, Dialog};
use crate::console::tui::form::{FIELDS, Form};
use crate::console::tui::jobs::files::{Content, path_of};
use crate::console::tui::jobs::preview::{Entry, NO_PROFILE, Preview, entry};
use crate::console::tui::jobs::{Job, Tried};
use crate::console::tui::look::DOUBT;
use crate::console::tui::state::State;
use crate::console::tui::text::has_words;
use crate::console::tui::update::{Effect, start, stepped, vertical_step};
use crate::console::tui::view::picker::{self, FIELDS_PER_ROW};

pub static SCREEN: Screen = Screen {
    key: '1',
    name: "Profiles",
    draw: picker::draw,
    status: picker::status,
    hints,
    help: HELP,
    on_key,
    on_enter: |state| state.picker.is_stale = true,
    wanted,
    is_typing: |state| state.picker.editing.is_some(),
};

const HELP: &[Hint] = &[
    ("↑ ↓  k j", "select a profile: built in, yours, or a .toml file in this folder"),
    ("Enter", "run the plan"),
    ("e  Tab", "edit the overrides. They apply to any profile, and leave its file alone"),
    ("u  U", "undo the last edit; clear all overrides"),
    ("w", "write the profile with its overrides as a new one"),
    ("PgUp PgDn", "scroll the plan"),
    ("/", "filter the profiles"),
    ("b", "choose a baseline to show beside the run"),
    ("R", "read the files again, and probe again what can run here"),
    ("", ""),
    ("*  !", "an override; a broken profile, or a case that cannot run here"),
];

pub const BUILT_IN_PLACE: &str = "built in";

pub struct Picker {
    pub form: Form,
    /// The forms before each edit.
    undo: Vec<Form>,
    entries: Vec<Entry>,
    /// A profile that is in none of the usual places.
    other: Option<Entry>,
    pub filter: String,
    /// The field that has the cursor, or that had it last.
    pub field: usize,
    pub editing: Option<Line>,
    pub preview: Option<(Form, Tried<Preview>)>,
    pub scroll: usize,
    /// For each question that a probe has answered, why its launch cannot run here.
    pub obstacles: HashMap<String, Option<String>>,
    /// The files must be read again.
    pub is_stale: bool,
    preview_is_stale: bool,
    must_probe_again: bool,
    is_previewing: bool,
    is_probing: bool,
}

impl Picker {
    pub fn new() -> Picker {
        Picker {
            form: Form { profile: Some(BUILT_IN[0].0.into()), ..Form::default() },
            undo: Vec::new(),
            entries: Vec::new(),
            other: None,
            filter: String::new(),
            field: 0,
            editing: None,
            preview: None,
            scroll: 0,
            obstacles: HashMap::new(),
            is_stale: true,
            preview_is_stale: false,
            must_probe_again: false,
            is_previewing: false,
            is_probing: false,
        }
    }

    pub fn listed(&self) -> Vec<Entry> {
        let built_in = BUILT_IN.iter().map(|(name, _)| entry(name, BUILT_IN_PLACE));
        let mut all: Vec<Entry> = self.entries.iter().cloned().chain(built_in).collect();
        let is_new = |other: &Entry| all.iter().all(|entry| entry.profile != other.profile);
        all.extend(
            self.other.clone().filter(is_new).into_iter().chain([NO_PROFILE]).collect::<Vec<_>>(),
        );
        all.retain(|entry| has_words(entry.profile.as_deref().unwrap_or_default(), &self.filter));
        all
    }

    pub fn place_in(&self, listed: &[Entry]) -> Option<usize> {
        listed.iter().position(|entry| entry.profile == self.form.profile)
    }

    pub fn set_form(&mut self, form: Form) {
        self.other = form.profile.as_deref().map(|name| entry(name, "elsewhere"));
        (self.editing, self.scroll) = (None, 0);
        self.filter.clear();
        self.change(form);
    }

    fn change(&mut self, form: Form) {
        if form.values != self.form.values {
            self.undo.push(self.form.clone());
        }
        self.form = form;
    }

    pub fn set_entries(&mut self, entries: Vec<Entry>) {
        self.entries = entries;
    }

    pub fn set_preview(&mut self, form: Form, preview: Tried<Preview>) {
        (self.preview, self.is_previewing) = (Some((form, preview)), false);
    }

    pub fn set_answer(&mut self, question: String, obstacle: Option<String>) {
        self.obstacles.insert(question, obstacle);
        self.is_probing = false;
    }

    pub fn plan(&self) -> Option<&Preview> {
        self.preview.as_ref()?.1.as_ref().ok()
    }

    fn select(&mut self, step: isize) {
        let listed = self.listed();
        let place = self.place_in(&listed).map_or(0, |place| stepped(place, step, listed.len()));
        if let Some(entry) = listed.get(place).filter(|entry| entry.profile != self.form.profile) {
            // Case numbers belong to one profile.
            self.form = Form {
                profile: entry.profile.clone(),
                ..self.form.clone().with("case", String::new())
            };
            self.scroll = 0;
        }
    }

    fn edit_field(&mut self, field: usize) {
        self.end_edit();
        self.undo.push(self.form.clone());
        (self.field, self.editing) = (field, Some(Line::new(self.form.values[field].clone())));
    }

    fn end_edit(&mut self) {
        if self.editing.take().is_some() {
            self.undo.pop_if(|before| *before == self.form);
        }
    }

    fn on_edit_key(&mut self, key: KeyEvent) {
        let (field, count) = (self.field, FIELDS.len());
        match (key.code, &mut self.editing) {
            (KeyCode::Enter, _) => self.end_edit(),
            (KeyCode::Esc, _) => {
                self.editing = None;
                self.take_back();
            }
            (KeyCode::Tab, _) => self.edit_field((field + 1) % count),
            (KeyCode::BackTab, _) => self.edit_field((field + count - 1) % count),
            (KeyCode::Up, _) => self.edit_field(field.checked_sub(FIELDS_PER_ROW).unwrap_or(field)),
            (KeyCode::Down, _) => self.edit_field((field + FIELDS_PER_ROW).min(count - 1)),
            (KeyCode::Right, Some(line)) if line.cursor() == line.value().chars().count() => {
                self.edit_field((field + 1).min(count - 1));
            }
            (KeyCode::Left, Some(line)) if line.cursor() == 0 => {
                self.edit_field(field.saturating_sub(1))
            }
            (_, Some(line)) => {
                dialog::edit(line, key);
                (self.form.values[field], self.scroll) = (line.value().into(), 0);
            }
            (_, None) => {}
        }
    }

    fn take_back(&mut self) {
        if let Some(before) = self.undo.pop() {
            self.form.values = before.values;
        }
    }
}

fn wanted(state: &mut State) -> Option<Job> {
    let is_running = state.running().is_some() || state.is_starting;
    let picker = &mut state.picker;
    if std::mem::take(&mut picker.is_stale) {
        picker.preview_is_stale = true;
        return Some(Job::ListProfiles);
    }
    let is_current = picker.preview.as_ref().is_some_and(|(form, _)| *form == picker.form);
    if picker.is_previewing {
        return None;
    }
    if std::mem::take(&mut picker.preview_is_stale) || !is_current {
        picker.is_previewing = true;
        let afresh = std::mem::take(&mut picker.must_probe_again);
        return Some(Job::Preview { form: Box::new(picker.form.clone()), afresh });
    }
    // A probe would disturb a run, and could look up a host name that is half typed.
    if picker.is_probing || is_running || picker.editing.is_some() {
        return None;
    }
    let questions = &picker.plan()?.questions;
    let question = questions.iter().find(|it| !picker.obstacles.contains_key(&it.name))?.clone();
    picker.is_probing = true;
    Some(Job::Check(Box::new(question)))
}

fn hints(state: &State) -> Vec<Hint> {
    if state.picker.editing.is_some() {
        return vec![
            ("↑↓←→ Tab", "field"),
            ("Ctrl-U", "clear"),
            ("Enter", "done"),
            ("Esc", "cancel"),
        ];
    }
    let mut hints = vec![
        ("↑↓", "profile"),
        ("/", "filter"),
        ("b", "baseline"),
        ("Enter", "run"),
        ("e", "edit"),
    ];
    hints.extend((!state.picker.undo.is_empty()).then_some(("u", "undo")));
    hints.push(("w", "save as"));
    hints
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let picker = &mut state.picker;
    match key.code {
        _ if picker.editing.is_some() => picker.on_edit_key(key),
        KeyCode::Enter if picker.listed().is_empty() => {
            state.say(DOUBT, "No profile has these words. Esc shows them all");
        }
        KeyCode::Enter => {
            let form = picker.form.clone();
            return start(state, form, None);
        }
        KeyCode::Char('e') | KeyCode::Tab => picker.edit_field(picker.field),
        KeyCode::Char('u') => picker.take_back(),
        KeyCode::Char('U') => {
            picker.field = 0;
            picker.change(Form { profile: picker.form.profile.clone(), ..Form::default() });
        }
        KeyCode::Char('R') => {
            picker.obstacles.clear();
            (picker.is_stale, picker.must_probe_again) = (true, true);
        }
        KeyCode::Char('w') => {
            let advice =
                "A name, for `fabscope run NAME` from any folder; or a file, such as lab.toml:";
            state.dialog =
                Some(Dialog::prompt("Save as a new profile", advice, String::new(), save));
        }
        KeyCode::Char('b') => history::choose_baseline(state),
        KeyCode::Char('/') => state.dialog = Some(Dialog::search(filter)),
        KeyCode::Esc => picker.filter.clear(),
        code @ (KeyCode::PageUp | KeyCode::PageDown) => {
            let rows = picker.plan().map_or(0, |plan| plan.rows.len());
            picker.scroll = stepped(picker.scroll, vertical_step(code)? / 2, rows);
        }
        code => picker.select(vertical_step(code)?),
    }
    None
}

fn filter(state: &mut State, words: &str) {
    state.picker.filter = words.into();
    state.picker.select(0);
}

fn save(state: &mut State, typed: &str) -> Option<Effect> {
    let path = match typed.contains(['/', '.']) {
        true => Ok(path_of(typed)),
        false => library::path_for(typed),
    };
    match path {
        Ok(path) => {
            let form = Box::new(state.picker.form.clone());
            let sources = form.results();
            dialog::write(state, path, Content::Profile(form), sources)
        }
        Err(error) => {
            state.dialog = Some(Dialog::error("Nothing was written", &format!("{error:#}")));
            None
        }
    }
}
