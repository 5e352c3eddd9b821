//! Which run this is, what the selected case runs on, and where.

use ratatui::text::{Line, Span};

use crate::console::tui::look::{DOUBT, FAINT, STRONG};
use crate::console::tui::text::{file_name, fit, width};
use crate::console::tui::watch::{Origin, Watch};

/// The least that is kept of a library's name, which can be a paragraph.
const LIBRARY_COLUMNS: usize = 18;

pub fn lines(watch: &Watch, columns: u16) -> Vec<Line<'static>> {
    let run = watch.shown();
    let columns = usize::from(columns) - 2;
    let saved = if matches!(watch.origin, Origin::File(_)) { " (saved)" } else { "" };
    let name = format!(" {}{saved} · ", fit(&file_name(run.result.name.as_ref()), columns / 5));
    let columns = columns + 1 - width(&name);
    let line = |rest: Span<'static>| Line::from_iter([Span::styled(name, STRONG), rest]);
    let launch = run.cases[watch.case()].launch;
    let launch = launch.and_then(|at| run.result.launches.get(at).zip(run.placements.get(at)));
    let Some((launch, placement)) = launch else {
        let why = run.launching.as_deref().unwrap_or("not launched");
        return vec![line(Span::styled(fit(why, columns), FAINT))];
    };
    let rest = format!(" · {} · {}", launch.fabric.transport, placement.ranks);
    let room = columns.saturating_sub(width(&rest)).max(LIBRARY_COLUMNS);
    let library = fit(&launch.fabric.library, room);
    let mut lines = vec![line(fit(&(library + &rest), columns).into())];
    lines.extend(placement.warning.map(|warning| Line::styled(format!(" ! {warning}"), DOUBT)));
    lines
}
