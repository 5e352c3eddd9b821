//! The saved results. Listing them opens none, so that thousands stay quick.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;

use super::{Tried, in_words};
use crate::console::tui::run::{Tally, standing};
use crate::console::{report, store};
use crate::model::result::RunResult;

const DETAILS_SHOWN: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ResultFile {
    pub path: PathBuf,
    pub modified: SystemTime,
}

pub struct Summary {
    pub started: String,
    pub name: String,
    pub standing: (&'static str, ratatui::style::Style),
    pub points: u64,
    pub libraries: String,
    pub details: Vec<String>,
}

/// Those in fabscope's own folder and in the current one, newest first.
pub fn list() -> Vec<ResultFile> {
    let own = store::folder().ok();
    let is_elsewhere =
        own.as_ref().and_then(|own| own.canonicalize().ok()) != std::env::current_dir().ok();
    let here =
        json_files(Path::new(".")).filter(|file| is_elsewhere && starts_as_a_result(&file.path));
    let mut all = own.iter().flat_map(|own| json_files(own)).chain(here).collect_vec();
    all.sort_by(|a, b| (b.modified, &b.path).cmp(&(a.modified, &a.path)));
    all
}

fn json_files(folder: &Path) -> impl Iterator<Item = ResultFile> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|end| end == "json")).filter_map(|path| {
        let modified = path.metadata().ok().filter(fs::Metadata::is_file)?.modified().ok()?;
        Some(ResultFile { path, modified })
    })
}

fn starts_as_a_result(path: &Path) -> bool {
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(256).read_to_end(&mut head));
    let head = String::from_utf8_lossy(&head);
    read.is_ok() && head.contains("\"format\"") && head.contains("\"started\"")
}

impl ResultFile {
    pub fn summary(&self) -> Tried<Summary> {
        Ok(Summary::of(&store::open(&self.path).map_err(in_words)?))
    }
}

impl Summary {
    pub fn of(result: &RunResult) -> Summary {
        let launches = || result.launches.iter();
        let setups = launches().map(|launch| {
            let fabric = &launch.fabric;
            format!("{} · {} · {}", fabric.library, fabric.transport, launch.placement())
        });
        let failures = result.failures.iter().map(|failure| failure.title.clone());
        let details =
            [report::summary(result)].into_iter().chain(failures.take(2)).chain(setups.unique());
        Summary {
            started: result.started.replace('T', " ").chars().take(19).collect(),
            name: result.name.clone(),
            standing: standing(result),
            points: Tally::of(&result.points).total(),
            libraries: launches().map(|launch| &launch.fabric.library).unique().join(", "),
            details: details.take(DETAILS_SHOWN).collect(),
        }
    }
}
