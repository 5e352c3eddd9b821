//! What differs between the setups of two results: the leads to a change.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::Value;

use super::pairing::{Pair, Partner, keys_of};
use crate::model::comparison::Difference;
use crate::model::names::first_of;
use crate::model::result::{Point, RunResult};
use crate::model::setup::{Launch, RankInfo};

/// Of a long list, such as the hosts of a large run.
const ITEMS_SHOWN: usize = 6;
/// Launch keys whose effect no rank reports.
const UNSEEN_KEYS: [&str; 3] = ["args", "program", "mpi_worker"];

/// The values that each thing had, over the launches of a point.
type Facts = BTreeMap<String, Vec<String>>;

pub fn between(base: &RunResult, new: &RunResult, pairs: &[Pair]) -> Vec<Difference> {
    let points = pairs.iter().filter_map(|pair| match pair.partner {
        Partner::Like(place) => Some([&base.points[pair.base], &new.points[place]]),
        _ => None,
    });
    let measured =
        points.filter(|both| both.iter().all(|point| !point.by_launch.is_empty())).collect_vec();
    let of = |both: &[&Point; 2]| both.map(|point| point.case.path()).iter().dedup().join(" to ");
    let imported = base.is_imported() || new.is_imported();
    let by_launch = measured.iter().unique_by(|both| both.map(|point| point.by_launch[0].launch));
    let setups = by_launch.flat_map(|both| {
        let is_unset = |what: &str| !imported && is_setting(what);
        unequal(setup(base, both[0]), setup(new, both[1]), &of(both), is_unset)
    });
    let by_case = measured.iter().unique_by(|both| both.map(|point| point.case_index));
    let keys = by_case.filter(|[before, after]| before.case != after.case).flat_map(|both| {
        let [before, after] = both.map(|point| {
            keys_of(&point.case).into_iter().map(|(name, value)| (name, vec![value])).collect()
        });
        let unlike = both[0].case.backend != both[1].case.backend;
        let method = |difference: &Difference| {
            ["precision", "time_limit_ns"].contains(&difference.what.as_str())
        };
        unequal(before, after, &of(both), |_| !unlike && !imported)
            .into_iter()
            .filter(move |d| !imported || !method(d))
    });
    setups.chain(keys).unique().collect()
}

pub fn between_scans(base: &RunResult, new: &RunResult) -> Vec<Difference> {
    let [base, new] = [base, new].map(|result| {
        let mut facts = facts_of(result, result.launches.iter());
        facts
            .extend(result.links.iter().map(|map| ("serial".into(), vec![map.serial.to_string()])));
        facts
    });
    unequal(base, new, "links", is_setting)
}

/// An older result lacks some facts, but a variable or a flag that is absent was not set.
fn is_setting(what: &str) -> bool {
    what.starts_with(|first: char| first.is_uppercase() || first == '-') || what.contains('.')
}

/// What only one side tells is a difference if its absence means that it `is_unset`.
fn unequal(
    mut base: Facts,
    mut new: Facts,
    of: &str,
    is_unset: impl Fn(&str) -> bool,
) -> Vec<Difference> {
    let names = base.keys().chain(new.keys()).cloned().unique().collect_vec();
    // Variables come last: they are in capitals.
    let names = names.into_iter().sorted_by_key(|name| name.starts_with(char::is_uppercase));
    let difference = |what: String| {
        let (base, new) = (base.remove(&what), new.remove(&what));
        let [mine, theirs] = [&base, &new].map(|values| values.as_deref().unwrap_or_default());
        let [base, new] = [(mine, theirs), (theirs, mine)].map(|(own, other)| shown(own, other));
        let differs = mine != theirs && (is_unset(&what) || base.is_some() && new.is_some());
        differs.then(|| Difference { what, of: of.into(), base, new })
    };
    names.filter_map(difference).collect()
}

