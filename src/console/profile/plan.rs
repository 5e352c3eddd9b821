//! A profile multiplied out: the cases, their sizes, and which of them share a launch.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, iproduct};
use serde_json::json;

use super::case_keys::{CASE_KEYS, CaseKey};
use super::document::{Node, Origin};
use super::launch_keys::LaunchSettings;
use super::require::Require;
use super::variant::{Resolved, Variant};
use super::{Profile, Settings};
use crate::model::case::{Backend, Buffers, Case, Memory, Validate};
use crate::model::catalogue::{Benchmark, Pattern};
use crate::model::fabric_options::{FabricOptions, Needs};
use crate::model::gpu::GpuNeeds;
use crate::model::names::fold;
use crate::model::result::Point;
use crate::model::units::{parse_sizes, sizes_text};
use crate::stats::batch_means::MIN_BATCHES;

const MAX_POINTS: usize = 100_000;
/// Points times launches. Each is a line of the result, which must stay small enough to open.
const MAX_FIGURES: u64 = 2_000_000;
const MAX_MEMBERS: u64 = 1 << 20;
const MOST_WARNINGS: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct PlannedCase {
    pub case: Case,
    pub sizes: Vec<u64>,
    pub optional: bool,
    pub require: Require,
}

/// Cases with equal keys run in one launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LaunchKey {
    pub backend: Backend,
    pub provider: Option<String>,
    pub variant: Option<String>,
    pub ranks: u32,
    pub threads: u32,
    pub fabric: FabricOptions,
    pub needs: Needs,
    pub gpu: Option<GpuNeeds>,
}

impl PlannedCase {
    pub fn new(benchmark: Benchmark, backend: Backend) -> PlannedCase {
        PlannedCase {
            case: Case::new(benchmark, backend),
            sizes: Vec::new(),
            optional: false,
            require: Require::default(),
        }
    }

    pub fn launch_key(&self) -> LaunchKey {
        let Case { backend, ref provider, ranks, .. } = self.case;
        let (threads, fabric) = (self.case.threads_per_rank(), self.case.fabric.clone());
        LaunchKey {
            backend,
            provider: provider.clone(),
            variant: self.case.variant.clone(),
            ranks,
            threads,
            fabric,
            needs: self.case.needs(),
            gpu: self.case.gpu_needs(),
        }
    }

