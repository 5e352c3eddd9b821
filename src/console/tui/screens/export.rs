//! Asks for a format and a file, and exports a result.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use strum::VariantArray;

use super::history::is_baseline;
use crate::console::compare::gate::Baseline;
use crate::console::export::Format;
use crate::console::tui::dialog::{self, Dialog, item};
use crate::console::tui::jobs::files::{Content, path_of};
use crate::console::tui::state::State;
use crate::console::tui::text::{file_name, told_apart};
use crate::model::result::RunResult;

/// `path` is the result's file, unless it is this console's run. A gate's verdicts stand, as they
/// do on the screen.
pub fn menu(state: &State, path: Option<&Path>, result: &Arc<RunResult>) -> Dialog {
    let gate = result.comparison.as_ref().map(|gate| gate.base.as_str());
    let is_itself = path.is_some_and(|path| is_baseline(state.baseline.as_deref(), path));
    let baseline = state.baseline.clone().filter(|it| !is_itself && gate != Some(&it.name));
    menu_against(baseline, path, result)
}

fn menu_against(
    baseline: Option<Arc<Baseline>>,
    path: Option<&Path>,
    result: &Arc<RunResult>,
) -> Dialog {
    let gate = result.comparison.as_ref().map(|gate| gate.base.as_str());
    let own = path.unwrap_or(result.name.as_ref());
    let (name, against) = match &baseline {
        Some(baseline) => {
            let [base, name] = told_apart([baseline.name.as_ref(), own]);
            (name, format!(", against {base}"))
        }
        None => (file_name(own), String::new()),
    };
    let stem = own.file_stem().unwrap_or_default().to_string_lossy().replace(' ', "-");
    let sources = Vec::from_iter(path.into_iter().chain(gate.map(Path::new)).map(PathBuf::from));
    let items = Format::VARIANTS.iter().map(|&format| {
        let proposal = format!("{stem}.{}", format.extension());
        let content = Content::Export {
            format,
            name: name.clone(),
            result: result.clone(),
            baseline: baseline.clone(),
        };
        let sources = sources.clone();
        let write = move |state: &mut State, typed: &str| {
            dialog::write(state, path_of(typed), content, sources)
        };
        item(format.to_string(), move |state| {
            let title = format!("Export as {format}");
            state.dialog = Some(Dialog::prompt(title, "The file to write:", proposal, write));
            None
        })
    });
    let alone = baseline.is_some().then(|| {
        let (path, result) = (path.map(PathBuf::from), result.clone());
        item("leave the baseline out", move |state| {
            state.dialog = Some(menu_against(None, path.as_deref(), &result));
            None
        })
    });
    Dialog::menu(format!("Export {name}{against}"), items.chain(alone).collect())
}

pub fn shown(state: &mut State) {
    state.dialog = state.watch().map(|watch| menu(state, watch.path(), &watch.shown().result));
}
