//! Reads a saved result or another tool's output, or says why the file is none.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use crate::console::import::{self, Hints, Untold};
use crate::model::VERSION;
use crate::model::links::MAX_HOSTS;
use crate::model::result::{FORMAT, RunResult};
use crate::model::units::{GIB, size_text};

const MAX_FILE_BYTES: u64 = GIB;

/// For commands that take no hints: on `run`, those flags change what is measured.
pub fn open(path: &Path) -> Result<RunResult> {
    open_with(path, &Hints::default()).map_err(|error| match error.is::<Untold>() {
        true => {
            anyhow!("{error:#}\n  Run `fabscope import` with that flag first, and use its result")
        }
        false => error,
    })
}

/// `hints` are for another tool's output.
pub fn open_with(path: &Path, hints: &Hints) -> Result<RunResult> {
    let opened = read(path).and_then(|text| from_text(&path.display().to_string(), &text, hints));
    opened.with_context(|| format!("cannot open {}", path.display()))
}

pub fn from_text(name: &str, text: &str, hints: &Hints) -> Result<RunResult> {
    match text.trim_start().starts_with('{') {
        true => parse(text),
        false => import::read(name, text, hints),
    }
}

pub fn open_both(base: &Path, new: &Path, hints: &Hints) -> Result<[RunResult; 2]> {
    std::thread::scope(|scope| {
        let (base, new) = (scope.spawn(|| open_with(base, hints)), open_with(new, hints));
        Ok([base.join().expect("opening does not panic")?, new?])
    })
}

fn read(path: &Path) -> Result<String> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let too_large = || format!("it is over the limit of {}", size_text(MAX_FILE_BYTES));
    ensure!(file.metadata()?.len() <= MAX_FILE_BYTES, too_large());
    // A pipe does not tell its length.
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, too_large());
    // A large file is plain UTF-8, and is not copied.
    let text = match String::from_utf8(bytes) {
        Ok(text) if !text.starts_with('\u{feff}') => text,
        other => {
            let bytes = other.map_or_else(|error| error.into_bytes(), String::into_bytes);
            encoding_rs::UTF_8.decode(&bytes).0.into_owned()
        }
    };
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text)
}

fn parse(text: &str) -> Result<RunResult> {
    match serde_json::from_str::<RunResult>(text) {
        Ok(result) if result.format == FORMAT => whole(result),
        outcome => Err(explain(text, outcome.err())),
    }
}

fn explain(text: &str, error: Option<serde_json::Error>) -> anyhow::Error {
    #[derive(Deserialize)]
    struct Header {
        format: Option<serde_json::Value>,
        version: Option<serde_json::Value>,
    }
    let header = match serde_json::from_str::<Header>(text) {
        Ok(header) => header,
        Err(error) if error.is_eof() => return anyhow!("it is cut off at line {}", error.line()),
        Err(error) => return anyhow!("it is not valid JSON: {error}"),
    };
    let version = header.version.as_ref().and_then(|version| version.as_str());
    match (header.format.and_then(|format| format.as_u64()), error) {
        (Some(format), _) if format > FORMAT.into() => anyhow!(
            "it has the newer format {format}, from fabscope {}. This is {VERSION}, which reads \
             format {FORMAT}: upgrade it",
            version.unwrap_or("of unknown version")
        ),
        (Some(format), Some(error)) if format == u64::from(FORMAT) => match version {
            Some(version) if version != VERSION => {
                anyhow!(
                    "it is damaged, or holds what fabscope {version} has and {VERSION} lacks: {error}"
                )
            }
            _ => anyhow!("it is damaged: {error}"),
        },
        _ => anyhow!("it is JSON, but not a fabscope result"),
    }
}

/// Checks what every reader relies on.
fn whole(result: RunResult) -> Result<RunResult> {
    for (index, point) in result.points.iter().enumerate() {
        let times = point.figures.time_ns.iter().map(|times| times.typical);
        let mut times = times.chain(point.by_launch.iter().map(|figure| figure.typical_ns));
        ensure!(times.all(|time| time >= 0.0), "it is damaged: point {index} has a negative time");
        ensure!(
            point.by_launch.iter().all(|figure| figure.launch < result.launches.len()),
            "it is damaged: point {index} names a launch that it does not have"
        );
        ensure!(point.case.threads != Some(0), "it is damaged: point {index} has no thread");
    }
    let missing = result.comparison.iter().flat_map(|it| &it.links).map(|change| change.missing);
    ensure!(
        missing.max() <= Some(MAX_HOSTS * MAX_HOSTS),
        "it is damaged: too many pairs are missing"
    );
    Ok(result)
}
