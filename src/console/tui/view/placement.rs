//! What the selected case runs on, and where.

use ratatui::text::Line;

use crate::console::tui::look::{DOUBT, FAINT};
use crate::console::tui::state::State;
use crate::console::tui::text::{fit, width};
use crate::model::result::Point;

/// The least that is kept of a library's name, which can be a paragraph.
const LIBRARY_COLUMNS: usize = 18;

pub fn lines(state: &State, point: &Point, columns: u16) -> Vec<Line<'static>> {
    let run = state.shown();
    let columns = usize::from(columns) - 2;
    let launch = run.cases[state.case()].launch;
    let launch = launch.and_then(|at| run.result.launches.get(at).zip(run.placements.get(at)));
    let Some((launch, placement)) = launch else {
        let why = run.launching.as_deref().unwrap_or("not launched");
        return vec![Line::styled(format!(" {why}"), FAINT)];
    };
    let rest = format!(
        " · {} · {} memory · {}",
        launch.fabric.transport, point.case.memory, placement.ranks
    );
    let room = columns.saturating_sub(width(&rest)).max(LIBRARY_COLUMNS);
    let library = fit(&launch.fabric.library, room);
    let mut lines = vec![Line::from(format!(" {}", fit(&(library + &rest), columns)))];
    lines.extend(placement.warning.map(|warning| Line::styled(format!(" ! {warning}"), DOUBT)));
    lines
}
