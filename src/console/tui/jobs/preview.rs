//! What the picker shows of a profile before it runs.
//!
//! Selecting a profile must not run what it names, since it may be a stranger's file. So probes
//! get none of its programs and none of its `env`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use itertools::Itertools;

use super::{Tried, in_words};
use crate::console::launch;
use crate::console::profile::launch_keys::{LaunchSettings, Launcher};
use crate::console::profile::plan::{LaunchKey, Plan, PlannedCase};
use crate::console::profile::{Profile, library};
use crate::console::report::dry_run;
use crate::console::request::Request;
use crate::console::tui::form::{FIELDS, Form};
use crate::model::case::Backend;
use crate::model::units::sizes_text;

/// A line of the picker's list.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// What `fabscope run` takes for it. `None` is a run from flags alone.
    pub profile: Option<String>,
    pub place: &'static str,
    pub is_broken: bool,
}

pub const NO_PROFILE: Entry = Entry { profile: None, place: "flags alone", is_broken: false };

pub fn entry(profile: &str, place: &'static str) -> Entry {
    Entry { profile: Some(profile.into()), place, is_broken: false }
}

pub fn entries() -> Vec<Entry> {
    let places = [("yours", library::of_user()), ("this folder", library::in_current_folder())];
    let listed = places.into_iter().flat_map(|(place, names)| {
        names.into_iter().map(move |name| {
            let plan = Profile::load(&name).and_then(|profile| profile.plan(&|_| Backend::Tcp));
            Entry { is_broken: plan.is_err(), ..entry(&name, place) }
        })
    });
    listed.collect()
}

pub struct Preview {
    pub description: Option<String>,
    /// Launch settings, variants and warnings.
    pub remarks: Vec<String>,
    pub rows: Vec<Row>,
    pub questions: Vec<Question>,
    pub points: usize,
    pub time: Duration,
    /// What the plan has for each field.
    pub values: [String; FIELDS.len()],
}

pub struct Row {
    pub number: usize,
    pub name: String,
    pub sizes: String,
    pub points: usize,
    pub optional: bool,
    /// Why some of its points cannot run anywhere.
    pub refusal: Option<String>,
    /// Its place in `questions`, unless its launch cannot be probed.
    pub question: Option<usize>,
}

/// Whether a launch can run here. Equal questions have equal names.
#[derive(Clone)]
pub struct Question {
    pub name: String,
    settings: LaunchSettings,
    key: LaunchKey,
    had_env: bool,
}

impl Question {
    fn of(plan: &Plan, key: LaunchKey) -> Option<Question> {
        let given = plan.settings(&key);
        let (had_env, settings) =
            (!given.env.is_empty(), LaunchSettings { env: BTreeMap::new(), ..given.clone() });
        let name = format!(
            "{:?}",
            (&settings, key.backend, &key.provider, key.ranks, key.gpu.is_some(), had_env)
        );
        let is_harmless = given.program.is_none() && given.mpi_worker.is_none();
        is_harmless.then_some(Question { name, settings, key, had_env })
    }

    pub fn obstacle(&self) -> Option<String> {
        let caveat = if self.had_env { " (tried without the profile's env)" } else { "" };
        self.check().err().map(|error| in_words(error) + caveat)
    }

    fn check(&self) -> anyhow::Result<()> {
        // A login node need not have the GPUs of its hosts.
        if launch::check(&self.settings, &self.key)?.stays_here && self.key.gpu.is_some() {
            launch::probe::answer_to(&launch::own_program()?, &["probe-gpus"], &self.settings)?;
        }
        Ok(())
    }
}

static DEFAULT_BACKENDS: Mutex<BTreeMap<Launcher, Backend>> = Mutex::new(BTreeMap::new());

pub fn forget_default_backends() {
    DEFAULT_BACKENDS.lock().expect("never held across a panic").clear();
}

/// The backend that a run would take, from probes that are made once.
pub fn default_backend(settings: &LaunchSettings) -> Backend {
    if launch::names_an_mpi(settings) {
        return Backend::Mpi;
    }
    let has_no_mpi = settings.connect.is_some() || settings.launcher == Launcher::Local;
    let launcher = if has_no_mpi { Launcher::Local } else { Launcher::Auto };
    let probe = || launch::first_usable(&LaunchSettings { launcher, ..Default::default() });
    *DEFAULT_BACKENDS
        .lock()
        .expect("never held across a panic")
        .entry(launcher)
        .or_insert_with(probe)
}

impl Preview {
    pub fn of(form: &Form) -> Tried<Preview> {
        let (profile, flags) = form.parse()?;
        let request = Request::new(profile.as_deref(), &flags, &default_backend);
        Ok(Preview::of_request(&request.map_err(in_words)?))
    }

    pub fn of_request(Request { plan, options, case_numbers }: &Request) -> Preview {
        let (mut questions, mut asked) = (Vec::<Question>::new(), HashMap::new());
        for (key, cases) in plan.launches() {
            let Some(question) = Question::of(plan, key) else { continue };
            let known = questions.iter().position(|known| known.name == question.name);
            asked.extend(cases.into_iter().map(|case| (case, known.unwrap_or(questions.len()))));
            questions.extend(known.is_none().then_some(question));
        }
        let rows = plan.cases.iter().enumerate().map(|(index, planned)| Row {
            number: case_numbers[index],
            name: planned.case.to_string(),
            sizes: sizes_text(&planned.sizes),
            points: planned.sizes.len(),
            optional: planned.optional,
            refusal: dry_run::refusal(planned),
            question: asked.get(&index).copied(),
        });
        Preview {
            description: plan.description.clone(),
            remarks: remarks(plan),
            rows: rows.collect(),
            questions,
            points: plan.cases.iter().map(|planned| planned.sizes.len()).sum(),
            time: dry_run::expected_time(plan, options.soak),
            values: FIELDS.map(|field| values(plan, field)),
        }
    }
}

fn remarks(plan: &Plan) -> Vec<String> {
    let own = [("launch".to_string(), plan.launch.changed())];
    let variants = plan.variants.iter().map(|variant| {
        let mut keys = variant.launch.changed_from(&plan.launch);
        // A sweep's name says it all.
        keys.retain(|key, _| key != "env" || !variant.name.contains('='));
        (format!("variant {}", variant.name), keys)
    });
    let settings = own.into_iter().chain(variants).filter(|(_, keys)| !keys.is_empty());
    let settings = settings.map(|(name, keys)| {
        format!("{name}: {}", keys.iter().map(|(key, value)| format!("{key}={value}")).join(" "))
    });
    settings.chain(plan.warnings.iter().map(|warning| format!("! {warning}"))).collect()
}

fn values(plan: &Plan, field: &str) -> String {
    let value = |planned: &PlannedCase| {
        let case = &planned.case;
        match field {
            "benchmark" => Some(case.benchmark.to_string()),
            "backend" => Some(case.backend.to_string()),
            "provider" => case.provider.clone(),
            "sizes" => case.benchmark.has_sizes().then(|| sizes_text(&planned.sizes)),
            "window" => case.window.map(|window| window.to_string()),
            "memory" => Some(case.memory.to_string()),
            "ranks" => Some(case.ranks.to_string()),
            "validate" => Some(case.validate.to_string()),
            "launches" => Some(plan.repeats(&planned.launch_key()).to_string()),
            _ => None,
        }
    };
    match field {
        "hosts" => plan.launch.hosts.iter().take(8).join(","),
        _ => plan.cases.iter().filter_map(value).unique().take(8).join(","),
    }
}
