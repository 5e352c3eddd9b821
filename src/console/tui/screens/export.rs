//! Asks for a format and a file, and exports a result.

use std::path::Path;
use std::sync::Arc;

use strum::VariantArray;

use crate::console::export::Format;
use crate::console::tui::dialog::{self, Dialog, item};
use crate::console::tui::jobs::files::{Content, NewFile, path_of};
use crate::console::tui::state::State;
use crate::console::tui::text::file_name;
use crate::model::result::RunResult;

/// `name` is the result's file or profile. A gate's verdicts stand, as they do on the screen.
pub fn menu(state: &State, name: &str, result: &Arc<RunResult>) -> Dialog {
    let is_judged = |base: &str| result.comparison.as_ref().is_some_and(|gate| gate.base == base);
    let baseline = state
        .baseline
        .clone()
        .filter(|it| !is_judged(&it.name) && file_name(it.name.as_ref()) != name);
    let against = baseline.as_ref().map(|it| format!(", against {}", file_name(it.name.as_ref())));
    let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().replace(' ', "-");
    let items = Format::VARIANTS.iter().map(|&format| {
        let proposal = format!("{stem}.{}", format.extension());
        let content = Content::Export {
            format,
            name: name.into(),
            result: result.clone(),
            baseline: baseline.clone(),
        };
        let write = move |state: &mut State, typed: &str| {
            dialog::write(state, NewFile { path: path_of(typed), content, replace: false })
        };
        item(format.to_string(), move |state| {
            let title = format!("Export as {format}");
            state.dialog = Some(Dialog::prompt(title, "The file to write:", proposal, write));
            None
        })
    });
    Dialog::menu(format!("Export {name}{}", against.unwrap_or_default()), items.collect())
}

pub fn shown(state: &mut State) {
    state.dialog = state.watch().map(|watch| menu(state, &watch.name(), &watch.shown().result));
}
