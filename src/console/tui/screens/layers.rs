//! The shown run's backends side by side, and the search for a step's exact size.

use crossterm::event::{KeyCode, KeyEvent};
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget};

use super::{Hint, PLAIN, Screen, export, run};
use crate::console::launch::command_line;
use crate::console::layers::{Stack, stacks, step_text};
use crate::console::report::layers::{Columns, HEADING_ROWS, rows};
use crate::console::step::Commands;
use crate::console::tui::dialog::{Dialog, item};
use crate::console::tui::jobs::Tried;
use crate::console::tui::look::{BAD, DOUBT, FAINT, STRONG};
use crate::console::tui::state::State;
use crate::console::tui::text::width;
use crate::console::tui::update::{Effect, level_step, stepped, vertical_step};
use crate::console::tui::view::pane;
use crate::console::tui::watch::Origin;

/// A part of the run's screen, whose tab stays lit.
pub static SCREEN: Screen = Screen {
    key: '2',
    name: "Layers",
    draw,
    hints: |_| {
        vec![
            ("↑↓", "size"),
            ("←→", "benchmark"),
            ("a", "added"),
            ("f", "find the byte"),
            ("x", "export"),
            ("Esc", "back"),
        ]
    },
    help: HELP,
    on_key,
    ..PLAIN
};

const LEGEND: &str = " a over b: what a adds, if it runs on b.  ~ within the intervals.  * a step";

const HELP: &[Hint] = &[
    ("↑ ↓  ← →", "select a size; a benchmark"),
    ("a", "where both do not fit, show what each layer adds in place of the figures"),
    ("f", "choose a step, and find its exact size"),
    ("x  Esc", "export the run; go back to it"),
    ("", ""),
    ("a over b", "what a adds, if it runs on b: microseconds, or a share of the rate"),
    ("~", "the intervals overlap"),
    ("*", "the time steps between the size before and this one"),
];

#[derive(Default)]
pub struct Place {
    stack: usize,
    row: usize,
    shows_added: bool,
    /// A search is under way, and nobody has asked it to end.
    pub may_stop_search: bool,
}

fn shown(state: &State) -> Vec<Stack<'_>> {
    state.watch().map(|watch| stacks(&watch.shown().result)).unwrap_or_default()
}

fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let (stacks, place) = (shown(state), &state.layers);
    let nth = stepped(place.stack, 0, stacks.len());
    let Some(stack) = stacks.get(nth) else {
        let inside = pane::frame("Layers", "", area, buffer);
        let why =
            "No benchmark has run on two backends yet. The profile `layers` runs all of them.";
        return pane::notice(why, inside, buffer);
    };
    let title = format!("Layers of {} · {}", stack.title(), stack.unit());
    let inside = pane::frame(&title, &format!("{} of {}", nth + 1, stacks.len()), area, buffer);
    let mut lines = rows(stack, Columns::All);
    if lines.iter().any(|line| width(line) >= inside.width.into()) {
        lines = rows(stack, if place.shows_added { Columns::Added } else { Columns::Figures });
    }
    let (headings, sizes) = (lines.drain(..HEADING_ROWS).collect_vec(), stack.sizes());
    let (selected, room) =
        (stepped(place.row, 0, lines.len()), usize::from(inside.height) - HEADING_ROWS);
    let row = |nth: usize| {
        let has_step = stack.layers.iter().any(|layer| layer.step_to(sizes[nth]).is_some());
        let style = if has_step { DOUBT } else { Style::new() };
        pane::selectable(nth == selected, [ratatui::text::Span::styled(lines[nth].clone(), style)])
    };
    let headings = headings.into_iter().map(|line| Line::styled(format!(" {line}"), STRONG));
    let body = pane::in_sight(0..lines.len(), selected, room).map(row);
    // It shows where the table leaves room.
    let legend = ["", LEGEND].map(|text| Line::styled(text, FAINT));
    let legend = legend.into_iter().filter(|_| !stack.pairs.is_empty());
    Paragraph::new(headings.chain(body).chain(legend).collect_vec()).render(inside, buffer);
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let sizes = shown(state).iter().map(|stack| stack.sizes().len()).collect_vec();
    let place = &mut state.layers;
    place.stack = stepped(place.stack, level_step(key.code).unwrap_or(0), sizes.len());
    let rows = sizes.get(place.stack).copied().unwrap_or(0);
    place.row = stepped(place.row, vertical_step(key.code).unwrap_or(0), rows);
    match key.code {
        KeyCode::Char('a') => place.shows_added = !place.shows_added,
        KeyCode::Char('f') => match steps_menu(state) {
            Some(menu) => state.dialog = Some(menu),
            None => state.say(DOUBT, "No curve here has a step that can be measured again"),
        },
        KeyCode::Char('x') => export::shown(state),
        KeyCode::Esc => state.go_to(&run::SCREEN),
        _ => {}
    }
    None
}

fn steps_menu(state: &State) -> Option<Dialog> {
    let (stacks, watch) = (shown(state), state.watch()?);
    let (stack, commands) = (stacks.get(state.layers.stack)?, Commands::of(&watch.shown().result)?);
    let is_from_file = matches!(watch.origin, Origin::File(_));
    let steps =
        stack.layers.iter().flat_map(|layer| layer.steps.iter().map(move |step| (layer, step)));
    let items = steps.filter_map(|(layer, step)| {
        let (label, words) =
            (format!("{}: {}", layer.name, step_text(step)), commands.arguments(layer, step)?);
        Some(item(label, move |state| search(state, words, is_from_file)))
    });
    Some(items.collect_vec())
        .filter(|items| !items.is_empty())
        .map(|items| Dialog::menu("Find the byte", items))
}

fn search(state: &mut State, words: Vec<String>, is_from_file: bool) -> Option<Effect> {
    // A file can name any program or host.
    if is_from_file && words.iter().any(|word| word.starts_with("launch.")) {
        let advice = "The file has launch settings of its own. Read them, and run this in a shell:";
        let rows = [advice.into(), format!("fabscope {}", command_line(&words))];
        state.dialog =
            Some(Dialog::text("Find the byte", rows.map(|row| (String::new(), row)).into()));
        return None;
    }
    if state.running().is_some() || state.is_starting {
        state.say(BAD, "A run is under way, and a search would disturb it");
        return None;
    }
    (state.is_starting, state.layers.may_stop_search) = (true, true);
    state.say(DOUBT, "Searching, with a launch for each round…");
    Some(Effect::Search(words))
}

pub fn on_searched(state: &mut State, verdict: Tried<String>) {
    (state.is_starting, state.layers.may_stop_search, state.notice) = (false, false, None);
    state.history.is_stale = true;
    state.dialog = Some(match verdict {
        Ok(text) => Dialog::text(
            "The search",
            text.lines().map(|line| (String::new(), line.into())).collect(),
        ),
        Err(error) => Dialog::error("The search failed", &error),
    });
}
