use std::time::Duration;

use ratatui::style::Color;

use super::fixture::*;
use super::viewer::Viewer;
use crate::console::tui::look::Look;
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::RunStatus;

const INTERRUPTED: Event = Event::Finished(RunStatus::Interrupted);

#[test]
fn s_stops_once_and_stays() {
    let mut viewer = Viewer::after(3);
    assert_eq!(viewer.press("ss"), "Stop");
    assert!(!viewer.send([INTERRUPTED]).contains(&"Leave".into()));
    assert_eq!(viewer.press("q"), "Leave");
}

#[test]
fn q_asks_then_stops_and_leaves_when_the_run_has_finished() {
    let mut viewer = Viewer::after(3);
    assert_eq!(viewer.press("q"), "");
    assert!(viewer.screen(80, 24).contains("Stop the run and quit?"));
    assert_eq!(viewer.press("ny"), "");
    assert_eq!(viewer.press("qy"), "Stop");
    assert!(viewer.send([INTERRUPTED]).contains(&"Leave".into()));
}

#[test]
fn quitting_after_s_does_not_kill_the_workers() {
    let mut viewer = Viewer::after(3);
    assert_eq!(viewer.press("sq"), "Stop");
    assert!(viewer.send([INTERRUPTED]).contains(&"Leave".into()));
}

#[test]
fn control_keys_work_in_any_dialog() {
    let mut viewer = Viewer::after(3);
    assert_eq!(viewer.press("?\x1a\x03\x03"), "Suspend; Stop; Stop");
    assert!(viewer.send([INTERRUPTED]).contains(&"Leave".into()));
    assert_eq!(Viewer::finished().press("\x03"), "Leave");
}

#[test]
fn following_rests_on_a_size_but_enters_a_new_case_at_once() {
    let (plan, mut viewer) = (plan(), Viewer::of(plan()));
    viewer.send([measured(&plan, 5, 1, false)]);
    viewer.send([measured(&plan, 9, 1, false)]);
    assert_eq!(viewer.watch().selected, 5);
    viewer.tick(Duration::from_secs(1));
    assert_eq!(viewer.watch().selected, 9);
    viewer.send([measured(&plan, SIZES, 1, false)]);
    assert_eq!(viewer.watch().selected, SIZES);
}

#[test]
fn a_key_takes_the_selection_until_f() {
    let mut viewer = Viewer::after(3);
    viewer.press("k");
    viewer.send([measured(&plan(), SIZES, 1, false)]);
    assert_eq!(viewer.watch().selected, 2);
    viewer.press("f");
    assert_eq!(viewer.watch().selected, SIZES);
}

#[test]
fn moves_stay_in_the_case_and_keep_the_size_across_cases() {
    let mut viewer = Viewer::after(3);
    for (keys, place) in [("l", SIZES + 3), ("Gj", 2 * SIZES - 1), ("gk", SIZES), ("hhh", 0)] {
        viewer.press(keys);
        assert_eq!(viewer.watch().selected, place, "{keys}");
    }
}

#[test]
fn a_frozen_view_holds_still_and_loses_no_event() {
    let mut viewer = Viewer::after(3);
    viewer.press(" ");
    let frozen = viewer.screen(100, 30);
    assert_eq!(viewer.send([measured(&plan(), 4, 1, true)]), [""; 0]);
    assert_eq!(viewer.tick(Duration::from_secs(5)), [""; 0]);
    assert_eq!(viewer.screen(100, 30), frozen);
    viewer.press(" ");
    assert!(viewer.screen(100, 30).contains("5/90"));
}

#[test]
fn wrong_data_thaws_the_view_and_holds_the_selection() {
    let mut viewer = Viewer::after(3);
    viewer.press(" ");
    viewer.send([wrong_data(7), measured(&plan(), SIZES, 1, false)]);
    assert!(viewer.screen(80, 24).contains("WRONG DATA in 1 point"));
    assert_eq!(viewer.watch().selected, 7);
}

#[test]
fn failures_queue_and_scroll() {
    let mut viewer = Viewer::after(3);
    let long: String = (0..100).map(|line| format!("line {line}\n")).collect();
    viewer.send([failure("a", &long), failure("b", "why"), failure("c", "")]);
    viewer.press("G");
    let screen = viewer.screen(80, 24);
    assert!(screen.contains("line 99") && screen.contains("$ fabscope run"), "{screen}");
    viewer.press("\n");
    assert!(viewer.screen(80, 24).contains("FAILED (2 of 3): b"));
    viewer.press("\x1b");
    assert!(!viewer.screen(80, 24).contains("FAILED"));
}