    /// Each key but `sizes` and `variant`, as it would be typed.
    fn keys(&self) -> impl Iterator<Item = (&'static str, String)> {
        let Case { benchmark, backend, .. } = self.case;
        let shaping = [("benchmark", benchmark.to_string()), ("backend", backend.to_string())];
        shaping
            .into_iter()
            .chain(CASE_KEYS.iter().filter_map(|key| Some((key.name, (key.get)(self)?))))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub name: String,
    pub description: Option<String>,
    /// What the variants start from. A launch has its own in [`Plan::settings`].
    pub launch: LaunchSettings,
    pub variants: Vec<Variant>,
    pub cases: Vec<PlannedCase>,
    pub warnings: Vec<String>,
}

impl Profile {
    /// `default_backend` is asked only for a case that names none, since finding out takes time.
    pub fn plan(mut self, default_backend: &dyn Fn(&LaunchSettings) -> Backend) -> Result<Plan> {
        if self.cases.is_empty() {
            ensure!(
                self.overrides.contains_key("benchmark") || self.defaults.contains_key("benchmark"),
                "{} has no [[case]]. Add one with a `benchmark`, or give --benchmark",
                self.name
            );
            self.cases.push((Origin::Flag(self.name.as_str().into()), Settings::new()));
        }
        let variants = self.resolve_variants()?;
        // A value is checked even where another overrides it or no case takes it.
        let all_settings = self.cases.iter().map(|(_, settings)| settings);
        all_settings.chain([&self.defaults, &self.overrides]).try_for_each(check_values)?;

        let mut expansion = Expansion::default();
        let fallback = std::cell::LazyCell::new(|| default_backend(&variants[0].launch));
        let (mut warnings, mut taken_anywhere) = (Vec::new(), HashSet::new());
        // With other benchmarks or backends than its author's, a file is bound to have idle keys.
        let is_as_written =
            !["benchmark", "backend"].iter().any(|key| self.overrides.contains_key(key));
        for (origin, own) in &self.cases {
            let settings_in = |variant: &Resolved| {
                let layers = [&variant.below, &self.defaults, &variant.above, own, &self.overrides];
                layers.into_iter().flat_map(Clone::clone).collect()
            };
            let wanted = [&self.overrides, own, &self.defaults]
                .into_iter()
                .find_map(|settings| settings.get("variant"));
            let by_variant = Resolved::chosen(&variants, wanted)?.into_iter();
            let by_variant = by_variant.map(|variant| (variant.name.clone(), settings_in(variant)));
            let taken = expansion.add(origin, &by_variant.collect_vec(), &|| *fallback)?;
            if is_as_written && warnings.len() < MOST_WARNINGS {
                warnings.extend(idle_keys(own, &taken));
            }
            taken_anywhere.extend(taken);
        }
        warnings.extend(idle_keys(&self.defaults, &taken_anywhere).filter(|_| is_as_written));
        warnings.extend(idle_keys(&self.overrides, &taken_anywhere));
        let Profile { name, description, .. } = &self;
        let (name, description, launch) = (name.clone(), description.clone(), self.launch.clone());
        let variants = variants.iter().filter_map(Resolved::named).collect();
        let plan = Plan { name, description, launch, variants, cases: expansion.cases, warnings };
        let figures =
            |it: &PlannedCase| it.sizes.len() as u64 * u64::from(plan.repeats(&it.launch_key()));
        ensure!(
            plan.cases.iter().map(figures).sum::<u64>() <= MAX_FIGURES,
            "the plan's points times its launches are over the limit of {MAX_FIGURES}"
        );
        ensure!(
            plan.cases.iter().all(|it| u64::from(it.case.members()) <= MAX_MEMBERS),
            "a case's ranks times its threads are over the limit of {MAX_MEMBERS}"
        );
        Ok(plan)
    }
}

fn idle_keys(settings: &Settings, taken: &HashSet<&str>) -> impl Iterator<Item = String> {
    let idle = CASE_KEYS.iter().filter(|key| !taken.contains(key.name));
    idle.filter_map(|key| {
        Some(format!(
            "{}: `{key}` is ignored: no case here takes it",
            settings.get(key.name)?.origin
        ))
    })
}

fn read_all<T>(node: &Node, reader: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
    node.items()?.iter().map(|item| item.read(&reader)).collect()
}

fn read_sizes(node: &Node) -> Result<Vec<u64>> {
    let mut sizes = Vec::new();
    for item in node.items()? {
        sizes.extend(item.read(parse_sizes)?);
        if sizes.len() > MAX_POINTS {
            return Err(too_many(&node.origin));
        }
    }
    Ok(sizes)
}

fn check_values(settings: &Settings) -> Result<()> {
    let scratch = PlannedCase::new(Benchmark::all()[0], Backend::Tcp);
    settings.iter().try_for_each(|(name, node)| match CASE_KEYS.iter().find(|k| k.name == *name) {
        Some(key) => {
            node.items()?.iter().try_for_each(|value| with_value(&scratch, key, value).map(drop))
        }
        None if *name == "benchmark" => read_all(node, str::parse::<Benchmark>).map(drop),
        None if *name == "backend" => read_all(node, Backend::runnable).map(drop),
        None if *name == "variant" => Ok(()),
        None => read_sizes(node).map(drop),
    })
}

fn too_many(origin: &Origin) -> anyhow::Error {
    origin.error(format!("this takes the plan over the limit of {MAX_POINTS} points"))
}

#[derive(Default)]
struct Expansion {
    cases: Vec<PlannedCase>,
    /// Which of `cases` has each point. An override can make two cases the same.
    planned: HashMap<String, HashMap<u64, usize>>,
    points: usize,
}

impl Expansion {
    /// Gives the keys that any of the new cases takes. Variants differ in no key but `ranks`.
    fn add(
        &mut self,
        origin: &Origin,
        by_variant: &[(Option<String>, Settings)],
        fallback: &dyn Fn() -> Backend,
    ) -> Result<HashSet<&'static str>> {
        let (mut taken, settings) = (HashSet::new(), &by_variant[0].1);
        let benchmarks = settings
            .get("benchmark")
            .ok_or_else(|| origin.error("this case names no `benchmark`"))?;
        let backends = match settings.get("backend") {
            Some(node) => read_all(node, Backend::runnable)?,
            None if settings.contains_key("provider") => vec![Backend::Libfabric],
            None => vec![fallback()],
        };
        let sizes = settings.get("sizes").map(read_sizes).transpose()?;
        let benchmarks: Vec<Benchmark> = read_all(benchmarks, str::parse)?;
        for (benchmark, backend, (variant, settings)) in iproduct!(benchmarks, backends, by_variant)
        {
            let mut cases = vec![PlannedCase::new(benchmark, backend)];
            cases[0].case.variant.clone_from(variant);
            if benchmark.pattern == Pattern::Copy && !settings.contains_key("memory") {
                let mut copies = vec![cases[0].clone(); Memory::COPIES.len()];
                (copies.iter_mut().zip(Memory::COPIES))
                    .for_each(|(it, way)| it.case.set_memory(way));
                cases = copies;
            }
            for key in CASE_KEYS {
                taken.extend(cases.iter().any(|it| (key.takes)(&it.case)).then_some(key.name));
                if let Some(node) = settings.get(key.name) {
                    cases = multiply(cases, key, node)?;
                }
            }
            for mut planned in cases {
                if planned.case.validate == Validate::All {
                    // Every checked operation has a buffer of its own.
                    planned.case.buffers = planned.case.buffers.map(|_| Buffers::Distinct);
                }
                planned.sizes = sizes
                    .clone()
                    .filter(|_| benchmark.has_sizes())
                    .unwrap_or_else(|| planned.case.default_sizes());
                self.points += planned.sizes.len();
                if self.points > MAX_POINTS {
                    return Err(too_many(origin));
                }
                self.add_new_points(planned);
            }
        }
        Ok(taken)
    }