/// Of a long list, the items that the other side lacks come first.
fn shown(own: &[String], other: &[String]) -> Option<String> {
    if own.len() <= ITEMS_SHOWN {
        return (!own.is_empty()).then(|| own.join(", "));
    }
    let first = own.iter().sorted_by_key(|item| other.binary_search(item).is_ok());
    Some(first_of(first, ITEMS_SHOWN, ", "))
}

fn setup(result: &RunResult, point: &Point) -> Facts {
    facts_of(result, point.by_launch.iter().map(|figure| &result.launches[figure.launch]))
}

fn facts_of<'a>(result: &RunResult, launches: impl Iterator<Item = &'a Launch>) -> Facts {
    let mut facts = Facts::new();
    for (name, value) in launches.flat_map(|launch| launch_facts(result, launch)) {
        facts.entry(name).or_default().push(value);
    }
    facts.extend(result.inject.clone().map(|typed| ("--inject".into(), vec![typed])));
    facts.extend(
        result.duration_s.map(|seconds| ("--duration".into(), vec![format!("{seconds}s")])),
    );
    for values in facts.values_mut() {
        values.sort();
        values.dedup();
    }
    facts
}

pub fn launch_facts(result: &RunResult, launch: &Launch) -> Vec<(String, String)> {
    let Launch { fabric, ranks, .. } = launch;
    let is_own = !launch.is_imported();
    let single = [
        ("library", Some(fabric.library.clone()).filter(|library| !library.is_empty())),
        ("transport", is_own.then(|| fabric.transport.clone())),
        ("provider", fabric.provider.clone()),
        ("domain", fabric.domain.clone()),
        ("thread level", fabric.thread_level.clone()),
        ("launcher", Some(launch.launcher.clone())),
        ("clock", launch.clock.as_ref().map(|clock| clock.source.clone())),
        ("oversubscribed", is_own.then(|| launch.oversubscribed.to_string())),
        ("fabscope", is_own.then(|| result.version.clone())),
    ];
    let facts = single.into_iter().chain(ranks.iter().flat_map(|rank| rank_facts(rank, is_own)));
    let facts = facts.filter_map(|(name, value)| Some((name.to_string(), value?)));
    facts.chain(launch.env.clone()).chain(settings(&result.profile, launch)).collect()
}

fn rank_facts(rank: &RankInfo, is_own: bool) -> [(&'static str, Option<String>); 8] {
    let binding = match rank.pinned {
        true => format!("cpu {}", rank.cpus.iter().join("+")),
        false => "unpinned".into(),
    };
    let nic = rank.nic.as_ref();
    [
        ("hosts", Some(rank.host.clone())),
        ("binding", is_own.then_some(binding)),
        ("kernel", rank.kernel.clone()),
        ("gpu", rank.gpu.as_ref().map(|gpu| gpu.name.clone())),
        ("cuda", rank.gpu.as_ref().map(|gpu| gpu.cuda_version.clone())),
        ("nic", nic.map(|nic| nic.name.clone())),
        ("nic firmware", nic.and_then(|nic| nic.firmware.clone())),
        (
            "link speed",
            nic.and_then(|nic| nic.link_bits_per_s)
                .map(|bits| format!("{} Gbit/s", bits as f64 / 1e9)),
        ),
    ]
}

/// What the profile set for the launch, and its ranks do not report.
fn settings(profile: &Value, launch: &Launch) -> BTreeMap<String, String> {
    let variants = profile["variant"].as_array().into_iter().flatten();
    let variant = variants.filter(|variant| variant["name"].as_str() == launch.variant.as_deref());
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let mut settings = BTreeMap::new();
    for table in [&profile["launch"]].into_iter().chain(variant) {
        let keys = UNSEEN_KEYS
            .iter()
            .filter_map(|key| Some((format!("launch.{key}"), text(table.get(key)?))));
        let env = table["env"].as_object().into_iter().flatten();
        let env = env.filter(|(name, _)| !launch.env.contains_key(*name));
        settings.extend(
            keys.chain(env.map(|(name, value)| (format!("launch.env.{name}"), text(value)))),
        );
    }
    settings
}
