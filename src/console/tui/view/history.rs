//! The list of saved results, and an account of the selected one.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::status::{self, Status};
use super::{JOINED, pane};
use crate::console::tui::look::{ACCENT, BAD, FAINT};
use crate::console::tui::screens::history::is_baseline;
use crate::console::tui::state::State;
use crate::console::tui::text::{cell, file_name, fit, wrap};
use crate::model::units::counted;

const DETAIL_HEIGHT: u16 = 8;
const STARTED_WIDTH: usize = 20;
const STANDING_WIDTH: usize = 11;

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let history = &state.history;
    let [list, detail] =
        Layout::vertical([Fill(1), Length(DETAIL_HEIGHT)]).spacing(JOINED).areas(area);
    let mut title =
        if history.choosing_for.is_some() { "Choose the baseline" } else { "Results" }.to_string();
    if !history.filter.is_empty() {
        title += &format!(" /{}", history.filter);
    }
    let Some(file) = history.file(history.selected) else {
        let why = match &history.files {
            None => "",
            Some(files) if files.is_empty() => {
                "No result is saved yet. Press o to open a file from elsewhere."
            }
            Some(_) => "No file name has these words.",
        };
        return pane::notice(why, pane::frame(&title, "", area, buffer), buffer);
    };
    let place = format!("{}/{}", history.selected + 1, history.listed.len());
    let list = pane::frame(&title, &place, list, buffer);
    let rest = usize::from(list.width) - 2 - STARTED_WIDTH - STANDING_WIDTH - 9;
    let names = (rest / 2).min(32);
    let row =
        |started: &str, name: &str, (word, style): (&str, Style), points: &str, library: &str| {
            vec![
                Span::raw(format!("{}{} ", cell(started, STARTED_WIDTH), cell(name, names))),
                Span::styled(cell(word, STANDING_WIDTH), style),
                Span::raw(format!("{points:>6} {}", fit(library, rest - names))),
            ]
        };
    let heading = row("started (UTC)", "name", ("status", ACCENT), "points", "libraries");
    let mut lines =
        vec![Line::from_iter([Span::raw("  ")].into_iter().chain(heading)).style(ACCENT)];
    for place in
        pane::in_sight(0..history.listed.len(), history.selected, usize::from(list.height) - 1)
    {
        let file = history.file(place).expect("it is listed");
        let whole_name = || cell(&file_name(&file.path), STARTED_WIDTH + names) + " ";
        let cells = match history.summaries.get(file) {
            Some(Ok(it)) => {
                // The user chose the name of a file in this folder.
                let name =
                    file_name(if file.path.is_relative() { &file.path } else { it.name.as_ref() });
                row(&it.started, &name, it.standing, &it.points.to_string(), &it.libraries)
            }
            Some(Err(_)) => vec![whole_name().into(), Span::styled("DAMAGED", BAD)],
            None => vec![Span::styled(whole_name(), FAINT)],
        };
        let mark = if is_baseline(state.baseline.as_deref(), &file.path) { "B" } else { " " };
        let cells = [Span::styled(mark, ACCENT.bold())].into_iter().chain(cells);
        lines.push(pane::selectable(place == history.selected, cells));
    }
    Paragraph::new(lines).render(list, buffer);

    let detail = pane::frame(&file_name(&file.path), "", detail, buffer);
    let (text, style) = match history.summaries.get(file) {
        Some(Ok(summary)) => (summary.details.join("\n"), Style::new()),
        Some(Err(error)) => (error.clone(), BAD),
        None => return,
    };
    let lines = wrap(&text, usize::from(detail.width) - 2)
        .into_iter()
        .map(|line| Line::from(format!(" {line}")));
    Paragraph::new(Vec::from_iter(lines)).style(style).render(detail, buffer);
}

pub fn status(state: &State) -> Status {
    let count = state.history.files.as_ref().map(|files| counted(files.len() as u64, "result"));
    Status { right: status::baseline(state), ..Status::plain(count.unwrap_or_default()) }
}
