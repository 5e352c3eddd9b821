//! Whether the data was right, and the latest warning.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::pane;
use crate::console::tui::look::{BAD, DOUBT, GOOD};
use crate::console::tui::run::Run;
use crate::console::tui::state::State;
use crate::console::tui::text::{counted, fit};

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let run = state.shown();
    let verdict = verdict(run, state.is_running());
    let warning = match &run.result.warnings[..] {
        [] => String::new(),
        [only] => format!("! {only}"),
        all @ [.., latest] => format!("! ({}) {latest}", all.len()),
    };
    let room = usize::from(area.width).saturating_sub(verdict.width() + 4);
    pane::ends(verdict, Span::styled(fit(&warning, room), DOUBT).into(), area, buffer);
}

fn verdict(run: &Run, running: bool) -> Line<'static> {
    let tally = &run.tally;
    let checked = counted(tally.checked, "message");
    let (text, style) = if tally.wrong > 0 {
        (format!("✗ WRONG DATA in {}", counted(tally.wrong, "point")), BAD)
    } else if run.wrong_data {
        ("✗ WRONG DATA".into(), BAD)
    } else if tally.checked == 0 {
        (if running { "- no data checked yet" } else { "- no data was checked" }.into(), DOUBT)
    } else if tally.unchecked > 0 {
        (format!("✓ {checked} valid, {} unchecked", counted(tally.unchecked, "point")), DOUBT)
    } else {
        (format!("✓ valid: {checked} checked"), GOOD)
    };
    Span::styled(text, style).into()
}
