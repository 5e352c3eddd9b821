//! `fabscope list`: everything that a profile or a flag can name.

use super::aligned;
use crate::console::profile::case_keys::{CASE_KEYS, SHAPING_KEYS};
use crate::console::profile::launch_keys::LAUNCH_KEYS;
use crate::console::profile::{BUILT_IN, Profile, library};
use crate::model::catalogue::Benchmark;
use crate::model::names::printable;

pub fn text() -> String {
    let benchmarks = Benchmark::all()
        .into_iter()
        .map(|b| vec![b.name.clone(), b.peer.clone().unwrap_or("-".into()), b.summary.clone()]);
    let built_in = BUILT_IN.iter().map(|(name, _)| (name.to_string(), Profile::built_in(name)));
    let of_user = library::of_user().into_iter().map(|name| (name.clone(), Profile::load(&name)));
    let profiles = built_in.chain(of_user).map(|(name, profile)| {
        let about =
            profile.map_or_else(|error| Some(format!("broken: {error:#}")), |it| it.description);
        [name, about.unwrap_or_default()]
            .map(|text| printable(text.lines().next().unwrap_or_default()))
            .into()
    });
    let key = |(name, help): (&str, &str)| vec![name.to_string(), help.to_string()];
    let case_keys =
        SHAPING_KEYS.into_iter().chain(CASE_KEYS.iter().map(|key| (key.name, key.help)));
    [
        section("Benchmarks, with the peer's program that each stands for", benchmarks),
        section("Profiles", profiles),
        section("Case keys", case_keys.map(key)),
        section("Launch keys", LAUNCH_KEYS.iter().copied().map(key)),
    ]
    .join("\n")
}

fn section(title: &str, rows: impl Iterator<Item = Vec<String>>) -> String {
    let lines = aligned(&rows.collect::<Vec<_>>(), |_| false);
    lines.iter().fold(format!("{title}\n"), |text, line| format!("{text}  {line}\n"))
}
