//! The last line but one. For a run: whether the data was right, and the latest news.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::pane;
use crate::console::report::imported;
use crate::console::tui::dialog::Dialog;
use crate::console::tui::look::{BAD, DOUBT, FAINT, GOOD};
use crate::console::tui::run::Run;
use crate::console::tui::state::State;
use crate::console::tui::text::{file_name, fit, width};
use crate::model::units::counted;

pub type Styled = (String, Style);

/// The right part is cut first.
#[derive(Default)]
pub struct Status {
    pub left: Styled,
    pub right: Styled,
}

impl Status {
    pub fn plain(text: String) -> Status {
        Status { left: (text, Style::new()), ..Status::default() }
    }
}

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let notice = state.notice.clone();
    let Status { left: (left, left_style), right: (right, right_style) } =
        match (&state.dialog, notice) {
            (Some(Dialog::Search { .. }), notice) => {
                Status { right: notice.unwrap_or_default(), ..Status::default() }
            }
            (_, Some(left)) => Status { left, ..Status::default() },
            (_, None) => (state.screen.status)(state),
        };
    let columns = usize::from(area.width) - 2;
    let left = fit(&left, columns);
    let right = fit(&right, columns.saturating_sub(width(&left) + 2));
    pane::ends(
        Span::styled(left, left_style).into(),
        Span::styled(right, right_style).into(),
        area,
        buffer,
    );
}

pub fn baseline(state: &State) -> Styled {
    let name = state.baseline.as_ref().map(|baseline| file_name(baseline.name.as_ref()));
    (name.map(|name| format!("baseline: {name}")).unwrap_or_default(), FAINT)
}

pub fn of_run(state: &State) -> Status {
    let Some(watch) = state.watch() else { return Status::default() };
    let run = watch.shown();
    let slower = watch.against_baseline().map_or(0, |compared| compared.slower);
    let right = match (run.stage.as_ref().filter(|_| watch.is_running()), &run.result.warnings[..])
    {
        (Some(stage), _) => (stage.clone(), Style::new()),
        _ if slower > 0 => {
            (format!("! {} slower than the baseline", counted(slower as u64, "point")), BAD)
        }
        (_, []) if !run.result.best_variants.is_empty() => {
            ("screen 3 names the best variant".into(), FAINT)
        }
        (_, []) => baseline(state),
        (_, [only]) => (format!("! {only}"), DOUBT),
        (_, all @ [.., latest]) => (format!("! ({}, L shows all) {latest}", all.len()), DOUBT),
    };
    Status { left: verdict(run, watch.is_running()), right }
}

fn verdict(run: &Run, running: bool) -> Styled {
    let tally = &run.tally;
    let checked = counted(tally.checked, "message");
    if tally.wrong > 0 {
        (format!("✗ WRONG DATA in {}", counted(tally.wrong, "point")), BAD)
    } else if run.wrong_data {
        ("✗ WRONG DATA".into(), BAD)
    } else if run.result.is_imported() {
        (format!("- imported: {}", imported::checks(&run.result.points)), DOUBT)
    } else if tally.checked == 0 {
        (if running { "- no data checked yet" } else { "- no data was checked" }.into(), DOUBT)
    } else if tally.unchecked > 0 {
        (format!("✓ {checked} valid, {} unchecked", counted(tally.unchecked, "point")), DOUBT)
    } else {
        (format!("✓ valid: {checked} checked"), GOOD)
    }
}