    fn add_new_points(&mut self, mut planned: PlannedCase) {
        let known =
            self.planned.entry(format!("{:?}", (&planned.case, &planned.require))).or_default();
        planned.sizes.retain(|size| match known.entry(*size) {
            Entry::Vacant(entry) => {
                entry.insert(self.cases.len());
                true
            }
            Entry::Occupied(entry) => {
                if let Some(earlier) = self.cases.get_mut(*entry.get()) {
                    earlier.optional &= planned.optional;
                }
                false
            }
        });
        self.cases.extend(Some(planned).filter(|planned| !planned.sizes.is_empty()));
    }
}

fn multiply(cases: Vec<PlannedCase>, key: &CaseKey, node: &Node) -> Result<Vec<PlannedCase>> {
    let values = node.items()?;
    let mut product = Vec::new();
    for planned in cases {
        if !(key.takes)(&planned.case) {
            product.push(planned);
            continue;
        }
        for value in &values {
            product.extend(with_value(&planned, key, value)?);
        }
        if product.len() > MAX_POINTS {
            return Err(too_many(&node.origin));
        }
    }
    Ok(product)
}

/// The case with the key set to the value: several, if the value is `all`.
fn with_value(planned: &PlannedCase, key: &CaseKey, value: &Node) -> Result<Vec<PlannedCase>> {
    value.read(|typed| {
        let set = |typed: &String| {
            let mut planned = planned.clone();
            (key.set)(&mut planned, typed).map(|()| planned)
        };
        key.all(typed, &planned.case)
            .unwrap_or_else(|| vec![typed.into()])
            .iter()
            .map(set)
            .collect()
    })
}

impl Plan {
    /// Keeps the cases that any selector names: a number from 1, or `benchmark/backend/provider`.
    /// Gives the numbers of those kept.
    pub fn select(&mut self, selectors: &[String]) -> Result<Vec<usize>> {
        let path =
            |planned: &PlannedCase| format!("{}/{}", planned.case.benchmark, planned.case.path());
        let mut kept = BTreeSet::new();
        for selector in selectors {
            let wanted = fold(selector) + "/";
            let mut matches = (self.cases.iter().enumerate())
                .filter(|(index, planned)| {
                    selector.trim().parse() == Ok(index + 1)
                        || (fold(&path(planned)) + "/").starts_with(&wanted)
                })
                .peekable();
            if matches.peek().is_none() {
                let known = self.cases.iter().map(path).unique().take(20).join(", ");
                bail!(
                    "--case {selector}: no such case. The plan has {}: {known}",
                    self.cases.len()
                );
            }
            kept.extend(matches.map(|(index, _)| index));
        }
        if selectors.is_empty() {
            return Ok((1..=self.cases.len()).collect());
        }
        self.cases = kept.iter().map(|index| self.cases[*index].clone()).collect();
        Ok(kept.into_iter().map(|index| index + 1).collect())
    }

