//! The link map's screen.

use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::viewer::Viewer;
use crate::console::links::sample;
use crate::model::event::Event;
use crate::model::links::{Findings, MapEvent, Pairs};
use crate::model::result::{RunResult, RunStatus};

#[test]
fn eight_hosts_with_a_histogram_and_in_numbers() {
    let mut viewer = Viewer::showing(sample::faulty(8));
    let first = viewer.screen(80, 24);
    viewer.press("nnnv\n");
    let second = viewer.screen(120, 32);
    viewer.state.look.ascii = true;
    viewer.press("v\nm");
    assert_snapshot!([first, second, viewer.screen(80, 24)].join("\n\n"));
}

#[test]
fn a_thousand_hosts_fit_and_keys_reach_their_worst_pairs() {
    let mut result = sample::faulty(8);
    let is_slow = |edge @ (from, to)| from == 300 || to == 300 || edge == (70, 900);
    result.links = Some(sample::map(1024, 1, |edge| if is_slow(edge) { 1.3 } else { 1.0 }));
    let mut viewer = Viewer::showing(result);
    let whole = viewer.screen(80, 24);
    viewer.press("↓→→→→→→→→→→→→→→");
    viewer.shows("cn0071 → cn0901");
    viewer.press("z");
    assert_snapshot!([whole, viewer.screen(80, 24)].join("\n\n"));
}

#[test]
fn a_live_map_fills_in_and_is_judged_only_at_the_end() {
    let done = sample::faulty(8).links.unwrap();
    let mut planned = done.clone();
    planned.pairs = Pairs::new(done.pairs.hosts().into(), done.pairs.iter().map(|(edge, _)| edge));
    planned.findings = Findings::default();
    let links = Some(planned);
    let mut viewer =
        Viewer::of(RunResult { status: RunStatus::Running, links, ..sample::faulty(8) });
    viewer.shows("no data checked yet");

    let pairs = done.pairs.iter().map(|(edge, pair)| (edge, Arc::new(pair.clone())));
    viewer.send([Event::Map(MapEvent::Measured(pairs.collect()))]);
    viewer.tick(Duration::from_secs(1));
    viewer.shows("median 23.9 GB/s");
    viewer.shows("Slow pairs are retested");
    assert_eq!(viewer.press("s"), "Stop");
    viewer.send([Event::Map(MapEvent::Found(done.findings)), Event::Finished(RunStatus::Complete)]);
    viewer.shows("2 node cn0005");
    viewer.shows("SUSPECTS");
}

#[test]
fn two_maps_are_compared_on_the_compare_screen() {
    let healthy = RunResult { links: Some(sample::map(8, 2, |_| 1.0)), ..sample::faulty(8) };
    let mut viewer = Viewer::showing(sample::faulty(8));
    viewer.saved = vec![("healthy.json".into(), Ok(healthy))];
    viewer.press("b\n3");
    viewer.shows("NEW SUSPECT node cn0005");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 40, ..Default::default() })]

    #[test]
    fn any_keys_on_any_map_and_screen_leave_plain_text(
        hosts in prop_oneof![2..6usize, 6..90usize],
        keys in prop::collection::vec("[hjklGgmvznd/234\n\x1b⇟]{1,3}", 12),
        (width, height) in (80..200u16, 24..60u16),
    ) {
        let mut result = sample::faulty(8);
        let findings = result.links.take().unwrap().findings;
        result.links = Some(crate::model::links::LinkMap { findings, ..sample::map(hosts, 1, |_| 1.0) });
        let mut viewer = Viewer::showing(result);
        viewer.state.look.ascii = true;
        for keys in keys {
            viewer.press(&keys);
            prop_assert!(viewer.screen(width, height).is_ascii() && viewer.screen(80, 24).is_ascii());
        }
    }
}
