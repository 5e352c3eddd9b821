//! The saved result. The file is whole at every moment, and at most a second or so behind.

mod open;

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcetera::BaseStrategy;

pub use self::open::{from_text, open, open_both, open_with};
use crate::model::event::Event;
use crate::model::result::{RunResult, RunStatus};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause grows with the time that a save takes, so saving stays a fixed share of the run.
const PAUSE_PER_SAVE: u32 = 200;

pub struct Store {
    path: PathBuf,
    /// The file is this run's own, or the user allowed replacing it.
    may_replace: bool,
    /// Why the first save failed, if the run goes ahead all the same.
    pub warning: Option<String>,
}

impl Store {
    fn new(output: Option<&Path>, force: bool, result: &RunResult) -> Result<Store> {
        let path = match output {
            Some(path) => checked(path, force, "use --json")?,
            None => default_path(result)?,
        };
        Ok(Store { path, may_replace: force && output.is_some(), warning: None })
    }

    /// Saves a result that is whole already, and gives its path.
    pub fn keep(output: Option<&Path>, force: bool, result: &RunResult) -> Result<PathBuf> {
        let mut store = Store::new(output, force, result)?;
        store.save(result).map_err(|error| store.explain(error))?;
        Ok(store.path)
    }

    /// Saves the plan at once. A path that the user got wrong is an error here, before any launch.
    /// A full disk is not: the figures are still worth having, and the last save reports it.
    pub fn create(output: Option<&Path>, force: bool, planned: &RunResult) -> Result<Store> {
        let mut store = Store::new(output, force, planned)?;
        match store.save(planned) {
            Err(error) if output.is_some() && !is_full(&error) => Err(store.explain(error)),
            Err(error) => Ok(Store { warning: Some(store.explain(error).to_string()), ..store }),
            Ok(()) => Ok(store),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Follows the run. `finished` closes when the last event has been sent.
    pub fn follow(
        mut self,
        result: &mut RunResult,
        events: Receiver<Event>,
        finished: Receiver<()>,
    ) -> Result<PathBuf> {
        let mut pause = SHORTEST_PAUSE;
        // Waiting on the events themselves would wake this thread for each one.
        while finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if events.try_iter().inspect(|event| result.apply(event)).count() > 0 {
                let start = Instant::now();
                // The last save decides: there may be room again by then.
                let _ = self.save(result);
                pause =
                    SHORTEST_PAUSE.max(start.elapsed() * PAUSE_PER_SAVE).min(60 * SHORTEST_PAUSE);
            }
        }
        events.try_iter().for_each(|event| result.apply(&event));
        self.finish(result)
    }

    pub fn finish(mut self, result: &RunResult) -> Result<PathBuf> {
        self.save(result).map_err(|error| self.explain(error))?;
        Ok(self.path)
    }

    fn explain(&self, error: io::Error) -> anyhow::Error {
        anyhow!("cannot save the result to {}: {}", self.path.display(), cause(&error))
    }

    fn save(&mut self, result: &RunResult) -> io::Result<()> {
        let is_final = result.status != RunStatus::Running;
        put(&self.path, |file| write_json(file, result), self.may_replace, is_final)?;
        self.may_replace = true;
        Ok(())
    }
}

/// Whether both exist and are one file, however they are spelt.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

/// Writes a file that the user named: whole or not at all, and over another only with `force`.
pub fn write(path: &Path, force: bool, text: &str) -> Result<()> {
    put(&checked(path, force, "leave it out")?, |file| file.write_all(text.as_bytes()), force, true)
        .map_err(|error| anyhow!("cannot write {}: {}", path.display(), cause(&error)))
}

fn put(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
    may_replace: bool,
    is_final: bool,
) -> io::Result<()> {
    let folder = path.parent().expect("the path is absolute and names a file");
    let mut builder = tempfile::Builder::new();
    let mut file = builder
        .prefix(".fabscope")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    fill(file.as_file_mut())?;
    if is_final {
        file.as_file().sync_data()?;
    }
    match may_replace {
        true => file.persist(path)?,
        false => file.persist_noclobber(path)?,
    };
    Ok(())
}

/// The error's own text would name the temporary file.
fn cause(error: &io::Error) -> String {
    error.to_string().split(" at path ").next().unwrap_or_default().into()
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("it is plain data") + "\n"
}

/// As [`json`], but piece by piece: a large link map comes to hundreds of megabytes.
pub fn write_json(to: impl Write, value: &impl serde::Serialize) -> io::Result<()> {
    let mut to = io::BufWriter::with_capacity(1 << 16, to);
    serde_json::to_writer_pretty(&mut to, value)?;
    to.write_all(b"\n").and_then(|()| to.flush())
}

fn is_full(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
    )
}

fn checked(path: &Path, force: bool, for_stdout: &str) -> Result<PathBuf> {
    // Through links: renaming onto one would replace the link, not the file.
    let Ok(existing) = path.canonicalize() else {
        ensure!(path.file_name().is_some(), "--output {} names no file", path.display());
        return Ok(std::path::absolute(path)?);
    };
    if !existing.is_file() {
        bail!("--output {} is not a regular file. For stdout, {for_stdout}", path.display());
    }
    ensure!(force, "{} exists. Give --force to replace it", path.display());
    Ok(existing)
}

/// Where results go without `--output`.
pub fn folder() -> Result<PathBuf> {
    let home =
        etcetera::choose_base_strategy().context("no home folder to save to: give --output")?;
    Ok(home.data_dir().join("fabscope"))
}

fn default_path(planned: &RunResult) -> Result<PathBuf> {
    let folder = folder()?;
    // If this fails so does saving, which says why.
    let _ = std::fs::create_dir_all(&folder);
    let stem = Path::new(&planned.name).file_stem().unwrap_or_default().to_string_lossy();
    let name: String =
        stem.chars().take(40).map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let started = planned.started.replace(':', "");
    // One console can start two runs within a second.
    static RUNS: AtomicU32 = AtomicU32::new(0);
    let again = match RUNS.fetch_add(1, Ordering::Relaxed) {
        0 => String::new(),
        earlier => format!("-{}", earlier + 1),
    };
    Ok(folder.join(format!("{started}-{name}-{}{again}.json", std::process::id())))
}
