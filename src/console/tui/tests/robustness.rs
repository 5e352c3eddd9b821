use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixture::*;
use super::viewer::Viewer;
use crate::console::tui::run::Tally;
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::{PointStatus, RunResult, RunStatus};
use crate::model::series::Moment;
use crate::model::units::MAX_SIZE;

const KEYS: &str = "[ahjklgGfvzLFSrbxcdeuUwo/ sqyn?2235\n\t\x1b\x03\x7f↑↓←→⇟漢]{0,5}";
const FOREIGN_TEXT: &str = "[a-z \n\t\x1b\u{9b}\u{301}é漢]{0,200}";

fn event(plan: &RunResult, kind: u8, place: usize, text: &str) -> Event {
    let Some(point) = place.checked_rem(plan.points.len()) else {
        return Event::Warning(text.into());
    };
    match kind {
        0 => launched(Backend::Mpi, text, text, place.is_multiple_of(2)),
        1 => started(plan.cases().swap_remove(plan.points[point].case_index), 0, Some(text)),
        2 => dropped(point, PointStatus::Skipped, text),
        3 => wrong_data(point),
        4 => failure(text, text),
        5 => stall(text),
        6 => Event::Warning(text.into()),
        7 => Event::Finished(RunStatus::Interrupted),
        8 => Event::Output(vec![text.into()]),
        9 => Event::Queued(text.into()),
        10 => Event::Progress { stage: text.into(), span: [place as f64 / 1000.0; 2] },
        _ => measured(plan, point, place as u64 % 3, kind.is_multiple_of(2)),
    }
}

fn size() -> impl Strategy<Value = (u16, u16)> {
    prop_oneof![
        Just((80, 24)),
        (0..82u16, 0..26u16),
        (80..104u16, 24..32u16),
        (100..200u16, 30..60u16)
    ]
}

fn is_clean(viewer: &Viewer, (width, height): (u16, u16)) -> bool {
    let screen = viewer.screen(width, height).replace('\n', "");
    !screen.contains(char::is_control) && (screen.is_ascii() || !viewer.state.look.ascii)
}

/// A result of each family, with a stranger's text and figures wherever a file can have them.
fn saved(text: &str, figure: f64) -> Vec<RunResult> {
    static SOUND: LazyLock<[RunResult; 5]> = LazyLock::new(|| {
        [launched_six_times(1.0), launched_six_times(1.4), collective(40), atomics(), layered()]
    });
    let spoilt = SOUND.iter().cloned().map(|mut result| {
        (result.name, result.started) = (text.into(), text.into());
        result.launches[0].fabric.library = text.into();
        result.launches[0].ranks[0].host = text.into();
        result.launches[0].output = vec![text.into()];
        let point = &mut result.points[0];
        (point.case.provider, point.figures.overlap) = (Some(text.into()), Some(figure));
        point.by_launch.iter_mut().for_each(|launch| launch.typical_ns = figure.abs());
        point
            .figures
            .time_ns
            .iter_mut()
            .for_each(|times| (times.typical, times.max) = (figure.abs(), Some(figure)));
        point.figures.phases_ns.iter_mut().flatten().for_each(|(_, ns)| *ns = figure);
        point.series.push(Moment {
            at_s: figure,
            sweeps: 2,
            typical_ns: figure,
            worst_ns: figure,
            max_ns: None,
        });
        result
    });
    spoilt.chain(SOUND.iter().cloned()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 64, ..Default::default() })]

    #[test]
    fn any_saved_result_keys_and_size_give_a_clean_screen(
        text in FOREIGN_TEXT,
        figure in prop_oneof![Just(0.0), Just(-1.0), Just(1e300), 0.0..1e9],
        opening in "5j{0,9}b(gj{0,9}[c\n])?|5(jjjj|G)\ny|1",
        steps in prop::collection::vec((KEYS, size()), 1..24),
        ascii: bool,
    ) {
        let mut viewer = Viewer::picker();
        let files = saved(&text, figure).into_iter().enumerate();
        viewer.saved = files.map(|(nth, result)| (format!("{text}{nth}.json"), Ok(result))).collect();
        viewer.state.look.ascii = ascii;
        viewer.press(&opening);
        prop_assert_eq!(viewer.state.screen.name == "Layers", opening.ends_with('y'));
        for (keys, size) in steps {
            prop_assert!(is_clean(&viewer, size));
            viewer.press(&keys);
        }
    }

    #[test]
    fn any_plan_events_keys_and_size_give_a_clean_screen(
        cases in prop::collection::vec(
            (any::<bool>(), prop::collection::vec(prop_oneof![0..4u64, 0..MAX_SIZE / 1024], 1..6)),
            0..7,
        ),
        steps in prop::collection::vec(
            (
                (0..18u8, 0..1000usize, FOREIGN_TEXT),
                KEYS,
                size(),
            ),
            1..24,
        ),
        ascii: bool,
    ) {
        let benchmark = |rate| case(if rate { "bandwidth" } else { "pingpong" }, Backend::Mpi);
        let plan = plan_of(cases.into_iter().map(|(rate, sizes)| (benchmark(rate), sizes)).collect());
        let mut viewer = Viewer::of(plan.clone());
        viewer.state.look.ascii = ascii;
        for ((kind, place, text), keys, size) in steps {
            viewer.send([event(&plan, kind, place, &text)]);
            viewer.press(&keys);
            prop_assert!(is_clean(&viewer, size));
            let run = &viewer.watch().live;
            prop_assert_eq!(run.tally, Tally::of(&run.result.points));
        }
    }
}

#[test]
fn the_curve_draws_a_bounded_spread_of_thousands_of_sizes() {
    let plan = plan_of(vec![(case("pingpong", Backend::Mpi), (0..10_000).rev().collect())]);
    let run = Viewer::of(plan).watch().live.clone();
    let sizes: Vec<u64> = run.cases[0].plotted.iter().map(|p| run.result.points[*p].size).collect();
    assert!(sizes.len() <= 257 && sizes.is_sorted());
    assert_eq!((sizes[0], sizes[sizes.len() - 1]), (0, 9999));
}
