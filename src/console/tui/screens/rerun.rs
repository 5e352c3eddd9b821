//! Runs the selection again.

use itertools::Itertools;
use serde_json::Value;

use super::profiles;
use crate::console::tui::dialog::{Dialog, item};
use crate::console::tui::form::Form;
use crate::console::tui::look::DOUBT;
use crate::console::tui::state::State;
use crate::console::tui::update::{Effect, start};
use crate::console::tui::watch::{Origin, Watch};
use crate::model::units::size_text;

pub fn menu(watch: &Watch) -> Option<Dialog> {
    let (point, case) = (watch.point()?, &watch.live.cases[watch.case()]);
    let result = &watch.live.result;
    let (whole, numbers) = match &watch.origin {
        Origin::Started { form, case_numbers, .. } => {
            (form.as_ref()?.again(result.seed)?, Some(case_numbers))
        }
        Origin::File(path) => {
            // A name that starts with a dash would be read as a flag.
            let prefix = if path.to_string_lossy().starts_with('-') { "./" } else { "" };
            let words = vec!["run".into(), format!("{prefix}{}", path.display())];
            (Form::repeating(words, result)?, None)
        }
    };
    let number = |index: usize| numbers.map_or(index.saturating_add(1), |numbers| numbers[index]);
    let points = &result.points[case.points.clone()];
    let indices = points.iter().map(|point| point.case_index).dedup().collect_vec();
    let one_case = whole
        .clone()
        .without_baseline()
        .with("case", indices.iter().copied().map(number).join(","));
    let one_point = match &watch.origin {
        Origin::Started { plan, .. } if points.len() > 1 => {
            let launches = plan.repeats(&plan.cases[point.case_index].launch_key());
            let mut words = plan.arguments_for(point.case_index, &[point.size]);
            if launches > 1 {
                words.extend(["--launches".into(), launches.to_string()]);
            }
            Form::repeating(words, result)
        }
        _ => None,
    };

    // A file can name any program, so its plan is shown before it runs.
    let is_own = numbers.is_some();
    let choice = |label: String, form: Form, cases: Option<Value>| {
        item(label, move |state| if is_own { start(state, form, cases) } else { edit(state, form) })
    };
    let cases = indices.iter().map(|index| result.profile["case"][index].clone()).collect();
    let mut items = vec![choice(format!("This case: {}", case.name), one_case, Some(cases))];
    items.extend(one_point.map(|form| {
        choice(format!("This point: {} at {}", point.case, size_text(point.size)), form, None)
    }));
    items.push(choice("The whole run".into(), whole.clone(), None));
    if is_own {
        items.push(item("Edit it first", move |state| edit(state, whole)));
    }
    Some(Dialog::menu("Run again", items))
}

fn edit(state: &mut State, form: Form) -> Option<Effect> {
    state.picker.set_form(form);
    state.go_to(&profiles::SCREEN);
    None
}

/// The form no longer gives the case that was asked for.
pub fn on_changed(state: &mut State, form: Form) {
    state.is_starting = false;
    edit(state, form);
    state.say(DOUBT, "Not started: the profile now gives another case. Check this plan first");
}
