//! Exports and saved profiles, written to real files.

use std::path::Path;
use std::sync::Arc;

use crossterm::event::KeyCode;

use super::fixture::*;
use super::viewer::Viewer;
use crate::console::compare::gate::Baseline;
use crate::console::tui::update::{Effect, Input, update};
use crate::console::tui::watch::Watch;

/// `less/r.json` against the faster `before/r.json`.
fn comparing(folder: &Path) -> Viewer {
    let [base, new] = ["before", "less"].map(|name| {
        std::fs::create_dir(folder.join(name)).unwrap();
        let path = folder.join(name).join("r.json");
        std::fs::write(&path, "kept").unwrap();
        path
    });
    let (name, result) = (base.display().to_string(), launched_six_times(1.0));
    let mut viewer = Viewer::picker();
    viewer.state.set_baseline(Some(Arc::new(Baseline { name, result, margin: 0.05 })));
    viewer.state.open(Watch::saved(new, Arc::new(launched_six_times(1.4))));
    viewer.take(Input::Exposed);
    viewer
}

/// Answers the open prompt, with leave to replace the file.
fn write_to(viewer: &mut Viewer, path: &Path) -> anyhow::Result<Option<String>> {
    viewer.press(&format!("\x15{}", path.display()));
    match update(&mut viewer.state, Input::Key(KeyCode::Enter.into())).remove(0) {
        Effect::Job(crate::console::tui::jobs::Job::Write(mut file)) => {
            file.replace = true;
            file.write()
        }
        _ => panic!("nothing is written"),
    }
}

#[test]
fn a_baseline_with_the_results_file_name_is_told_apart_and_exported() {
    let folder = tempfile::tempdir().unwrap();
    let mut viewer = comparing(folder.path());
    viewer.press("3");
    viewer.shows("before/r.json → less/r.json");
    viewer.press("x");
    viewer.shows("Export less/r.json, against before/r.json");
    viewer.press("↓↓\n");
    write_to(&mut viewer, &folder.path().join("r.xml")).unwrap();
    assert!(std::fs::read_to_string(folder.path().join("r.xml")).unwrap().contains("<failure"));
    viewer.press("xG\n↓↓\n");
    write_to(&mut viewer, &folder.path().join("r.xml")).unwrap();
    assert!(!std::fs::read_to_string(folder.path().join("r.xml")).unwrap().contains("<failure"));
}

#[test]
fn neither_the_result_nor_its_baseline_can_be_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let mut viewer = comparing(folder.path());
    for keys in ["2x\n", "1w"] {
        for name in ["less/r.json", "less/../before/r.json"] {
            let path = folder.path().join(name);
            viewer.press(keys);
            let error = write_to(&mut viewer, &path).unwrap_err();
            assert!(error.to_string().contains("is a result that is in use"), "{error}");
            assert_eq!(std::fs::read_to_string(path).unwrap(), "kept");
        }
    }
}

#[test]
fn saving_a_profile_names_the_flags_that_it_leaves_out() {
    let (folder, mut viewer) = (tempfile::tempdir().unwrap(), Viewer::picker());
    viewer.press("e←←↓↓↓↓↓↓↓--backend tcp --baseline old.json --seed 7\nw");
    let news = write_to(&mut viewer, &folder.path().join("lab.toml")).unwrap().unwrap();
    assert!(news.starts_with("Saved, without --baseline and --seed, as "), "{news}");
}
