//! A rerun is the same experiment, and destroys nothing.

use std::time::Duration;

use super::fixture::*;
use super::viewer::Viewer;
use crate::console::profile::Profile;
use crate::console::tui::form::{Form, MORE};
use crate::console::tui::jobs::{Done, Job, request_for};
use crate::console::tui::update::{Effect, Input, update};
use crate::console::tui::watch::Origin;
use crate::model::case::Backend;
use crate::model::event::Event;
use crate::model::result::{RunResult, RunStatus};

fn ended(form: Form, plan: RunResult) -> Viewer {
    let mut viewer = Viewer::started_by(form, plan);
    viewer.send([Event::Finished(RunStatus::Complete)]);
    viewer
}

fn with_more(more: &str) -> Viewer {
    let mut form = Form { profile: Some("quick".into()), ..Form::default() };
    form.values[MORE] = more.into();
    ended(form, plan())
}

#[test]
fn every_choice_carries_the_seed_the_fault_the_duration_and_the_launches() {
    for keys in ["r\n", "r↓\n", "r↓↓\n"] {
        let words = "fabscope run quick --inject flip --duration 5s --launches 3".split(' ');
        let soaked = RunResult { inject: Some("flip".into()), duration_s: Some(5.0), ..plan() };
        let mut viewer = ended(Form::of(words).unwrap(), soaked);
        if let Origin::Started { plan, .. } = &mut viewer.state.watch_mut().unwrap().origin {
            plan.launch.launches = Some(3);
        }
        let line = viewer.press(keys);
        for flag in ["--seed 7", "--inject flip", "--duration 5s", "--launches 3"] {
            assert_eq!(line.matches(flag).count(), 1, "{flag} in {line}");
        }
    }
    assert_eq!(with_more("--seed 7").press("r↓↓\n"), "fabscope run quick --seed 7");
}

#[test]
fn a_saved_result_carries_them_too() {
    let (inject, duration_s) = (Some("flip,every=1".into()), Some(90.0));
    let mut viewer = Viewer::showing(RunResult { inject, duration_s, ..launched_six_times(1.0) });
    viewer.press("r\n");
    let (_, flags) = viewer.state.picker.form.parse().unwrap();
    assert_eq!(
        (flags.seed, flags.inject.as_deref(), flags.duration),
        (Some(7), Some("flip,every=1"), Some(Duration::from_secs(90)))
    );
}

#[test]
fn the_output_file_is_never_carried() {
    for more in ["-o keep.json --force", "-okeep.json --force", "--force --output=keep.json"] {
        assert_eq!(with_more(more).press("r↓↓\n"), "fabscope run quick --seed 7");
        assert_eq!(with_more(more).press("r\n"), "fabscope run quick --case 1 --seed 7");
    }
}

#[test]
fn a_case_starts_only_while_the_profile_still_gives_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lab.toml").display().to_string();
    let write = |benchmarks: &str| {
        let text = format!("[[case]]\nbackend = 'tcp'\nsizes = [8, 64]\nbenchmark = {benchmarks}");
        std::fs::write(&path, text).unwrap();
    };
    write("['pingpong', 'bandwidth']");
    let plan = Profile::load(&path).unwrap().plan(&|_| Backend::Tcp).unwrap();
    let form = Form { profile: Some(path.clone()), ..Form::default() };
    let mut viewer = ended(form, planned(&plan));
    viewer.press("lr");
    let enter = Input::Key(crossterm::event::KeyCode::Enter.into());
    let Effect::Job(Job::Prepare(form, cases)) = update(&mut viewer.state, enter).remove(0) else {
        panic!("nothing is prepared")
    };
    assert!(request_for(&form, cases.as_ref()).unwrap().is_some());

    for benchmarks in ["['pingpong']", "['bandwidth', 'pingpong']"] {
        write(benchmarks);
        let done = Job::Prepare(form.clone(), cases.clone()).perform();
        assert!(matches!(done, Done::Changed(_)));
        viewer.take(Input::Done(done));
    }
    viewer.shows("the profile now gives another case");
    assert!(viewer.state.screen.key == '1' && !viewer.state.is_starting);
}

#[test]
fn an_open_failure_leaves_the_log_and_a_rerun_of_its_point_in_reach() {
    let mut viewer = Viewer::after(3);
    viewer.press("k");
    viewer.send(stale_data(SIZES + 13).into_iter().chain([Event::Finished(RunStatus::Failed)]));
    assert!(viewer.press("r↓\n").contains("pingpong --backend libfabric --sizes 64KiB"));
    viewer.press("L");
    viewer.shows("$ fabscope worker");
    assert!(viewer.watch().open_failure().is_none());
}
