//! The link map of a scan, live or saved: the user's place in it, and its keys.

use std::cell::Cell;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};

use super::{Hint, PLAIN, Screen, run};
use crate::console::links::heat::Heat;
use crate::console::links::summary;
use crate::console::tui::dialog::Dialog;
use crate::console::tui::look::DOUBT;
use crate::console::tui::state::State;
use crate::console::tui::text::has_words;
use crate::console::tui::update::{Effect, level_step, stepped, vertical_step};
use crate::console::tui::view;
use crate::console::tui::watch::Watch;
use crate::model::links::{Edge, LinkMap, Metric};

pub static SCREEN: Screen = Screen {
    key: '4',
    name: "Links",
    draw: view::links::draw,
    status: view::links::status,
    hints,
    help: HELP,
    on_key,
    on_enter: refresh,
    wanted: |state| {
        refresh(state);
        None
    },
    ..PLAIN
};

const HELP: &[Hint] = &[
    ("↑ ↓  ← →", "select a sender; a receiver. In a block, that is its worst pair"),
    ("Enter", "show or hide the pair's latency histogram"),
    ("m  v", "switch between bandwidth and latency; show numbers"),
    ("z", "in a large map, switch between all of it and single pairs"),
    ("n  /", "go to the next suspect; find a host"),
    ("d", "list the suspects, notes and warnings in full"),
    ("s  F", "stop the scan; show the failures again"),
    ("b  x", "choose another map as the baseline; export"),
    ("", ""),
    ("·", "not measured yet"),
];

/// Shading a million pairs takes tens of milliseconds, so a large map is redone less often.
const PAUSE_PER_PAIR: Duration = Duration::from_micros(2);

pub struct Place {
    pub metric: Metric,
    pub selected: Edge,
    pub shows_numbers: bool,
    pub shows_histogram: bool,
    pub is_zoomed: bool,
    /// The place in the suspects that `n` went to last.
    pub suspect: Option<usize>,
    /// The hosts to a cell in the last frame, which is how far a key moves.
    pub block: Cell<usize>,
    /// What follows is worked out from the map, and lags behind it while this is set.
    pub is_stale: bool,
    refreshed_at: Option<Duration>,
    pub heat: Heat,
    pub notes: Vec<String>,
    pub pairs: u64,
    pub checked: u64,
}

impl Default for Place {
    fn default() -> Place {
        Place {
            metric: Metric::Bandwidth,
            selected: (0, 1),
            shows_numbers: false,
            shows_histogram: false,
            is_zoomed: false,
            suspect: None,
            block: Cell::new(1),
            is_stale: true,
            refreshed_at: None,
            heat: Heat::default(),
            notes: Vec::new(),
            pairs: 0,
            checked: 0,
        }
    }
}

pub fn map_of(watch: &Watch) -> Option<&LinkMap> {
    watch.live.result.links.as_ref()
}

fn refresh(state: &mut State) {
    let Some(watch) = state.watch_mut().filter(|watch| watch.links.is_stale) else { return };
    let (is_running, now, place) = (watch.is_running(), watch.live.elapsed, &mut watch.links);
    let Some(map) = &watch.live.result.links else { return };
    let pause = PAUSE_PER_PAIR * place.pairs as u32;
    if is_running && place.refreshed_at.is_some_and(|at| now < at + pause) {
        return;
    }
    (place.heat, place.notes) = (Heat::of(map, place.metric), summary::notes(map));
    (place.pairs, place.checked) = (map.pairs.iter())
        .fold((0, 0), |(pairs, checked), (_, pair)| (pairs + 1, checked + u64::from(pair.checked)));
    (place.is_stale, place.refreshed_at) = (false, Some(now));
}

