//! The list of profiles, the plan of the selected one, and the overrides.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::status::{self, Status};
use super::{JOINED, pane};
use crate::console::tui::form::{self, FIELDS, MORE};
use crate::console::tui::jobs::preview::{Preview, Row};
use crate::console::tui::look::{ACCENT, BAD, DOUBT, FAINT, STRONG};
use crate::console::tui::screens::profiles::{BUILT_IN_PLACE, Picker};
use crate::console::tui::state::State;
use crate::console::tui::text::{cell, clock, file_name, fit, fit_ends, width, wrap};
use crate::model::units::counted;

pub const FIELDS_PER_ROW: usize = 3;
const LABEL_WIDTH: usize = 10;
const LONGEST_COMMAND: usize = 4;
const MOST_REMARKS: usize = 4;
const SIZES_WIDTH: usize = 22;

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let picker = &state.picker;
    let overrides = overrides(picker, usize::from(area.width) - 2);
    let [upper, lower] =
        Layout::vertical([Fill(1), Length(overrides.len() as u16 + 2)]).spacing(JOINED).areas(area);
    let [list, plan] =
        Layout::horizontal([Length(area.width / 4), Fill(1)]).spacing(JOINED).areas(upper);
    draw_list(picker, list, buffer);
    draw_plan(picker, plan, buffer);
    let note = if picker.editing.is_some() { "commas make a list" } else { "e to edit" };
    Paragraph::new(overrides).render(pane::frame("Overrides", note, lower, buffer), buffer);
}

pub fn status(state: &State) -> Status {
    let picker = &state.picker;
    let left = match (&picker.editing, picker.plan()) {
        (Some(_), _) => return Status::plain(form::help(picker.field)),
        (None, Some(plan)) => {
            format!("{} in about {}", counted(plan.points as u64, "point"), clock(plan.time))
        }
        (None, None) => String::new(),
    };
    Status { right: status::baseline(state), ..Status::plain(left) }
}

fn draw_list(picker: &Picker, area: Rect, buffer: &mut Buffer) {
    let title =
        if picker.filter.is_empty() { "Profiles".into() } else { format!("/{}", picker.filter) };
    let area = pane::frame(&title, "", area, buffer);
    let (listed, columns) = (picker.listed(), usize::from(area.width));
    let selected = picker.place_in(&listed);
    let has_groups =
        listed.iter().any(|entry| entry.profile.is_some() && entry.place != BUILT_IN_PLACE);
    let (mut lines, mut selected_line) = (Vec::new(), 0);
    for (place, entry) in listed.iter().enumerate() {
        let starts_group = place == 0 || listed[place - 1].place != entry.place;
        if has_groups && starts_group && entry.profile.is_some() {
            lines.push(Line::styled(format!(" {}:", entry.place), FAINT));
        }
        if Some(place) == selected {
            selected_line = lines.len();
        }
        let name =
            entry.profile.as_ref().map_or("(no profile)".into(), |name| file_name(name.as_ref()));
        let mark = Span::styled(if entry.is_broken { "!" } else { " " }, BAD);
        lines.push(pane::selectable(
            Some(place) == selected,
            [mark, fit(&name, columns - 2).into()],
        ));
    }
    let sight = pane::in_sight(0..lines.len(), selected_line, area.height.into());
    Paragraph::new(lines[sight].to_vec()).render(area, buffer);
}

fn draw_plan(picker: &Picker, area: Rect, buffer: &mut Buffer) {
    let name = picker.form.profile.as_deref().unwrap_or("no profile");
    let note =
        picker.plan().map(|plan| counted(plan.rows.len() as u64, "case")).unwrap_or_default();
    let area = pane::frame(&format!("Plan: {name}"), &note, area, buffer);
    let columns = usize::from(area.width) - 2;
    let lines = match &picker.preview {
        Some((form, _)) if form.profile != picker.form.profile => Vec::new(),
        None => Vec::new(),
        Some((_, Err(error))) => {
            let (cause, place) = error.split_once('\n').unwrap_or((error, ""));
            let cause = wrap(cause, columns).into_iter().map(|line| Line::styled(line, BAD));
            cause.chain(place.lines().map(|line| fit(line, columns).into())).collect()
        }
        Some((_, Ok(plan))) => plan_lines(picker, plan, columns, area.height.into()),
    };
    Paragraph::new(lines).render(area.inner(ratatui::layout::Margin::new(1, 0)), buffer);
}

