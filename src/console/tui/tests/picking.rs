//! The picker, the history, and the files that they write.

use super::fixture::*;
use super::viewer::Viewer;
use crate::console::tui::form::Form;
use crate::console::tui::jobs::preview::Preview;

#[test]
fn the_plan_and_the_command_follow_each_edit_and_enter_runs_that_command() {
    let mut viewer = Viewer::picker();
    viewer.press("e↓8..64");
    viewer.shows("$ fabscope run quick --sizes 8..64");
    viewer.press("\n");
    viewer.shows("32 points");
    assert_eq!(viewer.press("/pt2\n\n"), "fabscope run pt2pt --sizes 8..64");
}

#[test]
fn typing_takes_the_keys_that_would_quit_or_change_screen() {
    let mut viewer = Viewer::picker();
    assert_eq!(viewer.press("eq2?"), "");
    viewer.shows("unknown benchmark `q2?`");
}

#[test]
fn an_edit_can_be_cancelled_undone_and_cleared() {
    let mut viewer = Viewer::picker();
    let mut command = |keys| {
        viewer.press(keys);
        viewer.state.picker.form.command_line().unwrap()
    };
    assert_eq!(
        command("ebcast\ttcp\txx\x1b"),
        "fabscope run quick --benchmark bcast --backend tcp"
    );
    assert_eq!(command("U"), "fabscope run quick");
    assert_eq!(command("uu"), "fabscope run quick --benchmark bcast");
}

#[test]
fn each_probe_is_made_once_and_none_during_a_run_or_an_edit() {
    let mut viewer = Viewer::picker();
    viewer.shows("skipped here: libucp.so.0 is missing");
    viewer.press("/pt2\n/quick\ne↓8\n");
    assert_eq!(viewer.probes, 4);
    viewer.press("e↓4");
    assert_eq!(viewer.probes, 4);

    viewer.press("\nR");
    assert_eq!(viewer.probes, 4 + 4 + 5, "four for the new ranks, then those and the default");

    let mut viewer = Viewer::after(3);
    assert_eq!(viewer.press("1j\n"), "");
    viewer.shows("A run is under way");
    assert_eq!(viewer.probes, 0);
}

#[test]
fn a_profile_that_names_a_program_is_not_probed_and_shows_it() {
    let words = ["fabscope", "run", "pt2pt", "--set", "launch.mpi_worker=./theirs"];
    let preview = Preview::of(&Form::of(words).unwrap()).unwrap();
    assert!(preview.questions.is_empty() && preview.remarks[0].contains("./theirs"));
}

#[test]
fn a_rerun_names_the_selection_and_a_part_drops_the_gate() {
    for (keys, flags) in [
        ("r\n", "quick --ranks 2 --case 5"),
        ("gr↓\n", "--benchmark bandwidth --backend libfabric --sizes 8 --window 16"),
        ("r↓↓\n", "quick --ranks 2 --baseline old.json"),
    ] {
        assert_eq!(Viewer::finished().press(keys), format!("fabscope run {flags} --seed 7"));
    }
}

#[test]
fn a_saved_result_is_not_rerun_before_its_plan_is_seen() {
    let mut viewer = Viewer::showing(launched_six_times(1.0));
    assert_eq!(viewer.press("r\n"), "");
    viewer.shows("$ fabscope run saved.json --case 1");
}

#[test]
fn an_export_asks_before_it_replaces_a_file_and_the_default_is_to_keep_it() {
    let mut viewer = Viewer::finished();
    assert_eq!(viewer.press("x↓\n\n"), "write quick.html");
    assert_eq!(viewer.press("x\n\x15exists.csv\n\n"), "write exists.csv");
    assert_eq!(viewer.press("x\n\x15exists.csv\n↓\n"), "write exists.csv; replace exists.csv");
}

#[test]
fn of_thousands_of_results_only_those_near_the_selection_are_read() {
    let mut viewer = Viewer::picker();
    viewer.saved =
        (0..5000).map(|nth| (format!("{nth}.json"), Err("it is cut off".into()))).collect();
    viewer.press("5G");
    viewer.shows("5000/5000");
    viewer.shows("it is cut off");
    assert!(viewer.files_read < 200, "{}", viewer.files_read);
    viewer.press("/123 4\n");
    viewer.shows("4123.json");
}

#[test]
fn a_result_can_be_read_during_a_run_which_goes_on() {
    let mut viewer = Viewer::after(3);
    viewer.saved = vec![("old.json".into(), Ok(launched_six_times(1.0)))];
    assert_eq!(viewer.press("5\n"), "");
    viewer.shows("quick (saved)");
    viewer.send([measured(&plan(), 4, 1, true)]);
    assert_eq!(viewer.watch().name(), "old.json");
    viewer.press("\x1b2");
    assert_eq!(viewer.watch().live.tally.done(), 5);
    assert_eq!(viewer.press("5\ns"), "Stop");
}

#[test]
fn a_saved_result_gives_way_to_a_failure_of_the_run() {
    let mut viewer = Viewer::after(3);
    viewer.saved = vec![("old.json".into(), Ok(launched_six_times(1.0)))];
    viewer.press("5\n");
    viewer.send(stale_data(4));
    viewer.shows("stale data");
}

#[test]
fn enter_runs_no_profile_that_the_filter_hides() {
    let mut viewer = Viewer::picker();
    viewer.press("/zzz\n\n");
    viewer.shows("No profile has these words");
    assert!(!viewer.state.is_starting);
}
