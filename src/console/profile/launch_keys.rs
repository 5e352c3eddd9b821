//! The `[launch]` table: how the ranks are started.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::document::{Entry, Node, Value};
use crate::model::names::named_enum;
use crate::model::protocol::ThreadLevel;
use crate::model::setup::is_secret;
use crate::model::units::parse_duration;

const SHORTEST_STALL: Duration = Duration::from_millis(500);

named_enum! {
    pub enum Launcher: "launcher" { Auto, Local, Mpirun }
}

named_enum! {
    pub enum Bind: "binding" { Core, None }
}

pub const LAUNCH_KEYS: [(&str, &str); 9] = [
    ("launcher", "auto (default), local or mpirun"),
    ("program", "the launcher's program, if not the usual one"),
    ("args", "a list of arguments for it"),
    ("mpi_worker", "the fabscope-mpi to run; default: beside fabscope, then on PATH"),
    ("bind", "core (default) or none"),
    ("ranks", "the default for the case key of that name"),
    ("thread_level", "MPI's: single (default), funneled, serialized or multiple"),
    ("stall_timeout", "give up after this long without progress; default \"30s\""),
    ("env", "a table of variables, set in the ranks only"),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LaunchSettings {
    pub launcher: Launcher,
    pub program: Option<String>,
    pub args: Vec<String>,
    pub mpi_worker: Option<String>,
    pub bind: Bind,
    pub thread_level: ThreadLevel,
    #[serde(serialize_with = "as_typed")]
    pub stall_timeout: Duration,
    #[serde(serialize_with = "without_secrets")]
    pub env: BTreeMap<String, String>,
}

impl Default for LaunchSettings {
    fn default() -> Self {
        LaunchSettings {
            launcher: Launcher::Auto,
            program: None,
            args: Vec::new(),
            mpi_worker: None,
            bind: Bind::Core,
            thread_level: ThreadLevel::Single,
            stall_timeout: Duration::from_secs(30),
            env: BTreeMap::new(),
        }
    }
}

impl LaunchSettings {
    /// `key` is one of [`LAUNCH_KEYS`], but not `ranks`, which the cases read.
    pub fn set(&mut self, key: &str, node: &Node) -> Result<()> {
        match key {
            "launcher" => self.launcher = node.read(str::parse)?,
            "program" => self.program = Some(node.text()?.into()),
            "args" => self.args = arguments(node)?,
            "mpi_worker" => self.mpi_worker = Some(node.text()?.into()),
            "bind" => self.bind = node.read(str::parse)?,
            "thread_level" => self.thread_level = node.read(str::parse)?,
            "stall_timeout" => self.stall_timeout = node.read(stall_timeout)?,
            "env" => node.entries()?.iter().try_for_each(|entry| self.set_variable(entry))?,
            _ => unreachable!("`{key}` is not a launch key"),
        }
        Ok(())
    }

    fn set_variable(&mut self, Entry { name, name_origin, node }: &Entry) -> Result<()> {
        if name.is_empty() || name.contains(['=', '\0']) || node.text()?.contains('\0') {
            return Err(name_origin.error(format!("`{name}` cannot be set in an environment")));
        }
        self.env.insert(name.clone(), node.text()?.into());
        Ok(())
    }

    /// The keys that differ from their defaults, as a profile would hold them. No secrets.
    pub fn changed(&self) -> serde_json::Map<String, serde_json::Value> {
        let as_json = |settings| serde_json::to_value(settings).expect("plain data");
        let (defaults, mine) = (as_json(&LaunchSettings::default()), as_json(self));
        let keys = mine.as_object().into_iter().flatten();
        keys.filter(|(key, value)| defaults[key] != **value)
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    }
}

fn arguments(node: &Node) -> Result<Vec<String>> {
    match &node.value {
        Value::List(items) => items.iter().map(|item| Ok(item.text()?.into())).collect(),
        _ => node.read(|line| shell_words::split(line).map_err(|error| error.to_string())),
    }
}

fn stall_timeout(typed: &str) -> Result<Duration, String> {
    Some(parse_duration(typed)?)
        .filter(|time| *time >= SHORTEST_STALL)
        .ok_or_else(|| format!("`{typed}` is under the least stall timeout, {SHORTEST_STALL:?}"))
}

fn as_typed<S: serde::Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*time))
}

fn without_secrets<S: serde::Serializer>(
    env: &BTreeMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(env.iter().filter(|(name, _)| !is_secret(name)))
}
