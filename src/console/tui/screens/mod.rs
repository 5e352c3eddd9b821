//! The screens. To add one, write its file and name it in [`SCREENS`].

pub mod compare;
mod export;
pub mod history;
pub mod layers;
pub mod links;
pub mod profiles;
pub mod rerun;
pub mod run;

use crossterm::event::KeyEvent;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::dialog::Dialog;
use super::jobs::Job;
use super::state::State;
use super::update::Effect;
use super::view::status::{self, Status};

pub static SCREENS: &[&Screen] =
    &[&profiles::SCREEN, &run::SCREEN, &compare::SCREEN, &links::SCREEN, &history::SCREEN];

/// A key or a mark, and what it does or means.
pub type Hint = (&'static str, &'static str);

pub struct Screen {
    pub key: char,
    pub name: &'static str,
    /// Gets at least 80 by 21 cells.
    pub draw: fn(&State, Rect, &mut Buffer),
    pub status: fn(&State) -> Status,
    /// The keys that apply now. The first give way where room is short.
    pub hints: fn(&State) -> Vec<Hint>,
    pub help: &'static [Hint],
    pub on_key: fn(&mut State, KeyEvent) -> Option<Effect>,
    pub on_enter: fn(&mut State),
    /// The next job whose answer the screen lacks.
    pub wanted: fn(&mut State) -> Option<Job>,
    /// Whether it takes every key as text.
    pub is_typing: fn(&State) -> bool,
}

/// What a screen has unless it says otherwise.
pub const PLAIN: Screen = Screen {
    key: ' ',
    name: "",
    draw: |_, _, _| {},
    status: status::of_run,
    hints: |_| Vec::new(),
    help: &[],
    on_key: |_, _| None,
    on_enter: |_| {},
    wanted: |_| None,
    is_typing: |_| false,
};

const EVERYWHERE: &[Hint] = &[
    ("", ""),
    ("1 to 5", "go to a screen; a run goes on"),
    ("PgUp PgDn", "move by ten; g and G go to the first and the last"),
    ("q", "quit and print the table; asks first during a run"),
    ("Ctrl-C", "stop and quit; a second time kills the workers"),
    ("Ctrl-Z", "suspend"),
];

pub fn help(screen: &Screen) -> Dialog {
    let rows =
        screen.help.iter().chain(EVERYWHERE).map(|(key, text)| (key.to_string(), text.to_string()));
    Dialog::text(format!("Help: {}", screen.name), rows.collect())
}
