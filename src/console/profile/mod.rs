//! Profiles: TOML and flags in, a plan out.

pub mod case_keys;
mod document;
pub mod hostlist;
pub mod launch_keys;
pub mod library;
pub mod plan;
pub mod require;
mod scan;
pub mod schema;
mod slurm_keys;
pub mod variant;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;

use self::document::{Entry, Node, Origin, Source, Value};
use self::launch_keys::LaunchSettings;
use self::variant::Draft;
use super::cli::Override;
use crate::model::names::{choose, fold};
use crate::model::units::{MIB, size_text};

const MAX_FILE_BYTES: u64 = MIB;
const SECTIONS: [&str; 5] = ["description", "launch", "variant", "defaults", "case"];

pub const BUILT_IN: &[(&str, &str)] = &[
    ("quick", include_str!("../../../profiles/quick.toml")),
    ("layers", include_str!("../../../profiles/layers.toml")),
    ("pt2pt", include_str!("../../../profiles/pt2pt.toml")),
    ("collectives", include_str!("../../../profiles/collectives.toml")),
    ("one-sided", include_str!("../../../profiles/one-sided.toml")),
    ("gpu", include_str!("../../../profiles/gpu.toml")),
    ("regression", include_str!("../../../profiles/regression.toml")),
    ("osu", include_str!("../../../profiles/osu.toml")),
    ("conformance", include_str!("../../../profiles/conformance.toml")),
    ("verify", include_str!("../../../profiles/verify.toml")),
];

/// Case keys with their values, not yet read.
type Settings = BTreeMap<&'static str, Node>;

#[derive(Default)]
pub struct Profile {
    pub name: String,
    pub description: Option<String>,
    pub launch: LaunchSettings,
    defaults: Settings,
    cases: Vec<(Origin, Settings)>,
    overrides: Settings,
    variants: Vec<Draft>,
    /// The launch keys from flags, which also override each variant's.
    launch_overrides: Vec<Entry>,
    sets_stall_timeout: bool,
}

