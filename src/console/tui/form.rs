//! A profile with overrides. A run is started from its command line, so the two cannot differ.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{CommandFactory, Parser};
use itertools::Itertools;

use crate::console::cli::{Cli, Command, RunFlags};
use crate::console::launch::command_line;
use crate::model::result::RunResult;

/// Each but the last is the flag of that name.
pub const FIELDS: [&str; 14] = [
    "benchmark",
    "backend",
    "provider",
    "sizes",
    "window",
    "memory",
    "ranks",
    "hosts",
    "validate",
    "launches",
    "duration",
    "sweep",
    "case",
    "more",
];
/// Any other flags, as on a command line.
pub const MORE: usize = FIELDS.len() - 1;
/// These concern one run of the program, and not the runs that follow in its console.
const NOT_CARRIED: [&str; 3] = ["output", "force", "ascii"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form {
    pub profile: Option<String>,
    pub values: [String; FIELDS.len()],
}

fn field(name: &str) -> Option<usize> {
    FIELDS[..MORE].iter().position(|field| *field == name)
}

fn flag(name: &str, value: &str) -> Vec<String> {
    match value.starts_with('-') {
        true => vec![format!("--{name}={value}")],
        false => vec![format!("--{name}"), value.into()],
    }
}

/// What `--help` says of a field.
pub fn help(field: usize) -> String {
    let command = Cli::command();
    let argument = command.get_arguments().find(|it| it.get_long() == Some(FIELDS[field]));
    let Some(argument) = argument else {
        return "Other flags: --set time=1s --set launch.env.NAME=VALUE --baseline old.json".into();
    };
    let shape = argument.get_value_names().into_iter().flatten().join(" ");
    format!("--{} {shape}: {}", FIELDS[field], argument.get_help().cloned().unwrap_or_default())
}

impl Form {
    /// From the words of a `fabscope run` command.
    pub fn of(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> Option<Form> {
        let command = Cli::command();
        let matches = command.clone().try_get_matches_from(arguments).ok()?;
        let (run, matches) = (command.find_subcommand("run")?, matches.subcommand_matches("run")?);
        let (mut form, mut more) = (Form::default(), Vec::new());
        for argument in run.get_arguments() {
            let id = argument.get_id().as_str();
            if matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let mut values = matches.get_raw(id)?.map(|value| value.to_string_lossy());
            match argument.get_long() {
                None => form.profile = values.next().map(String::from),
                Some(name) if NOT_CARRIED.contains(&name) => {}
                Some(name) if !argument.get_action().takes_values() => {
                    more.push(format!("--{name}"))
                }
                // Commas join the values of any flag but this one.
                Some(name) => match field(name).filter(|_| name != "sweep" || values.len() == 1) {
                    Some(field) => form.values[field] = values.join(","),
                    None => more.extend(values.flat_map(|value| flag(name, &value))),
                },
            }
        }
        form.values[MORE] = command_line(&more);
        if form.parse().is_err() {
            form.profile.get_or_insert("quick".into());
        }
        Some(form)
    }

    /// From `run` and its arguments, with those flags of the result's run that no profile holds.
    pub fn repeating(mut words: Vec<String>, result: &RunResult) -> Option<Form> {
        let soak = result.duration_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let soak = soak.map(|soak| humantime::format_duration(soak).to_string().replace(' ', ""));
        words.extend(flag("seed", &result.seed.to_string()));
        words.extend(result.inject.iter().flat_map(|typed| flag("inject", typed)));
        words.extend(soak.iter().flat_map(|soak| flag("duration", soak)));
        Form::of(["fabscope".into()].into_iter().chain(words))
    }

    /// The same experiment once more: with the seed that it had, and a result file of its own.
    pub fn again(&self, seed: u64) -> Option<Form> {
        let mut words = self.words().ok()?;
        if self.parse().ok()?.1.seed.is_none() {
            words.splice(2..2, flag("seed", &seed.to_string()));
        }
        Form::of(words)
    }

    /// The results that it reads: its baseline, and one that stands for its profile.
    pub fn results(&self) -> Vec<PathBuf> {
        let Ok((profile, flags)) = self.parse() else { return Vec::new() };
        let profile = profile.filter(|name| name.ends_with(".json")).map(PathBuf::from);
        profile.into_iter().chain(flags.baseline).collect()
    }

    pub fn with(mut self, name: &str, value: String) -> Form {
        self.values[field(name).expect("a field's name")] = value;
        self
    }

    /// Without the gate, which would count the points that are left out as missing.
    pub fn without_baseline(mut self) -> Form {
        let mut words = shell_words::split(&self.values[MORE]).unwrap_or_default().into_iter();
        let mut kept = Vec::new();
        while let Some(word) = words.next() {
            match word.split_once('=').map_or((word.as_str(), false), |(name, _)| (name, true)) {
                ("--baseline" | "--margin", true) => {}
                ("--baseline" | "--margin", false) => drop(words.next()),
                _ => kept.push(word),
            }
        }
        self.values[MORE] = command_line(&kept);
        self
    }

    fn words(&self) -> Result<Vec<String>, String> {
        let given = FIELDS[..MORE].iter().zip(&self.values).filter(|(_, v)| !v.trim().is_empty());
        let flags = given.flat_map(|(name, value)| flag(name, value.trim()));
        let more =
            shell_words::split(&self.values[MORE]).map_err(|error| format!("more: {error}"))?;
        let start = ["fabscope", "run"].map(String::from).into_iter().chain(self.profile.clone());
        Ok(start.chain(flags).chain(more).collect())
    }

    pub fn command_line(&self) -> Option<String> {
        Some(command_line(&self.words().ok()?))
    }

    pub fn parse(&self) -> Result<(Option<String>, RunFlags), String> {
        let parsed = Cli::try_parse_from(self.words()?).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\nUsage").next().unwrap_or_default().split("\n\nFor more");
            cause.take(1).join("").trim_start_matches("error: ").to_string()
        })?;
        let Some(Command::Run { profile, flags }) = parsed.command else {
            unreachable!("the second word is `run`")
        };
        let overrides = flags.overrides.list();
        if flags.headless || flags.json || flags.dry_run {
            Err("--headless, --json and --dry-run are for the shell".into())
        } else if profile.is_none()
            && !overrides.iter().any(|it| it.assignment.starts_with("benchmark="))
        {
            Err("Without a profile, name a benchmark: press e, and type one such as pingpong"
                .into())
        } else {
            Ok((profile, *flags))
        }
    }
}
