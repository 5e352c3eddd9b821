use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixture::*;
use crate::console::tui::run::Tally;
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::{PointStatus, RunResult, RunStatus};
use crate::model::units::MAX_SIZE;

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
        _ => measured(plan, point, place as u64 % 3, kind.is_multiple_of(2)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 64, ..Default::default() })]

    #[test]
    fn any_plan_events_keys_and_size_give_a_clean_screen(
        cases in prop::collection::vec(
            (any::<bool>(), prop::collection::vec(prop_oneof![0..4u64, 0..MAX_SIZE / 1024], 1..6)),
            0..7,
        ),
        steps in prop::collection::vec(
            (
                (0..16u8, 0..1000usize, FOREIGN_TEXT),
                "[hjklgGfv sqyn?\n\x1b\x03]{0,3}",
                prop_oneof![(0..82u16, 0..26u16), (80..104u16, 24..32u16), (100..200u16, 30..60u16)],
            ),
            1..24,
        ),
        ascii: bool,
    ) {
        let benchmark = |rate| case(if rate { "bandwidth" } else { "pingpong" }, Backend::Mpi);
        let plan = plan_of(cases.into_iter().map(|(rate, sizes)| (benchmark(rate), sizes)).collect());
        let mut viewer = Viewer::of(plan.clone());
        viewer.state.look.ascii = ascii;
        for ((kind, place, text), keys, (width, height)) in steps {
            viewer.send([event(&plan, kind, place, &text)]);
            viewer.press(&keys);
            let screen = viewer.screen(width, height).replace('\n', "");
            prop_assert!(!screen.contains(char::is_control) && (screen.is_ascii() || !ascii));
            let run = &viewer.state.live;
            prop_assert_eq!(run.tally, Tally::of(&run.result.points));
        }
    }
}

#[test]
fn the_curve_draws_a_bounded_spread_of_thousands_of_sizes() {
    let plan = plan_of(vec![(case("pingpong", Backend::Mpi), (0..10_000).rev().collect())]);
    let run = Viewer::of(plan).state.live;
    let sizes: Vec<u64> = run.cases[0].plotted.iter().map(|p| run.result.points[*p].size).collect();
    assert!(sizes.len() <= 257 && sizes.is_sorted());
    assert_eq!((sizes[0], sizes[sizes.len() - 1]), (0, 9999));
}
