//! The `slurm` table of `[launch]`: what to ask the scheduler for.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::document::{Entry, boolean, count};
use crate::model::units::parse_duration;

pub const KEYS: [&str; 15] = [
    "partition",
    "account",
    "time",
    "qos",
    "reservation",
    "constraint",
    "nodes",
    "exclude",
    "mem",
    "gres",
    "gpus_per_node",
    "job_name",
    "exclusive",
    "overcommit",
    "mpi",
];
const SWITCHES: [&str; 2] = ["exclusive", "overcommit"];

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SlurmSettings(BTreeMap<&'static str, String>);

impl SlurmSettings {
    pub fn set(&mut self, entry: &Entry) -> Result<()> {
        let key = entry.name_among("slurm key", &KEYS)?;
        let value = entry.node.read(|typed| match key {
            "time" => time_limit(typed),
            "nodes" => count(typed, 1..=65_536).map(|nodes| nodes.to_string()),
            _ if SWITCHES.contains(&key) => boolean(typed).map(|on| on.to_string()),
            _ if typed.trim().is_empty() => Err(format!("`{key}` is empty")),
            _ => Ok(typed.trim().into()),
        })?;
        self.0.insert(key, value);
        Ok(())
    }

    pub fn nodes(&self) -> Option<u32> {
        self.0.get("nodes")?.parse().ok()
    }

    pub fn overcommits(&self) -> bool {
        self.0.get("overcommit").is_some_and(|on| on == "true")
    }

    /// The plugin for `srun --mpi`.
    pub fn mpi(&self) -> Option<&str> {
        self.0.get("mpi").map(String::as_str)
    }

    /// All but the number of nodes, which follows from the whole plan.
    pub fn salloc_options(&self) -> impl Iterator<Item = String> {
        let options = self.0.iter().filter(|(key, _)| !["nodes", "mpi"].contains(key));
        options.filter_map(|(key, value)| match SWITCHES.contains(key) {
            true => (value == "true").then(|| format!("--{key}")),
            false => Some(format!("--{}={value}", key.replace('_', "-"))),
        })
    }
}

/// Slurm's own forms pass as they are. It counts in minutes.
fn time_limit(typed: &str) -> Result<String, String> {
    let typed = typed.trim();
    if typed.split([':', '-']).all(|part| part.parse::<u32>().is_ok()) {
        return Ok(typed.into());
    }
    Ok(parse_duration(typed)?.as_secs().div_ceil(60).max(1).to_string())
}
