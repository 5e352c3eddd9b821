//! What opens over a screen and takes its keys.

use std::path::PathBuf;

use crossterm::event::{Event, KeyCode, KeyEvent};
use ratatui::style::Style;
use tui_input::Input as Line;
use tui_input::backend::crossterm::EventHandler;

use super::jobs::Job;
use super::jobs::files::{Content, NewFile};
use super::look::{ACCENT, BAD};
use super::state::State;
use super::update::{Effect, stepped, stop, vertical_step};

pub type Action = Box<dyn FnOnce(&mut State) -> Option<Effect>>;
type Answer = Box<dyn FnOnce(&mut State, &str) -> Option<Effect>>;

pub enum Dialog {
    Quit,
    /// Each row is a label and a paragraph.
    Text {
        title: String,
        style: Style,
        rows: Vec<(String, String)>,
        scroll: usize,
    },
    Menu {
        title: String,
        items: Vec<(String, Action)>,
        selected: usize,
    },
    Prompt {
        title: String,
        advice: String,
        line: Line,
        then: Answer,
    },
    /// `apply` sees each edit.
    Search {
        line: Line,
        apply: fn(&mut State, &str),
    },
}

impl Dialog {
    pub fn text(title: impl Into<String>, rows: Vec<(String, String)>) -> Dialog {
        Dialog::Text { title: title.into(), style: ACCENT, rows, scroll: 0 }
    }

    pub fn error(title: &str, error: &str) -> Dialog {
        let rows = error.lines().map(|line| (String::new(), line.into())).collect();
        Dialog::Text { title: title.into(), style: BAD, rows, scroll: 0 }
    }

    pub fn menu(title: impl Into<String>, items: Vec<(String, Action)>) -> Dialog {
        Dialog::Menu { title: title.into(), items, selected: 0 }
    }

    pub fn prompt(
        title: impl Into<String>,
        advice: impl Into<String>,
        proposal: String,
        then: impl FnOnce(&mut State, &str) -> Option<Effect> + 'static,
    ) -> Dialog {
        let (title, advice) = (title.into(), advice.into());
        Dialog::Prompt { title, advice, line: Line::new(proposal), then: Box::new(then) }
    }

    pub fn search(apply: fn(&mut State, &str)) -> Dialog {
        Dialog::Search { line: Line::default(), apply }
    }
}

pub fn item(
    label: impl Into<String>,
    action: impl FnOnce(&mut State) -> Option<Effect> + 'static,
) -> (String, Action) {
    (label.into(), Box::new(action))
}

/// It replaces none of the `sources`, and no other result that the console is using.
pub fn write(
    state: &mut State,
    path: PathBuf,
    content: Content,
    sources: Vec<PathBuf>,
) -> Option<Effect> {
    let in_use = [sources, state.results_in_use()].concat();
    send(state, NewFile { path, content, replace: false, in_use })
}

fn send(state: &mut State, file: NewFile) -> Option<Effect> {
    state.files_being_written += 1;
    Some(Effect::Job(Job::Write(Box::new(file))))
}

pub fn ask_to_replace(file: NewFile) -> Dialog {
    let title = format!("{} exists", super::text::file_name(&file.path));
    let replace = |state: &mut State| send(state, NewFile { replace: true, ..file });
    Dialog::menu(
        title,
        vec![item("Keep it, and write nothing", |_| None), item("Replace it", replace)],
    )
}

pub fn edit(line: &mut Line, key: KeyEvent) {
    line.handle_event(&Event::Key(key));
}

pub fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    use KeyCode::{Char, Enter, Esc};
    let step = vertical_step(key.code);
    let mut dialog = state.dialog.take()?;
    match (&mut dialog, key.code) {
        (Dialog::Quit, Char('y' | 'Y' | 'q')) => {
            state.leaving = true;
            return stop(state);
        }
        (Dialog::Search { apply, .. }, Esc) => {
            apply(state, "");
            return None;
        }
        (Dialog::Quit, _) | (_, Esc) | (Dialog::Menu { .. }, Char('q')) => return None,
        (Dialog::Text { rows, scroll, .. }, _) => *scroll = stepped(*scroll, step?, rows.len()),
        (Dialog::Search { line, apply }, Enter) => {
            apply(state, line.value());
            return None;
        }
        (_, Enter) => return accept(state, dialog),
        (Dialog::Menu { items, selected, .. }, _) => {
            *selected = stepped(*selected, step.unwrap_or(0), items.len());
        }
        (Dialog::Prompt { line, .. }, _) => edit(line, key),
        (Dialog::Search { line, apply }, _) => {
            edit(line, key);
            apply(state, line.value());
        }
    }
    state.dialog = Some(dialog);
    None
}

fn accept(state: &mut State, dialog: Dialog) -> Option<Effect> {
    match dialog {
        Dialog::Menu { mut items, selected, .. } => items.swap_remove(selected).1(state),
        Dialog::Prompt { line, then, .. } if !line.value().trim().is_empty() => {
            then(state, line.value().trim())
        }
        _ => None,
    }
}