    pub fn points(&self) -> Vec<Point> {
        let cases = self.cases.iter().enumerate();
        let points = cases.flat_map(|(index, planned)| {
            planned.sizes.iter().map(move |size| Point::planned(planned.case.clone(), index, *size))
        });
        points.collect()
    }

    pub fn settings(&self, key: &LaunchKey) -> &LaunchSettings {
        let variant =
            self.variants.iter().find(|variant| Some(&variant.name) == key.variant.as_ref());
        variant.map_or(&self.launch, |variant| &variant.launch)
    }

    /// How often this launch is made.
    pub fn repeats(&self, key: &LaunchKey) -> u32 {
        let for_a_verdict = if self.variants.len() > 1 { MIN_BATCHES as u32 } else { 1 };
        self.settings(key).launches.unwrap_or(for_a_verdict)
    }

    /// The launches of one pass in order, each with the places of its cases.
    pub fn launches(&self) -> Vec<(LaunchKey, Vec<usize>)> {
        let keys = self.cases.iter().map(PlannedCase::launch_key);
        let groups = keys.zip(0..).into_group_map();
        groups.into_iter().sorted_by_key(|(_, cases)| cases[0]).collect()
    }

    /// A profile that gives this plan again, with nothing left to defaults or flags.
    pub fn resolved(&self) -> serde_json::Value {
        let case = |planned: &PlannedCase| {
            let sizes = json!(sizes_text(&planned.sizes).split(',').collect::<Vec<_>>());
            let keys = planned.keys().map(|(name, value)| (name, json!(value)));
            let variant = planned.case.variant.as_ref().map(|name| ("variant", json!(name)));
            keys.chain(variant).chain([("sizes", sizes)]).collect::<serde_json::Value>()
        };
        let cases: Vec<_> = self.cases.iter().map(case).collect();
        let mut profile = json!({ "launch": self.launch.changed(), "case": cases });
        if !self.variants.is_empty() {
            let variant = |Variant { name, launch }: &Variant| {
                let keys = launch.changed_from(&self.launch).into_iter();
                [("name".into(), json!(name))]
                    .into_iter()
                    .chain(keys)
                    .collect::<serde_json::Value>()
            };
            profile["variant"] = self.variants.iter().map(variant).collect();
        }
        if let Some(description) = &self.description {
            profile["description"] = json!(description);
        }
        profile
    }

    /// The arguments of `fabscope` that run one case at these sizes, with no need of the profile.
    pub fn arguments_for(&self, case: usize, sizes: &[u64]) -> Vec<String> {
        let PlannedCase { case, require, .. } = &self.cases[case];
        let planned = PlannedCase {
            case: case.clone(),
            sizes: Vec::new(),
            optional: false,
            require: require.clone(),
        };
        let mut usual = PlannedCase::new(planned.case.benchmark, planned.case.backend);
        let launch =
            LaunchSettings { launches: None, ..self.settings(&planned.launch_key()).clone() };
        usual.case.ranks = launch.ranks_for_hosts().map_or(usual.case.ranks, |ranks| ranks as u32);
        // Other defaults follow from the memory, which is itself always named.
        usual.case.set_memory(planned.case.memory);
        usual.case.memory = Memory::HOST;
        let usual: Vec<_> = usual.keys().skip(2).collect();
        let mut words = vec!["run".to_string()];
        for (name, value) in planned.keys().filter(|key| !usual.contains(key)) {
            words.extend(match name {
                "benchmark" | "backend" | "provider" | "window" | "memory" | "validate"
                | "ranks" => [format!("--{name}"), value],
                _ => ["--set".into(), format!("{name}={value}")],
            });
        }
        words.extend(["--sizes".into(), sizes_text(sizes)]);
        for (name, value) in launch.changed() {
            let toml =
                || toml::Value::try_from(&value).expect("text, lists and tables").to_string();
            let value = value.as_str().map_or_else(toml, String::from);
            words.extend(["--set".into(), format!("launch.{name}={value}")]);
        }
        words
    }
}
