//! The first line: which run, and how far it is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::pane;
use crate::console::tui::look::{ACCENT, BAD, DOUBT, GOOD, STRONG};
use crate::console::tui::state::State;
use crate::console::tui::text::{clock, fit};
use crate::model::result::RunStatus;

const PROGRAM: &str = "fabscope ";

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let run = state.shown();
    let (word, style) = match run.result.status {
        RunStatus::Running if state.stopping => ("stopping", DOUBT),
        RunStatus::Running if state.frozen.is_some() => ("frozen", DOUBT.reversed()),
        RunStatus::Running => ("running", ACCENT),
        RunStatus::Complete => ("complete", GOOD),
        RunStatus::Failed => ("FAILED", BAD),
        RunStatus::Interrupted => ("stopped", DOUBT),
    };
    let (done, total) = (run.tally.done(), run.tally.total());
    let mut progress = format!(" · {done}/{total} points · {}", clock(run.elapsed));
    if let Some(left) = run.time_left().filter(|_| state.is_running() && !state.stopping) {
        progress += &format!(", about {} left", clock(left));
    }
    let right = Line::from_iter([Span::styled(word, style.bold()), Span::raw(progress)]);
    let room = usize::from(area.width).saturating_sub(right.width() + PROGRAM.len() + 4);
    let name = Span::styled(fit(&run.result.name, room), STRONG);
    pane::ends(Line::from_iter([Span::styled(PROGRAM, ACCENT.bold()), name]), right, area, buffer);
}
