//! The layout of a link map: the heat map, the suspects and the selected pair.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget};

use super::status::{self, Status};
use super::{JOINED, failure, heat_map, pane, stall};
use crate::console::links::{compare, summary};
use crate::console::report::aligned;
use crate::console::tui::charts;
use crate::console::tui::look::{BAD, DOUBT, FAINT, GOOD, STRONG};
use crate::console::tui::screens::links::{Place, map_of};
use crate::console::tui::state::State;
use crate::console::tui::text::{fit, wrap};
use crate::model::comparison::Comparison;
use crate::model::links::{LinkMap, Metric};
use crate::model::units::counted;

const HOW_TO_BEGIN: &str = "`fabscope links --hosts 'cn[01-16]'` scans every pair of hosts and \
    shows it here. A saved map opens on screen 5.";
const PANEL_WIDTHS: [u16; 2] = [30, 46];
const PAIR_HEIGHT: u16 = 6;
const HISTOGRAM_HEIGHT: u16 = 11;

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let Some((watch, map)) = state.watch().and_then(|watch| Some((watch, map_of(watch)?))) else {
        return pane::notice(HOW_TO_BEGIN, pane::frame("No link map", "", area, buffer), buffer);
    };
    let place = &watch.links;
    if place.heat.ends < 2 {
        pane::notice("No hosts yet", pane::frame("Link map", "", area, buffer), buffer);
    } else {
        draw_panes(map, place, watch.is_running(), area, buffer);
    }
    if let Some(failure) = watch.open_failure() {
        failure::draw(watch, failure, area, buffer);
    } else if let Some(waiting) = &watch.waiting {
        stall::draw(waiting, area, buffer);
    }
}

fn draw_panes(map: &LinkMap, place: &Place, is_running: bool, area: Rect, buffer: &mut Buffer) {
    let [mut upper, legend] = Layout::vertical([Fill(1), Length(1)]).areas(area);
    if place.shows_histogram {
        let lower;
        [upper, lower] =
            Layout::vertical([Fill(1), Length(HISTOGRAM_HEIGHT)]).spacing(JOINED).areas(upper);
        charts::pair::draw(map, place.selected, lower, buffer);
    }
    let panel = (area.width / 3).clamp(PANEL_WIDTHS[0], PANEL_WIDTHS[1]);
    let [left, right] = Layout::horizontal([Fill(1), Length(panel)]).spacing(JOINED).areas(upper);
    let [above, below] =
        Layout::vertical([Fill(1), Length(PAIR_HEIGHT)]).spacing(JOINED).areas(right);
    heat_map::draw(map, place, left, buffer);
    heat_map::legend().render(legend.inner(Margin::new(1, 0)), buffer);
    draw_suspects(map, place, is_running, above, buffer);
    draw_pair(map, place, below, buffer);
}

fn lines(text: &str, style: Style, area: Rect) -> impl Iterator<Item = Line<'static>> + use<> {
    let wrapped = wrap(text, usize::from(area.width) - 2).into_iter();
    wrapped.map(move |line| Line::styled(format!(" {line}"), style))
}

fn draw_suspects(map: &LinkMap, place: &Place, is_running: bool, area: Rect, buffer: &mut Buffer) {
    let suspects = &map.findings.suspects;
    let title = if suspects.is_empty() {
        "Suspects".into()
    } else {
        counted(suspects.len() as u64, "suspect")
    };
    let area = pane::frame(&title, "d: all", area, buffer);
    let mut all = Vec::new();
    let first = place.suspect.unwrap_or(0);
    for (number, suspect) in (1..).zip(suspects).skip(first).take(area.height.into()) {
        all.extend(lines(&format!("{number} {}", summary::name(suspect)), BAD, area));
        all.extend(lines(&summary::charge(suspect), Style::new(), area));
    }
    match (map.findings.judged, is_running) {
        (true, _) if suspects.is_empty() => all.extend(lines("✓ None", GOOD, area)),
        (true, _) => {}
        (false, true) => {
            all.extend(lines("Slow pairs are retested alone at the end.", FAINT, area))
        }
        (false, false) => all.extend(lines("The scan ended before its retests.", DOUBT, area)),
    }
    all.extend(place.notes.iter().flat_map(|note| lines(note, FAINT, area)));
    if all.len() > area.height.into() {
        all.truncate(usize::from(area.height) - 1);
        all.push(Line::styled(" … n: the next suspect", FAINT));
    }
    Paragraph::new(all).render(area, buffer);
}

fn draw_pair(map: &LinkMap, place: &Place, area: Rect, buffer: &mut Buffer) {
    let (from, to) = place.selected;
    let area = pane::frame(&map.pairs.name(place.selected).replace("->", "→"), "", area, buffer);
    let Some(pair) = map.pairs.get(place.selected) else {
        return pane::notice("The scan has no such pair", area, buffer);
    };
    let figures = |edge| {
        let of = |metric: Metric| {
            Some(metric.text(map.pairs.get(edge)?.figure(metric)?).replace("us", "µs"))
        };
        Metric::ALL.map(|metric| of(metric).unwrap_or("…".into())).join(", ")
    };
    let mut all = Vec::new();
    match &pair.reason {
        Some(reason) if pair.has_wrong_data() => {
            all.extend(lines(&format!("WRONG DATA: {reason}"), BAD, area))
        }
        Some(reason) => all.extend(lines(&format!("{}: {reason}", pair.status), BAD, area)),
        None => all.extend(lines(&figures((from, to)), STRONG, area)),
    }
    all.extend(lines(&format!("back: {}", figures((to, from))), Style::new(), area));
    if pair.congested {
        all.extend(lines("slow only in parallel", DOUBT, area));
    }
    if pair.checked > 0 {
        all.extend(lines(
            &format!("✓ {} valid", counted(pair.checked.into(), "message")),
            GOOD,
            area,
        ));
    }
    Paragraph::new(all).render(area, buffer);
}

/// For the compare screen. What fails comes first, since a large map may not fit.
pub fn draw_change(title: &str, comparison: &Comparison, area: Rect, buffer: &mut Buffer) {
    let Some(change) = &comparison.links else { return };
    let area = pane::frame(title, "d: the setups", area, buffer);
    let remarks = compare::remarks(change);
    let remarks = remarks.iter().flat_map(|remark| lines(remark, DOUBT, area));
    let styles = change.figures.iter().map(|figure| super::compare::style_of(figure.verdict));
    let rows = aligned(&compare::rows(change), |column| column > 1).into_iter();
    let rows = rows.zip([STRONG].into_iter().chain(styles));
    let rows =
        rows.map(|(row, style)| Line::styled(fit(&format!(" {row}"), area.width.into()), style));
    Paragraph::new(Vec::from_iter(remarks.chain(rows))).render(area, buffer);
}

pub fn status(state: &State) -> Status {
    let Some(watch) = state.watch().filter(|watch| map_of(watch).is_some()) else {
        return Status::default();
    };
    let (run, checked) = (status::of_run(state), watch.links.checked);
    match checked > 0 && !watch.live.result.has_wrong_data() {
        true => Status {
            left: (format!("✓ valid: {} checked", counted(checked, "message")), GOOD),
            ..run
        },
        false => run,
    }
}
