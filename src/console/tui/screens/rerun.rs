//! Runs the selection again.

use itertools::Itertools;

use super::profiles;
use crate::console::tui::dialog::{Dialog, item};
use crate::console::tui::form::Form;
use crate::console::tui::state::State;
use crate::console::tui::update::{Effect, start};
use crate::console::tui::watch::{Origin, Watch};
use crate::model::units::size_text;

pub fn menu(watch: &Watch) -> Option<Dialog> {
    let (point, case) = (watch.point()?, &watch.live.cases[watch.case()]);
    let (whole, numbers) = match &watch.origin {
        Origin::Started { form, case_numbers, .. } => (*form.clone()?, Some(case_numbers)),
        Origin::File(path) => {
            (Form { profile: Some(path.display().to_string()), ..Form::default() }, None)
        }
    };
    let number = |index: usize| numbers.map_or(index.saturating_add(1), |numbers| numbers[index]);
    let points = &watch.live.result.points[case.points.clone()];
    let cases = points.iter().map(|point| number(point.case_index)).dedup().join(",");
    let one_case = whole.clone().without_baseline().with("case", cases);
    let one_point = match &watch.origin {
        Origin::Started { plan, .. } if points.len() > 1 => Form::of(
            ["fabscope".into()]
                .into_iter()
                .chain(plan.arguments_for(point.case_index, &[point.size])),
        ),
        _ => None,
    };

    // A file can name any program, so its plan is shown before it runs.
    let go = if numbers.is_some() { start } else { edit };
    let choice = |label: String, form: Form| item(label, move |state| go(state, form));
    let mut items = vec![choice(format!("This case: {}", case.name), one_case)];
    items.extend(one_point.map(|form| {
        choice(format!("This point: {} at {}", point.case, size_text(point.size)), form)
    }));
    items.push(choice("The whole run".into(), whole.clone()));
    if numbers.is_some() {
        items.push(item("Edit it first", move |state| edit(state, whole)));
    }
    Some(Dialog::menu("Run again", items))
}

fn edit(state: &mut State, form: Form) -> Option<Effect> {
    state.picker.set_form(form);
    state.go_to(&profiles::SCREEN);
    None
}
