//! `[[variant]]` and `--sweep`: the same cases under other launch settings.

use anyhow::Result;
use itertools::{Itertools, iproduct};

use super::document::{Entry, Node, Origin, Value};
use super::launch_keys::{self, LaunchSettings};
use super::{Profile, Settings};
use crate::model::names::{choose, fold, unknown};
use crate::model::setup::is_secret;

const MAX_VARIANTS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Variant {
    pub name: String,
    pub launch: LaunchSettings,
}

/// A variant as it was written.
#[derive(Clone, Default)]
pub struct Draft {
    name: String,
    keys: Vec<Entry>,
    /// The variables that `--sweep` gives it, which no other flag overrides.
    swept: Vec<Entry>,
    swept_names: Vec<String>,
}

/// A variant, or the profile itself where it has none.
pub struct Resolved {
    pub name: Option<String>,
    pub launch: LaunchSettings,
    /// The `ranks` that its hosts hold, which yields to `[defaults]`, and its own, which does not.
    pub below: Settings,
    pub above: Settings,
}

impl Resolved {
    pub fn named(&self) -> Option<Variant> {
        Some(Variant { name: self.name.clone()?, launch: self.launch.clone() })
    }

    /// Those that a case's `variant` key names, or all.
    pub fn chosen<'a>(all: &'a [Resolved], wanted: Option<&Node>) -> Result<Vec<&'a Resolved>> {
        let Some(wanted) = wanted else { return Ok(all.iter().collect()) };
        let names = all.iter().filter_map(|variant| variant.name.as_ref()).collect_vec();
        let find = |typed: &str| match (names.iter().position(|name| *name == typed.trim()))
            .or_else(|| names.iter().positions(|name| fold(name) == fold(typed)).exactly_one().ok())
        {
            Some(place) => Ok(&all[place]),
            None if names.is_empty() => Err("the profile has no [[variant]]".into()),
            None => Err(unknown("variant", typed, &names)),
        };
        wanted.items()?.iter().map(|item| item.read(find)).collect()
    }
}

impl Profile {
    pub(super) fn add_variant(&mut self, table: &Node) -> Result<()> {
        let is_name = |entry: &Entry| choose("key", &entry.name, &["name"]).is_ok();
        let (names, keys): (Vec<_>, Vec<_>) = table.entries()?.iter().cloned().partition(is_name);
        let name =
            &names.first().ok_or_else(|| table.origin.error("this variant has no `name`"))?.node;
        let draft = Draft { name: name.text()?.trim().into(), keys, ..Draft::default() };
        self.set_variants(&name.origin, self.variants.iter().cloned().chain([draft]).collect())
    }

    /// `NAME=a,b,c` multiplies the variants. An empty value leaves the variable alone.
    pub(super) fn sweep(&mut self, origin: &Origin, typed: &str) -> Result<()> {
        let (name, values) =
            typed.split_once('=').ok_or_else(|| origin.error("expected NAME=A,B,C"))?;
        let name = name.trim();
        if is_secret(name) {
            anyhow::bail!(
                "--sweep {name}: its values would be saved, and it is named like a secret"
            );
        }
        if self.variants.iter().any(|draft| draft.swept_names.iter().any(|swept| swept == name)) {
            return Err(origin.error(format!("{name} is swept already")));
        }
        let values = Node::from_flag(origin.clone(), values)?.items()?;
        let values: Vec<&str> =
            values.iter().map(|value| value.text().map(str::trim)).try_collect()?;
        if values.len() < 2 {
            return Err(origin.error("give two values or more, with commas between"));
        }
        let entry = |name: &str, value| Entry {
            name: name.into(),
            name_origin: origin.clone(),
            node: Node { value, origin: origin.clone() },
        };
        let with_value = |(mut draft, value): (Draft, &&str)| {
            let label =
                if value.is_empty() { format!("{name} as is") } else { format!("{name}={value}") };
            draft.name = format!("{} {label}", draft.name).trim().into();
            draft.swept_names.push(name.into());
            if !value.is_empty() {
                let variable = entry(name, Value::Text(value.to_string()));
                draft.swept.push(entry("env", Value::Table(vec![variable])));
            }
            draft
        };
        let drafts =
            if self.variants.is_empty() { vec![Draft::default()] } else { self.variants.clone() };
        let drafts = iproduct!(drafts, &values).take(MAX_VARIANTS + 1).map(with_value).collect();
        self.set_variants(origin, drafts)
    }

    fn set_variants(&mut self, origin: &Origin, drafts: Vec<Draft>) -> Result<()> {
        let mut names = drafts.iter().map(|draft| &draft.name);
        if drafts.len() > MAX_VARIANTS {
            Err(origin.error(format!("this is over the limit of {MAX_VARIANTS} variants")))
        } else if names.clone().any(|name| name.is_empty() || name.contains(char::is_control)) {
            Err(origin.error("a variant's name must be one line of text"))
        } else if let Some(name) = names.by_ref().duplicates().next() {
            Err(origin.error(format!("two variants are named `{name}`")))
        } else {
            self.variants = drafts;
            Ok(())
        }
    }

    /// There is at least one.
    pub(super) fn resolve_variants(&self) -> Result<Vec<Resolved>> {
        match self.variants.is_empty() {
            true => Ok(vec![self.resolve(None)?]),
            false => self.variants.iter().map(|draft| self.resolve(Some(draft))).collect(),
        }
    }

    fn resolve(&self, draft: Option<&Draft>) -> Result<Resolved> {
        let (mut launch, mut above) = (self.launch.clone(), Settings::new());
        let layers = draft.map(|draft| [&draft.keys, &self.launch_overrides, &draft.swept]);
        for entry in layers.into_iter().flatten().flatten() {
            match launch_keys::key_of(entry)? {
                // Its file may be a pipe, which has been read.
                "hosts" if matches!(entry.name_origin, Origin::Flag(_)) => {
                    launch.hosts.clone_from(&self.launch.hosts)
                }
                "ranks" => drop(above.insert("ranks", entry.node.clone())),
                key => launch.set(key, &entry.node)?,
            }
        }
        // Hosts that are named are meant to be used.
        let below = launch.ranks_for_hosts().map(|ranks| {
            let origin = Origin::Flag("the ranks that `hosts` hold".into());
            ("ranks", Node { value: Value::Text(ranks.to_string()), origin })
        });
        let name = draft.map(|draft| draft.name.clone());
        Ok(Resolved { name, launch, below: Settings::from_iter(below), above })
    }
}
