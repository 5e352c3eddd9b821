//! Every key and mark.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::pane;
use crate::console::tui::look::ACCENT;

const ENTRIES: [(&str, &str); 18] = [
    ("↑ ↓  k j", "select a size; PgUp PgDn by ten, g G first and last"),
    ("← →  h l", "select a case, at the same size"),
    ("f", "follow the run again"),
    ("Space", "freeze or thaw the view; the run goes on"),
    ("v", "histogram or size curve, where only one fits"),
    ("Enter  Esc", "dismiss one failure, or all"),
    ("s", "stop the run and stay here"),
    ("q", "quit; asks first during a run"),
    ("Ctrl-C", "stop and quit; a second time kills the workers"),
    ("Ctrl-Z", "suspend"),
    ("", ""),
    ("typical", "the median of batch means; percentiles cover every sample"),
    ("CI", "the 95% interval of the figure to its left"),
    ("~", "partial: the point has not had all its rounds"),
    ("*", "noisy: the point ended short of its precision"),
    ("…", "not known yet, or too few samples to tell"),
    ("valid", "pass, FAIL, off, or n/a where data cannot be checked"),
    ("✓ ▸ ✗ -", "a case is done, running, failed or skipped"),
];

pub fn draw(area: Rect, buffer: &mut Buffer) {
    let lines = ENTRIES.map(|(key, meaning)| {
        Line::from_iter([Span::styled(format!("{key:<12}"), ACCENT.bold()), Span::raw(meaning)])
    });
    pane::popup("Keys and marks", ACCENT, lines.into(), Vec::new(), area, buffer);
}