fn plan_lines(picker: &Picker, plan: &Preview, columns: usize, room: usize) -> Vec<Line<'static>> {
    let description = plan.description.iter().flat_map(|text| wrap(text, columns)).take(2);
    let remarks = plan.remarks.iter().flat_map(|remark| wrap(remark, columns)).collect_vec();
    let mut lines = description.map(|line| Line::styled(line, FAINT)).collect_vec();
    let most = MOST_REMARKS.max(room / 4);
    lines.extend(remarks.iter().take(most).map(|line| Line::styled(line.clone(), DOUBT)));
    if remarks.len() > most {
        let more = counted((remarks.len() - most + 1) as u64, "more line");
        *lines.last_mut().expect("there are remarks") =
            Line::styled(format!("{more} of settings: see --dry-run"), DOUBT);
    }

    let rows = &plan.rows[picker.scroll.min(plan.rows.len())..];
    let in_sight = &rows[..rows.len().min(room)];
    let digits = in_sight.last().map_or(1, |row| row.number.to_string().len());
    let sizes = in_sight
        .iter()
        .map(|row| width(&row.sizes))
        .fold(5, usize::max)
        .min(SIZES_WIDTH)
        .min(columns / 4);
    let names = columns - digits - sizes - 9;
    let table_line = |number: &str, name: &str, size: &str, points: &str| {
        format!(
            "{number:>digits$} {} {} {points:>6}",
            cell(&fit_ends(name, names), names),
            cell(size, sizes)
        )
    };
    lines.push(Line::styled(table_line("#", "case", "sizes", "points"), ACCENT));
    let mut last_reason = None;
    for (shown, row) in rows.iter().enumerate() {
        let reason = reason(picker, plan, row);
        let is_new = reason != std::mem::replace(&mut last_reason, reason.clone());
        let why = reason.iter().filter(|_| is_new).flat_map(|(why, style)| {
            let parts = wrap(why, columns - digits - 1).into_iter().take(2);
            parts.map(|part| Line::styled(format!("{:digits$} {part}", ""), *style))
        });
        let why = why.collect_vec();
        if lines.len() + 1 + why.len() + usize::from(shown + 1 < rows.len()) > room {
            let more = counted((rows.len() - shown) as u64, "more case");
            lines.push(Line::styled(format!("{more}: PgDn"), FAINT));
            break;
        }
        let points =
            if reason.is_some() { format!("! {}", row.points) } else { row.points.to_string() };
        lines.push(table_line(&row.number.to_string(), &row.name, &row.sizes, &points).into());
        lines.extend(why);
    }
    lines
}

/// Why the case will not run whole.
fn reason(picker: &Picker, plan: &Preview, row: &Row) -> Option<(String, Style)> {
    let answer =
        row.question.and_then(|question| picker.obstacles.get(&plan.questions[question].name));
    match (answer.and_then(Option::as_ref), row.optional) {
        (Some(obstacle), true) => Some((format!("skipped here: {obstacle}"), DOUBT)),
        (Some(obstacle), false) => Some((format!("cannot run here: {obstacle}"), BAD)),
        (None, _) => Some((row.refusal.clone()?, DOUBT)),
    }
}

fn overrides(picker: &Picker, columns: usize) -> Vec<Line<'static>> {
    let each = columns / FIELDS_PER_ROW;
    let field = |field: usize| {
        let (value, is_editing) =
            (&picker.form.values[field], picker.field == field && picker.editing.is_some());
        let room = if field == MORE { 2 * each } else { each } - LABEL_WIDTH - 3;
        let style = if is_editing {
            ACCENT.bold()
        } else if value.is_empty() {
            Style::new()
        } else {
            STRONG
        };
        let mark = if is_editing {
            ">"
        } else if value.is_empty() {
            " "
        } else {
            "*"
        };
        let mut spans =
            vec![Span::styled(format!(" {mark}{:<LABEL_WIDTH$}", FIELDS[field]), style)];
        match picker.editing.as_ref().filter(|_| is_editing) {
            Some(line) => spans.extend(pane::typed(line, room + 1)),
            None if value.is_empty() => {
                let planned = picker.plan().map_or("", |plan| &plan.values[field]);
                spans.push(Span::styled(cell(planned, room + 1), FAINT));
            }
            None => spans.push(Span::styled(cell(value, room + 1), STRONG)),
        }
        spans
    };
    let rows = (0..FIELDS.len()).chunks(FIELDS_PER_ROW);
    let mut lines = rows.into_iter().map(|row| Line::from_iter(row.flat_map(field))).collect_vec();
    let command =
        picker.form.command_line().map(|command| format!("$ {command}")).unwrap_or("$".into());
    let command = wrap(&fit(&command, LONGEST_COMMAND * (columns - 12)), columns - 2);
    lines.extend(
        command
            .into_iter()
            .take(LONGEST_COMMAND)
            .map(|part| Line::styled(format!(" {part}"), STRONG)),
    );
    lines
}
