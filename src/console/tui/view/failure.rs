//! The oldest failure that has not been dismissed.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::pane;
use crate::console::tui::look::{BAD, STRONG};
use crate::console::tui::text::{width, wrap};
use crate::console::tui::watch::Watch;
use crate::model::fault::Fault;
use crate::model::result::{Failure, FailureKind};

pub fn draw(watch: &Watch, failure: &Failure, area: Rect, buffer: &mut Buffer) {
    let (result, columns) = (&watch.live.result, pane::popup_columns(area));
    let lines = |text: &str| wrap(text, columns).into_iter().map(Line::from);
    let mut heading = match result.failures.len() {
        1 => "FAILED".to_string(),
        count => format!("FAILED ({} of {count})", watch.failures_dismissed + 1),
    };
    let mut body = Vec::new();
    if heading.len() + width(&failure.title) + 4 <= columns {
        heading += &format!(": {}", failure.title);
    } else {
        body.extend(lines(&failure.title).map(|line| line.style(STRONG)));
    }
    let point = failure.point.filter(|_| failure.kind == FailureKind::WrongData);
    let faults = point.and_then(|point| result.points.get(point)).map(|it| &it.validation.faults);
    let detail =
        match faults.into_iter().flatten().find(|fault| fault.to_string() == failure.detail) {
            Some(fault) => hex_view(fault).join("\n"),
            None => failure.detail.clone(),
        };
    body.extend(detail.split_inclusive('\n').skip(watch.failure_scroll).flat_map(lines));
    let mut footer = Vec::new();
    if let Some(repeat) = failure.repeat.clone().or_else(|| watch.form()?.command_line()) {
        footer.push(Line::default());
        footer.extend(lines(&format!("$ {repeat}")).map(|line| line.style(STRONG)));
    }
    pane::popup(&heading, BAD, body, footer, area, buffer);
}

/// The fault's own account, with offsets above its bytes and a mark below each wrong one.
pub fn hex_view(fault: &Fault) -> Vec<String> {
    let mut lines = fault.to_string().lines().map(String::from).collect_vec();
    let [expected, received] = [&fault.damage.expected, &fault.damage.received].map(|text| {
        let is_byte = |word: &&str| word.len() == 2 && u8::from_str_radix(word, 16).is_ok();
        text.split(' ').take_while(is_byte).collect_vec()
    });
    let Some(offset) = fault.damage.offset.filter(|_| !expected.is_empty() && lines.len() == 4)
    else {
        return lines;
    };
    let places =
        (0..expected.len() as u64).map(|nth| format!("{:02x}", offset.wrapping_add(nth) & 0xff));
    let marks = (0..expected.len())
        .map(|at| if received.get(at) == Some(&expected[at]) { "  " } else { "^^" });
    lines.insert(3, format!("{:12}{}", "", marks.format(" ")));
    lines.insert(1, format!("  {:<9} {}", format!("{offset:#x}"), places.format(" ")));
    lines
}
