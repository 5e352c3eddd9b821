//! A run against its baseline, or its variants or backends against each other.

use crossterm::event::{KeyCode, KeyEvent};

use super::{Hint, PLAIN, Screen, export, history, run};
use crate::console::report::variants;
use crate::console::tui::dialog::Dialog;
use crate::console::tui::jobs::comparisons::Compared;
use crate::console::tui::look::DOUBT;
use crate::console::tui::state::State;
use crate::console::tui::update::{Effect, level_step, stepped, vertical_step};
use crate::console::tui::view;
use crate::model::comparison::{PointChange, Verdict};

pub static SCREEN: Screen = Screen {
    key: '3',
    name: "Compare",
    draw: view::compare::draw,
    status: view::compare::status,
    hints,
    help: HELP,
    on_key,
    ..PLAIN
};

const HELP: &[Hint] = &[
    ("↑ ↓  ← →", "select a point; a case"),
    ("n", "go to the next point that has surely changed, or is missing"),
    ("Enter", "show the point in the run view"),
    ("v", "compare the next pair: the baseline, variants, then backends"),
    ("d", "list all that differs between the setups, and the best variants"),
    ("b  x", "choose a baseline; export the run"),
    ("", ""),
    ("change", "of the typical time, so above 0 is slower, for a bandwidth too"),
    ("├─●─┤", "the change with its 95% interval, over launches; ┊ is no change"),
    ("SLOWER", "or faster: the whole interval is beyond the margin"),
    ("same", "the whole interval is within the margin"),
    ("unsure", "neither. More launches narrow the interval; it needs about 6"),
];

#[derive(Default)]
pub struct Place {
    pub pair: usize,
    pub point: usize,
}

pub fn all(state: &State) -> &[Compared] {
    state.watch().and_then(|watch| watch.comparisons.as_deref()).unwrap_or_default()
}

/// The chosen comparison, and the place of its selected point.
pub fn chosen(state: &State) -> Option<(&Compared, usize)> {
    let compared = all(state).get(state.compare.pair).or(all(state).first())?;
    Some((compared, stepped(state.compare.point, 0, compared.points().len())))
}

/// The best variants, unless a baseline is compared, and then what differs between the setups.
pub fn findings(state: &State, compared: &Compared) -> Vec<String> {
    let best =
        state.watch().filter(|_| !compared.is_of_baseline).map(|it| &it.live.result.best_variants);
    let differences = compared.comparison.iter().flat_map(|comparison| &comparison.differences);
    let best = best.into_iter().flat_map(|best| variants::lines(best));
    best.chain(differences.map(|difference| format!("differs: {difference}"))).collect()
}

fn hints(state: &State) -> Vec<Hint> {
    let mut hints = Vec::new();
    if chosen(state).is_some() {
        hints.extend([
            ("↑↓", "size"),
            ("←→", "case"),
            ("Enter", "inspect"),
            ("n", "next change"),
            ("d", "details"),
        ]);
    }
    hints.extend((all(state).len() > 1).then_some(("v", "other pair")));
    hints.push(("b", "baseline"));
    hints
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    match key.code {
        KeyCode::Char('b') => history::choose_baseline(state),
        KeyCode::Char('x') => export::shown(state),
        _ => {}
    }
    let (compared, at) = chosen(state)?;
    let points = compared.points();
    match key.code {
        KeyCode::Char('v') | KeyCode::Tab => {
            state.compare.pair = (state.compare.pair + 1) % all(state).len()
        }
        KeyCode::Char('d') => {
            let rows = findings(state, compared).into_iter().map(|line| (String::new(), line));
            state.dialog = Some(Dialog::text(compared.title.clone(), rows.collect()));
        }
        KeyCode::Enter => {
            let point = points.get(at)?.new_point?;
            state.watch_mut()?.select(point);
            state.go_to(&run::SCREEN);
        }
        KeyCode::Char('n') => {
            let mut ahead = (1..=points.len()).map(|ahead| (at + ahead) % points.len());
            match ahead
                .find(|at| ![Verdict::Same, Verdict::Unsure].contains(&points[*at].time.verdict))
            {
                Some(at) => state.compare.point = at,
                None => state.say(DOUBT, "No point has surely changed"),
            }
        }
        code => {
            let by_rows = vertical_step(code).map(|rows| stepped(at, rows, points.len()));
            state.compare.point =
                by_rows.or_else(|| in_next_case(points, at, level_step(code)?))?;
        }
    }
    None
}

fn in_next_case(points: &[PointChange], at: usize, step: isize) -> Option<usize> {
    let differs = |a: usize, b: usize| points[a].case != points[b].case;
    if step > 0 {
        return (at..points.len()).find(|other| differs(at, *other));
    }
    let last = (0..at).rfind(|other| differs(at, *other))?;
    Some((0..last).rfind(|other| differs(last, *other)).map_or(0, |before| before + 1))
}