#[test]
fn the_stall_panel_closes_with_progress() {
    let mut viewer = Viewer::after(3);
    viewer.send([stall("rank 1 is silent")]);
    assert!(viewer.screen(80, 24).contains("STALLED"));
    viewer.send([Event::Waiting(None)]);
    assert!(!viewer.screen(80, 24).contains("STALLED"));
}

#[test]
fn unchecked_data_never_reads_as_valid() {
    let mut viewer = Viewer::of(plan());
    viewer.send([measured(&plan(), 0, 0, true)]);
    let screen = viewer.screen(80, 24);
    assert!(screen.contains("no data checked") && !screen.contains("pass"), "{screen}");
    viewer.send([measured(&plan(), 1, 9, true)]);
    assert!(viewer.screen(80, 24).contains("9 messages valid, 1 point unchecked"));
}

#[test]
fn time_alone_redraws_once_a_second_and_never_after_the_run() {
    let redraws = |mut viewer: Viewer| {
        (0..10)
            .filter(|_| viewer.tick(Duration::from_millis(200)).contains(&"Redraw".into()))
            .count()
    };
    assert_eq!([Viewer::after(3), Viewer::finished()].map(redraws), [2, 0]);
}

#[test]
fn a_histogram_is_decoded_again_only_when_it_changes() {
    let mut viewer = Viewer::after(3);
    viewer.press("j");
    let buckets = |viewer: &Viewer| viewer.watch().samples.as_ref().unwrap().buckets.len();
    viewer.state.watch_mut().unwrap().samples.as_mut().unwrap().buckets.clear();
    viewer.send([measured(&plan(), 5, 1, true)]);
    assert_eq!(buckets(&viewer), 0);
    viewer.send([measured(&plan(), 4, 1, true)]);
    assert!(buckets(&viewer) > 0);
}

#[test]
fn only_a_case_with_points_left_can_be_skipped() {
    let mut viewer = Viewer::after(SIZES + 3);
    assert_eq!(viewer.press("SlShhS"), "Skip [1]; Skip [2]");
    viewer.shows("has no point left to skip");
}

#[test]
fn a_notice_gives_way_to_wrong_data_and_to_the_end() {
    for (event, line) in [(wrong_data(7), "WRONG DATA in 1 point"), (INTERRUPTED, "✓ valid")] {
        let mut viewer = Viewer::after(3);
        viewer.press("S");
        viewer.shows("Skipping");
        viewer.send([event]);
        viewer.shows(line);
    }
}

#[test]
fn a_file_that_says_running_cannot_be_stopped_and_quits_at_once() {
    let mut viewer = Viewer::showing(plan());
    viewer.shows("unfinished");
    assert_eq!(viewer.press("sSq"), "Leave");
}

#[test]
fn a_point_gets_no_verdict_until_it_is_measured() {
    let base = launched_six_times(1.0);
    let mut viewer = Viewer::of(plan_of(vec![(case("pingpong", Backend::Mpi), vec![1024, 2048])]));
    viewer.saved = vec![("old.json".into(), Ok(base))];
    viewer.press(
        "b
",
    );
    assert!(!viewer.screen(80, 24).contains("MISSING"));
    viewer.send([INTERRUPTED]);
    viewer.press("3");
    viewer.shows("MISSING");
}

#[test]
fn the_locale_and_no_color_choose_the_look() {
    let look = |variables: &[(&str, &str)]| {
        let read = |name: &str| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_string());
        let Look { ascii, colour } = Look::from_variables(false, read);
        (ascii, colour)
    };
    assert_eq!(look(&[]), (true, true));
    assert_eq!(look(&[("LC_ALL", ""), ("LANG", "C.utf8"), ("NO_COLOR", "")]), (false, true));
    assert_eq!(look(&[("LC_ALL", "C"), ("LANG", "C.UTF-8"), ("NO_COLOR", "1")]), (true, false));

    let mut viewer = Viewer::finished();
    viewer.state.look.colour = false;
    let buffer = viewer.buffer(100, 30);
    assert!(buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
}
