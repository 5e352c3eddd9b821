//! The profiles that are files: the user's own and the current folder's, and how one is written.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::document::{Node, Origin, Value};
use super::launch_keys::LaunchSettings;
use super::plan::Plan;
use super::{Profile, Settings, read_limited};
use crate::model::case::Backend;

/// Where the user's profiles are. `fabscope run NAME` finds `NAME.toml` here.
pub fn folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("fabscope/profiles"))
}

/// Where a profile of this name is saved.
pub fn path_for(name: &str) -> Result<PathBuf> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && !name.starts_with('-'),
        "`{name}` cannot be a profile's name: use letters, digits, - and _"
    );
    ensure!(Profile::built_in(name).is_err(), "`{name}` is built in: choose another name");
    Ok(folder().context("there is no home folder: give a file")?.join(format!("{name}.toml")))
}

fn toml_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension().is_some_and(|end| end == "toml") && path.is_file())
        .sorted()
}

/// Each as `fabscope run` takes it: by its name, or by its path if the name would find another.
pub fn of_user() -> Vec<String> {
    let files = folder().into_iter().flat_map(|folder| toml_files(&folder));
    let argument = |path: PathBuf| match path.file_stem()?.to_str()? {
        name if path_for(name).is_ok() && !Path::new(name).is_file() => Some(name.into()),
        _ => path.to_str().map(String::from),
    };
    files.filter_map(argument).collect()
}

/// Without the TOML files of other programs.
pub fn in_current_folder() -> Vec<String> {
    const SIGNS: [&str; 5] = ["[[case", "[defaults]", "[launch", "[[variant", "benchmark"];
    let is_sign =
        |line: &str| SIGNS.iter().any(|sign| line.trim().to_lowercase().starts_with(sign));
    // One that cannot be read is listed, so that its error is seen.
    let may_be_one =
        |path: &PathBuf| read_limited(path).map_or(true, |text| text.lines().any(is_sign));
    let argument = |path: PathBuf| match path.file_name()?.to_str()? {
        name if name.starts_with('-') => Some(format!("./{name}")),
        name => Some(name.into()),
    };
    toml_files(Path::new(".")).filter(may_be_one).filter_map(argument).collect()
}

/// A file that gives the same plan as `profile`, which is asked for twice since planning uses it up.
pub fn as_toml(
    profile: &dyn Fn() -> Result<Profile>,
    default_backend: &dyn Fn(&LaunchSettings) -> Backend,
) -> Result<String> {
    let plan = profile()?.plan(default_backend)?;
    let gives_the_plan = |text: &String| {
        let again = Profile::parse("", text).and_then(|profile| profile.plan(default_backend));
        again.is_ok_and(|Plan { launch, variants, cases, .. }| {
            (&launch, &variants, &cases) == (&plan.launch, &plan.variants, &plan.cases)
        })
    };
    // The short form cannot say all that variants can.
    let texts =
        [short_form(&profile()?, &plan), plan.resolved()].map(|tree| toml::to_string(&tree));
    let same = texts.into_iter().flatten().find(gives_the_plan);
    same.context(
        "no file gives this plan. A variable in `env` that is named like a secret is never saved",
    )
}

/// The cases as their author wrote them, with the overrides as defaults.
fn short_form(profile: &Profile, plan: &Plan) -> Json {
    let kept = |settings: &Settings| {
        let kept = settings.iter().filter(|(key, _)| !profile.overrides.contains_key(*key));
        kept.map(|(key, node)| (*key, as_json(node))).collect::<Json>()
    };
    let mut defaults = kept(&profile.defaults);
    profile.overrides.iter().for_each(|(key, node)| defaults[key] = as_json(node));
    let (resolved, cases) = (plan.resolved(), profile.cases.iter().map(|(_, own)| kept(own)));
    let sections = [
        ("description", resolved["description"].clone()),
        ("launch", resolved["launch"].clone()),
        ("variant", resolved["variant"].clone()),
        ("defaults", defaults),
        ("case", cases.collect()),
    ];
    sections
        .into_iter()
        .filter(|(_, it)| ![Json::Null, json!({}), json!([])].contains(it))
        .collect()
}

fn as_json(node: &Node) -> Json {
    match (&node.value, &node.origin) {
        (Value::Text(text), Origin::Flag(_)) if text.contains(',') => {
            text.split(',').map(scalar).collect()
        }
        (Value::Text(text), _) => scalar(text),
        (Value::List(items), _) => items.iter().map(as_json).collect(),
        (Value::Table(entries), _) => {
            entries.iter().map(|it| (&it.name, as_json(&it.node))).collect()
        }
    }
}

fn scalar(text: &str) -> Json {
    let text = text.trim();
    (text.parse::<u32>().map(Json::from))
        .or(text.parse::<bool>().map(Json::from))
        .unwrap_or(text.into())
}