impl Profile {
    /// `name` is a file if there is one, else a built-in profile or one of the user's. A saved
    /// result stands for the profile that it ran.
    pub fn load(name: &str) -> Result<Profile> {
        let path = Path::new(name);
        let is_file = (path.exists() && !path.is_dir()) || name.contains(['/', '.']);
        if !is_file {
            let built_in = BUILT_IN.iter().map(|(name, _)| name.to_string());
            let names: Vec<String> = built_in.chain(library::of_user()).collect();
            let names: Vec<&str> = names.iter().map(String::as_str).collect();
            let exact = names.iter().copied().find(|known| *known == name);
            let name = exact.map_or_else(|| choose("profile", name, &names), Ok);
            let name = name.map_err(|error| anyhow!(error))?;
            return match library::path_for(name) {
                Ok(path) => {
                    Ok(Profile { name: name.into(), ..Profile::load(&path.to_string_lossy())? })
                }
                Err(_) => Profile::built_in(name),
            };
        }
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) {
            let result = super::store::open(path)?;
            ensure!(
                result.profile["case"].is_array(),
                "{name} has no profile: another tool made it"
            );
            let profile = Profile::from_saved(name, &result.profile)?;
            return Ok(Profile { name: result.name, ..profile });
        }
        let text = read_limited(path).with_context(|| format!("cannot read the profile {name}"))?;
        Profile::parse(name, &text)
    }

    /// A profile as [`plan::Plan::resolved`] saved it.
    pub fn from_saved(name: &str, resolved: &serde_json::Value) -> Result<Profile> {
        Profile::parse(name, &toml::to_string(resolved).context("it holds no profile")?)
    }

    pub fn built_in(name: &str) -> Result<Profile> {
        let names: Vec<&str> = BUILT_IN.iter().map(|(name, _)| *name).collect();
        let name = choose("profile", name, &names).map_err(|error| anyhow!(error))?;
        Profile::parse(name, BUILT_IN.iter().find(|entry| entry.0 == name).expect("chosen").1)
    }

    pub fn parse(name: &str, text: &str) -> Result<Profile> {
        let root = Node::from_file(Source { name: name.into(), text: text.into() })?;
        let mut profile = Profile { name: name.into(), ..Profile::default() };
        for entry in root.entries()? {
            let is_among = |names: &[&str]| choose("key", &entry.name, names).is_ok();
            if is_among(&case_keys::names()) && !is_among(&SECTIONS) {
                let message = format!("`{}` belongs under [defaults] or a [[case]]", entry.name);
                return Err(entry.name_origin.error(message));
            }
            match entry.name_among("key", &SECTIONS)? {
                "description" => profile.description = Some(entry.node.text()?.into()),
                "launch" => {
                    let entries = entry.node.entries()?;
                    if let Some(again) = entries.iter().duplicates_by(|it| fold(&it.name)).next() {
                        return Err(set_twice(again));
                    }
                    entries.iter().try_for_each(|entry| profile.set_launch(entry))?
                }
                "variant" => entry.node.items()?.iter().try_for_each(|v| profile.add_variant(v))?,
                "defaults" => profile.defaults.extend(settings(&entry.node)?),
                _ => {
                    for case in entry.node.items()? {
                        profile.cases.push((case.origin.clone(), settings(&case)?));
                    }
                }
            }
        }
        Ok(profile)
    }

    fn set_launch(&mut self, entry: &Entry) -> Result<()> {
        match launch_keys::key_of(entry)? {
            "ranks" if matches!(entry.name_origin, Origin::Flag(_)) => {
                self.overrides.insert("ranks", entry.node.clone());
            }
            "ranks" => drop(self.defaults.entry("ranks").or_insert(entry.node.clone())),
            key => {
                self.launch.set(key, &entry.node)?;
                self.sets_stall_timeout |= key == "stall_timeout";
                if matches!(entry.name_origin, Origin::Flag(_)) {
                    self.launch_overrides.push(entry.clone());
                }
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, Override { flag, assignment }: &Override) -> Result<()> {
        let origin = Origin::Flag(flag.as_str().into());
        let (path, typed) =
            assignment.split_once('=').ok_or_else(|| origin.error("expected KEY=VALUE"))?;
        let entry =
            |name: &str, node| Entry { name: name.into(), name_origin: origin.clone(), node };
        match path.splitn(3, '.').collect::<Vec<_>>()[..] {
            ["sweep", ..] if flag.starts_with("--sweep") => self.sweep(&origin, typed),
            [section, key] if fold(section) == "launch" => {
                self.set_launch(&entry(key, Node::from_flag(origin.clone(), typed)?))
            }
            [section, table, key] if fold(section) == "launch" => {
                let text = Node { value: Value::Text(typed.into()), origin: origin.clone() };
                let node =
                    Node { value: Value::Table(vec![entry(key, text)]), origin: origin.clone() };
                self.set_launch(&entry(table, node))
            }
            _ => {
                let entry = entry(path, Node::from_flag(origin.clone(), typed)?);
                for entry in flattened(&entry)? {
                    self.overrides.insert(case_key(&entry)?, entry.node);
                }
                Ok(())
            }
        }
    }
}

fn read_limited(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "it is over the limit of {}",
        size_text(MAX_FILE_BYTES)
    );
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_damaged, "save it as UTF-8");
    Ok(text.into_owned())
}

fn case_key(entry: &Entry) -> Result<&'static str> {
    entry.name_among("case key", &case_keys::names()).map_err(|unknown| {
        match launch_keys::key_of(entry) {
            Ok(key) => entry.name_origin.error(format!("`{key}` is a launch key: launch.{key}")),
            Err(_) => unknown,
        }
    })
}

/// `require = { max_time = .. }` stands for `require.max_time`, so that each gate can be overridden.
fn flattened(entry: &Entry) -> Result<Vec<Entry>> {
    let gate = |gate: &Entry| Entry { name: format!("require.{}", gate.name), ..gate.clone() };
    let entries = match choose("key", &entry.name, &["require"]) {
        Ok(_) => entry.node.entries()?.iter().map(gate).collect(),
        Err(_) => vec![entry.clone()],
    };
    for gate in entries.iter().filter(|entry| fold(&entry.name).starts_with("require.")) {
        if gate.node.items()?.len() > 1 {
            return Err(gate.node.origin.error(format!("`{}` takes one value", gate.name)));
        }
    }
    Ok(entries)
}

fn set_twice(entry: &Entry) -> anyhow::Error {
    entry.name_origin.error(format!("`{}` is set twice", entry.name))
}

fn settings(table: &Node) -> Result<Settings> {
    let mut settings = Settings::new();
    for entry in &table.entries()?.iter().map(flattened).collect::<Result<Vec<_>>>()?.concat() {
        if settings.insert(case_key(entry)?, entry.node.clone()).is_some() {
            return Err(set_twice(entry));
        }
    }
    Ok(settings)
}
