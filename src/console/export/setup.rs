//! What a result ran on, told once for the launches that agree.

use std::collections::HashMap;

use itertools::Itertools;

use crate::console::compare::launch_facts;
use crate::console::launch::command_line;
use crate::model::names::first_of;
use crate::model::result::RunResult;
use crate::model::setup::Launch;
use crate::model::units::counted;

/// Of a long list, such as the hosts of a large run.
const ITEMS_SHOWN: usize = 16;

pub type Facts = Vec<(String, String)>;

pub struct Setup {
    /// `mpi, variant eager: 6 launches`
    pub title: String,
    pub facts: Facts,
}

fn listed<'a>(items: impl Iterator<Item = &'a String>) -> String {
    first_of(items.unique(), ITEMS_SHOWN, ", ")
}

pub fn hosts(launch: &Launch) -> String {
    listed(launch.ranks.iter().map(|rank| &rank.host))
}

pub fn of_run(result: &RunResult) -> Facts {
    let is_own = !result.is_imported();
    known([
        ("profile", Some(result.name.clone())),
        ("description", result.profile["description"].as_str().map(String::from)),
        (if is_own { "started" } else { "imported" }, Some(result.started.clone())),
        ("fabscope", Some(result.version.clone())),
        ("seed", is_own.then(|| result.seed.to_string())),
    ])
}

fn known<const N: usize>(facts: [(&str, Option<String>); N]) -> Facts {
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name.to_string(), value?)));
    facts.filter(|(_, value)| !value.is_empty()).collect()
}

/// What launches must agree in to be told as one.
fn steady(result: &RunResult, launch: &Launch) -> Facts {
    let all = launch_facts(result, launch);
    let names = all.iter().map(|(name, _)| name).unique();
    let names = names.filter(|name| !["fabscope", "binding", "oversubscribed"].contains(&&***name));
    let facts = names.map(|name| {
        let values = all.iter().filter(|fact| fact.0 == *name).map(|fact| &fact.1);
        (name.clone(), listed(values))
    });
    // Variables come last: they are in capitals.
    let (settings, mut facts): (Facts, Facts) =
        facts.partition(|(name, _)| name.starts_with(char::is_uppercase) || name.contains('.'));
    facts.extend(known([
        ("endpoint", launch.fabric.endpoint.map(|endpoint| endpoint.to_string())),
        ("lanes", Some(launch.fabric.lanes.join(", "))),
        ("placement", (!launch.is_imported()).then(|| launch.placement())),
        ("warning", launch.placement_warning().map(String::from)),
    ]));
    facts.into_iter().chain(settings).collect()
}

pub fn all(result: &RunResult) -> Vec<Setup> {
    let mut alike: HashMap<_, Vec<usize>> = HashMap::new();
    for (place, launch) in result.launches.iter().enumerate() {
        let key = (launch.backend, &launch.variant, steady(result, launch));
        alike.entry(key).or_default().push(place);
    }
    let in_order = alike.into_iter().sorted_by_key(|(_, places)| places[0]);
    let setups = in_order.map(|((backend, variant, mut facts), places)| {
        let first = &result.launches[places[0]];
        let jobs = places.iter().filter_map(|place| result.launches[*place].slurm_job.as_ref());
        facts.extend(known([
            ("transport known from", first.fabric.transport_from.clone()),
            ("Slurm job", Some(listed(jobs))),
            ("command", Some(command_line(&first.command))),
        ]));
        let variant = variant.as_ref().map(|name| format!(", variant {name}")).unwrap_or_default();
        Setup {
            title: format!("{backend}{variant}: {}", counted(places.len() as u64, "launch")),
            facts,
        }
    });
    setups.collect()
}
