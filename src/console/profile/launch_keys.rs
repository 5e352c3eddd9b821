//! The `[launch]` table: how the ranks are started.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::case_keys::MAX_RANKS;
use super::document::{Entry, Node, Value, boolean, count};
use super::hostlist;
use super::hostlist::MAX_ENTRIES;
use super::slurm_keys::SlurmSettings;
use crate::console::serve::host_and_port;
use crate::model::names::named_enum;
use crate::model::protocol::ThreadLevel;
use crate::model::setup::is_secret;
use crate::model::units::parse_duration;

const MAX_LAUNCHES: u64 = 400;
const SHORTEST_STALL: Duration = Duration::from_millis(500);

named_enum! {
    pub enum Launcher: "launcher" { Auto, Local, Mpirun, Srun, Ssh }
}

named_enum! {
    pub enum Bind: "binding" { Core, None }
}

pub const LAUNCH_KEYS: &[(&str, &str)] = &[
    ("launcher", "auto (default), local, mpirun, srun or ssh"),
    ("program", "the launcher's program, if not the usual one"),
    ("args", "a list of arguments for it"),
    ("mpi_worker", "the fabscope-mpi to run; default: beside fabscope, then on PATH"),
    ("bind", "core (default) or none"),
    ("ranks", "the default for the case key of that name; with hosts, as many as they hold"),
    ("hosts", "\"cn[01-16]\", a list, or the path of a host file"),
    ("ranks_per_host", "default: the ranks spread evenly over the hosts"),
    ("cpus", "a CPU for each rank of a host, in order: [2, 6]"),
    ("nics", "an interface or RDMA device for each rank of a host, in turn"),
    ("gpus", "a CUDA device for each rank of a host, in turn; default: all that are visible"),
    ("assume_cuda_aware", "true hands MPI GPU memory, whatever it says of itself"),
    ("slurm", "what to allocate: { partition = \"debug\", time = \"10m\" }"),
    ("connect", "HOST[:PORT] of a `fabscope serve`, in place of a launcher"),
    ("thread_level", "MPI's: single (default), funneled, serialized or multiple"),
    ("launches", "how often to start the ranks and measure; default 1, with variants 6"),
    ("stall_timeout", "give up after this long without progress; default \"30s\""),
    ("env", "a table of variables, set in the ranks only"),
];

/// The launch key that `entry` names.
pub fn key_of(entry: &Entry) -> Result<&'static str> {
    entry.name_among("launch key", &LAUNCH_KEYS.iter().map(|(name, _)| *name).collect_vec())
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LaunchSettings {
    pub launcher: Launcher,
    pub program: Option<String>,
    pub args: Vec<String>,
    pub mpi_worker: Option<String>,
    pub bind: Bind,
    pub hosts: Vec<String>,
    pub ranks_per_host: Option<u32>,
    pub cpus: Vec<usize>,
    pub nics: Vec<String>,
    pub gpus: Vec<u16>,
    pub assume_cuda_aware: bool,
    pub slurm: Option<SlurmSettings>,
    pub connect: Option<String>,
    pub thread_level: ThreadLevel,
    pub launches: Option<u32>,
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
            hosts: Vec::new(),
            ranks_per_host: None,
            cpus: Vec::new(),
            nics: Vec::new(),
            gpus: Vec::new(),
            assume_cuda_aware: false,
            slurm: None,
            connect: None,
            thread_level: ThreadLevel::Single,
            launches: None,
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
            "hosts" => self.hosts = hosts(node)?,
            "ranks_per_host" => {
                self.ranks_per_host = Some(node.read(|typed| count(typed, 1..=MAX_RANKS))? as u32);
            }
            "cpus" => self.cpus = list(node, cpus)?,
            "nics" => self.nics = list(node, nics)?,
            "gpus" => self.gpus = list(node, gpus)?,
            "assume_cuda_aware" => self.assume_cuda_aware = node.read(boolean)?,
            "slurm" => {
                let slurm = self.slurm.get_or_insert_default();
                node.entries()?.iter().try_for_each(|entry| slurm.set(entry))?;
            }
            "connect" => {
                self.connect = Some(
                    node.read(|typed| host_and_port(typed.trim()).map(|_| typed.trim().into()))?,
                );
            }
            "thread_level" => self.thread_level = node.read(str::parse)?,
            "launches" => {
                self.launches = Some(node.read(|typed| count(typed, 1..=MAX_LAUNCHES))? as u32);
            }
            "stall_timeout" => self.stall_timeout = node.read(stall_timeout)?,
            "env" => node.entries()?.iter().try_for_each(|entry| self.set_variable(entry))?,
            _ => unreachable!("`{key}` is not a launch key"),
        }
        Ok(())
    }

    pub fn names_srun(&self) -> bool {
        self.program.as_ref().is_some_and(|program| program.rsplit('/').next() == Some("srun"))
    }

    /// Whether the user has said that the run may make an allocation.
    pub fn asks_for_slurm(&self) -> bool {
        self.slurm.is_some() || self.launcher == Launcher::Srun || self.names_srun()
    }

    /// As many ranks as the hosts that were asked for hold.
    pub fn ranks_for_hosts(&self) -> Option<u64> {
        let named = Some(self.hosts.len() as u32).filter(|count| *count > 0);
        let hosts = named.or(self.slurm.as_ref().and_then(SlurmSettings::nodes))?;
        Some((u64::from(hosts) * u64::from(self.ranks_per_host.unwrap_or(1))).max(2))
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
        self.changed_from(&LaunchSettings::default())
    }

    pub fn changed_from(
        &self,
        usual: &LaunchSettings,
    ) -> serde_json::Map<String, serde_json::Value> {
        let as_json = |settings| serde_json::to_value(settings).expect("plain data");
        let (defaults, mine) = (as_json(usual), as_json(self));
        let keys = mine.as_object().into_iter().flatten();
        keys.filter(|(key, value)| defaults[key] != **value)
            .map(|(k, v)| (k.clone(), v.clone()))
            .collect()
    }
}

fn list<T>(node: &Node, read: fn(&str) -> Result<Vec<T>, String>) -> Result<Vec<T>> {
    let items = node.items()?;
    let all = items.iter().map(|item| item.read(read)).flatten_ok();
    let all: Vec<T> = all.take(MAX_ENTRIES + 1).try_collect()?;
    match all.len() <= MAX_ENTRIES {
        true => Ok(all),
        false => {
            Err(node.origin.error(format!("the list is over the limit of {MAX_ENTRIES} items")))
        }
    }
}

fn hosts(node: &Node) -> Result<Vec<String>> {
    match node.value {
        Value::List(_) => hostlist::distinct(list(node, hostlist::expand)?)
            .map_err(|error| node.origin.error(error)),
        _ => node.read(hostlist::read),
    }
}

fn cpus(typed: &str) -> Result<Vec<usize>, String> {
    Ok(hostlist::numbers(typed)?.iter().filter_map(|number| number.parse().ok()).collect())
}

fn gpus(typed: &str) -> Result<Vec<u16>, String> {
    let number = |text: &String| text.parse().map_err(|_| format!("`{text}` is no GPU's number"));
    hostlist::numbers(typed)?.iter().map(number).collect()
}

fn nics(typed: &str) -> Result<Vec<String>, String> {
    let is_name = |name: &str| {
        name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    };
    let name = |name: &str| match is_name(name) {
        true => Ok(name.into()),
        false => Err(format!("`{name}` is not the name of a NIC, like ib0 or mlx5_0")),
    };
    typed.split(',').map(str::trim).map(name).collect()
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
