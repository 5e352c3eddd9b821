//! The last line: the keys that apply now.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::console::tui::dialog::Dialog;
use crate::console::tui::look::{ACCENT, DOUBT};
use crate::console::tui::screens::Hint;
use crate::console::tui::state::State;

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let (prompt, mut hints) = match &state.dialog {
        Some(Dialog::Quit) => (" Stop the run and quit? ", vec![("y", "yes"), ("n", "no, go on")]),
        Some(Dialog::Text { .. }) => ("", vec![("↑↓", "scroll"), ("Esc", "close")]),
        Some(Dialog::Menu { .. }) => {
            ("", vec![("↑↓", "select"), ("Enter", "choose"), ("Esc", "cancel")])
        }
        Some(Dialog::Prompt { .. } | Dialog::Search { .. }) => {
            ("", vec![("Ctrl-U", "clear"), ("Enter", "done"), ("Esc", "cancel")])
        }
        None if state.running().is_some_and(|watch| watch.stopping) => {
            (" Waiting for the workers to stop. ", vec![("Ctrl-C", "kill them")])
        }
        None if (state.screen.is_typing)(state) => ("", (state.screen.hints)(state)),
        None => ("", [(state.screen.hints)(state), vec![("?", "help"), ("q", "quit")]].concat()),
    };
    let line = |hints: &[Hint]| {
        let hints = hints.iter().flat_map(|(key, action)| {
            [Span::styled(format!(" {key}"), ACCENT.bold()), Span::raw(format!(" {action} "))]
        });
        Line::from_iter([Span::styled(prompt, DOUBT.bold())].into_iter().chain(hints))
    };
    // The first hints are the easiest to guess.
    while hints.len() > 2 && line(&hints).width() > usize::from(area.width) + 1 {
        hints.remove(0);
    }
    line(&hints).render(area, buffer);
}
