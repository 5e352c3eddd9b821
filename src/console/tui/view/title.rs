//! The first line: the screens, and how far the run is.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::pane;
use crate::console::tui::look::{ACCENT, BAD, DOUBT, STRONG};
use crate::console::tui::run::standing;
use crate::console::tui::screens::SCREENS;
use crate::console::tui::state::State;
use crate::console::tui::text::{clock, width};
use crate::console::tui::watch::{Origin, Watch};
use crate::model::units::counted;

pub fn draw(state: &State, area: Rect, buffer: &mut Buffer) {
    let mut tabs = Line::from(Span::styled("fabscope ", ACCENT.bold()));
    tabs.extend(SCREENS.iter().map(|screen| match screen.key == state.screen.key {
        true => Span::styled(format!("[{} {}]", screen.key, screen.name), STRONG),
        false => Span::raw(format!(" {} {} ", screen.key, screen.name)),
    }));
    let room = usize::from(area.width).saturating_sub(tabs.width() + 3);
    let progress = state.running().or(state.watch()).map(|watch| progress(watch, room));
    pane::ends(tabs, progress.unwrap_or_default(), area, buffer);
}

/// The longest form that fits.
fn progress(watch: &Watch, room: usize) -> Line<'static> {
    let run = watch.shown();
    let (word, style) = match watch.is_running() {
        true if watch.stopping => ("stopping", DOUBT),
        true if watch.frozen.is_some() => ("frozen", DOUBT.reversed()),
        true if !run.result.failures.is_empty() => ("FAILING", BAD),
        true => ("running", ACCENT),
        false => standing(&run.result),
    };
    let count = format!("{}/{}", run.tally.done(), run.tally.total());
    let (long, short) = match run.share.filter(|_| watch.is_running()) {
        Some(share) => (format!("{:.0}%", share * 100.0), format!("{:.0}%", share * 100.0)),
        None if run.result.links.is_some() => {
            let pairs = counted(watch.links.pairs, "pair");
            (pairs.clone(), pairs)
        }
        None => (format!("{count} points"), count),
    };
    let left = run.time_left().filter(|_| watch.is_running() && !watch.stopping).map(clock);
    let elapsed = clock(run.elapsed);
    let forms = match (&watch.origin, left) {
        (Origin::File(_), _) => vec![format!(" · {long}"), format!(" · {short}")],
        (_, None) => vec![
            format!(" · {long} · {elapsed}"),
            format!(" · {short} · {elapsed}"),
            format!(" · {short}"),
        ],
        (_, Some(left)) => vec![
            format!(" · {long} · {elapsed}, about {left} left"),
            format!(" · {short} · {left} left"),
            format!(" · {left} left"),
            format!(" {left} left"),
        ],
    };
    let rest = forms.into_iter().find(|form| word.len() + width(form) <= room);
    Line::from_iter([Span::styled(word, style.bold()), Span::raw(rest.unwrap_or_default())])
}
