//! The last line: the keys that apply now.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::console::tui::look::{ACCENT, DOUBT};
use crate::console::tui::state::{Chart, Dialog, State};

type Hint = (&'static str, &'static str);

pub fn draw(state: &State, roomy: bool, area: Rect, buffer: &mut Buffer) {
    let (prompt, mut hints) = match state.dialog {
        Some(Dialog::ConfirmQuit) => {
            (" Stop the run and quit? ", vec![("y", "yes"), ("n", "no, go on")])
        }
        Some(Dialog::Help) => ("", vec![("Esc", "close")]),
        None if state.stopping && state.is_running() => {
            (" Waiting for the workers to stop. ", vec![("Ctrl-C", "kill them")])
        }
        None => ("", hints(state, roomy)),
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

fn hints(state: &State, roomy: bool) -> Vec<Hint> {
    let running = state.is_running();
    let queued = state.live.result.failures.len() - state.failures_dismissed;
    let mut hints = match queued {
        0 => vec![("↑↓", "size"), ("←→", "case")],
        1 => vec![("↑↓", "scroll"), ("Enter", "dismiss")],
        _ => vec![("↑↓", "scroll"), ("Enter", "next failure"), ("Esc", "dismiss all")],
    };
    if queued == 0 {
        let other_chart = if state.chart == Chart::Curve { "histogram" } else { "curve" };
        let freeze = if state.frozen.is_some() { "thaw" } else { "freeze" };
        hints.extend((!roomy).then_some(("v", other_chart)));
        hints.extend((running && state.follow.is_none()).then_some(("f", "follow")));
        hints.extend(running.then_some(("Space", freeze)));
    }
    hints.extend(running.then_some(("s", "stop")));
    hints.extend([("?", "help"), ("q", "quit")]);
    hints
}
