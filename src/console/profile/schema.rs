//! A profile's JSON Schema, from the tables that its reader uses. It has each name in its usual
//! spelling, where the reader also takes other letter cases.

use itertools::Itertools;
use schemars::{Schema, json_schema};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::case_keys::{CASE_KEYS, SHAPING_KEYS};
use super::launch_keys::{Bind, LAUNCH_KEYS, Launcher};
use super::slurm_keys;
use crate::model::case::{Backend, Validate};
use crate::model::catalogue::Benchmark;
use crate::model::protocol::ThreadLevel;

pub fn schema() -> Schema {
    let mut variant = launch();
    variant["properties"]["name"] = json!({ "type": "string" });
    variant["required"] = json!(["name"]);
    let case = json!({ "$ref": "#/$defs/case" });
    json_schema!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "fabscope profile",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "description": { "type": "string" },
            "launch": launch(),
            "variant": one_or_list(variant),
            "defaults": case,
            "case": one_or_list(case.clone()),
        },
        "$defs": { "case": case_table() },
    })
}

fn table<'a>(keys: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> = keys.into_iter().map(|(name, key)| (name.into(), key)).collect();
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn names<T: ToString>(values: impl IntoIterator<Item = T>) -> Value {
    json!({ "enum": values.into_iter().map(|value| value.to_string()).collect_vec() })
}

fn one_or_list(item: Value) -> Value {
    json!({ "anyOf": [item, { "type": "array", "items": item, "minItems": 1 }] })
}

fn described(mut key: Value, help: &str) -> Value {
    key["description"] = help.into();
    key
}

fn launch() -> Value {
    let key = |name| match name {
        "launcher" => names(Launcher::VARIANTS),
        "bind" => names(Bind::VARIANTS),
        "thread_level" => names(ThreadLevel::VARIANTS),
        "env" => json!({ "type": "object", "additionalProperties": scalar() }),
        "slurm" => table(slurm_keys::KEYS.map(|name| (name, scalar()))),
        _ => json!({ "anyOf": [scalar(), { "type": "array", "items": scalar() }] }),
    };
    table(LAUNCH_KEYS.iter().map(|(name, help)| (*name, described(key(*name), help))))
}

fn case_table() -> Value {
    let all = SHAPING_KEYS.into_iter().chain(CASE_KEYS.iter().map(|key| (key.name, key.help)));
    let (gates, keys): (Vec<_>, Vec<_>) = all.partition(|(name, _)| name.starts_with("require."));
    let gates = gates
        .into_iter()
        .map(|(name, help)| (&name["require.".len()..], described(scalar(), help)));
    let value = |name| match name {
        "benchmark" => names(Benchmark::all()),
        "backend" => {
            names(Backend::VARIANTS.iter().filter(|it| Backend::runnable(&it.to_string()).is_ok()))
        }
        "validate" => names(Validate::VARIANTS),
        _ => scalar(),
    };
    let keys =
        keys.into_iter().map(|(name, help)| (name, described(one_or_list(value(name)), help)));
    table(keys.chain([("require", table(gates))]))
}