fn hints(state: &State) -> Vec<Hint> {
    let Some(watch) = state.watch().filter(|watch| map_of(watch).is_some()) else {
        return vec![("5", "open a saved map")];
    };
    if watch.open_failure().is_some() {
        return (run::SCREEN.hints)(state);
    }
    let place = &watch.links;
    let mut hints = vec![("↑↓←→", "pair"), ("v", "numbers"), ("n", "suspect")];
    hints.extend((place.is_zoomed || place.block.get() > 1).then_some(("z", "zoom")));
    hints.push(("m", if place.metric == Metric::Latency { "bandwidth" } else { "latency" }));
    hints.push(("Enter", "histogram"));
    hints.push(if watch.is_running() { ("s", "stop") } else { ("x", "export") });
    hints
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    let watch = state.watch_mut().filter(|watch| map_of(watch).is_some())?;
    let has_failure = watch.open_failure().is_some();
    let (place, map) = (&mut watch.links, watch.live.result.links.as_ref()?);
    match key.code {
        KeyCode::Esc if place.shows_histogram && !has_failure => place.shows_histogram = false,
        KeyCode::Char('s' | 'F' | 'b' | 'x') | KeyCode::Esc => {
            return (run::SCREEN.on_key)(state, key);
        }
        _ if has_failure => return (run::SCREEN.on_key)(state, key),
        KeyCode::Enter => place.shows_histogram = !place.shows_histogram,
        KeyCode::Char('v') => place.shows_numbers = !place.shows_numbers,
        KeyCode::Char('z') => place.is_zoomed = !place.is_zoomed,
        KeyCode::Char('m') | KeyCode::Tab => {
            let is_latency = place.metric == Metric::Latency;
            place.metric = if is_latency { Metric::Bandwidth } else { Metric::Latency };
            (place.is_stale, place.refreshed_at) = (true, None);
        }
        KeyCode::Char('n') if map.findings.suspects.is_empty() => {
            state.say(DOUBT, "There is no suspect")
        }
        KeyCode::Char('n') => go_to_next_suspect(place, map),
        KeyCode::Char('/') => state.dialog = Some(Dialog::search(find)),
        KeyCode::Char('d') => state.dialog = Some(details(watch)?),
        code => step(place, vertical_step(code).unwrap_or(0), level_step(code).unwrap_or(0)),
    }
    None
}

fn step(place: &mut Place, rows: isize, columns: isize) {
    let (heat, block) = (&place.heat, place.block.get());
    let moved =
        |host: usize, by| heat.block(stepped(host / block, by, heat.ends.div_ceil(block)), block);
    let worst = heat.worst(moved(place.selected.0, rows), moved(place.selected.1, columns));
    if let Some((edge, _)) = worst.filter(|_| (rows, columns) != (0, 0)) {
        place.selected = edge;
    }
}

fn go_to_next_suspect(place: &mut Place, map: &LinkMap) {
    let next = place.suspect.map_or(0, |last| (last + 1) % map.findings.suspects.len());
    let (suspect, hosts) = (&map.findings.suspects[next], map.pairs.hosts());
    let first = hosts.iter().position(|host| suspect.hosts.contains(host)).unwrap_or(0);
    let edges = (0..place.heat.ends).flat_map(|other| [(first, other), (other, first)]);
    let own = edges.filter(|(from, to)| suspect.covers(&hosts[*from], &hosts[*to]));
    place.selected = place.heat.worst_of(own).map_or(place.selected, |(edge, _)| edge);
    place.suspect = Some(next);
}

fn find(state: &mut State, words: &str) {
    let Some(watch) = state.watch_mut().filter(|_| !words.trim().is_empty()) else { return };
    let host =
        map_of(watch).and_then(|map| map.pairs.hosts().iter().position(|it| has_words(it, words)));
    let heat = &watch.links.heat;
    match host.and_then(|host| heat.worst(heat.block(host, 1), 0..heat.ends)) {
        Some((edge, _)) => watch.links.selected = edge,
        None => state.say(DOUBT, "No host has this name"),
    }
}

fn details(watch: &Watch) -> Option<Dialog> {
    let map = map_of(watch)?;
    let suspects = map.findings.suspects.iter();
    let rows = (suspects
        .map(|it| ("suspect", format!("{}: {}", summary::name(it), summary::charge(it)))))
    .chain(map.findings.exclude.iter().map(|hosts| ("for Slurm", format!("--exclude={hosts}"))))
    .chain(watch.links.notes.iter().map(|note| ("note", note.clone())))
    .chain(watch.live.result.warnings.iter().map(|warning| ("warning", warning.clone())));
    let rows = [("scan", summary::scope(map))].into_iter().chain(rows);
    Some(Dialog::text(
        summary::verdict(map),
        rows.map(|(kind, text)| (kind.into(), text)).collect(),
    ))
}
