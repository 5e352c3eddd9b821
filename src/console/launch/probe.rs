//! Asks a short-lived program a question, so that the console itself loads no fabric library.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::console::profile::launch_keys::LaunchSettings;
use crate::model::case::Backend;
use crate::model::protocol::Probe;

const PATIENCE: Duration = Duration::from_secs(20);

/// Runs `worker probe backend` with the environment that the ranks would have.
pub fn ask(worker: &str, backend: Backend, settings: &LaunchSettings) -> Result<Probe> {
    answer_to(worker, &["probe", &backend.to_string()], settings)
}

pub fn answer_to(worker: &str, question: &[&str], settings: &LaunchSettings) -> Result<Probe> {
    let answer = output_of(Command::new(worker).args(question).envs(&settings.env))?;
    // Libraries print to stdout too.
    let probe = answer.lines().rev().find_map(|line| serde_json::from_str(line).ok());
    probe.with_context(|| format!("{worker} is not a fabscope worker"))
}

/// Stdout and stderr of a command that succeeds.
pub fn output_of(command: &mut Command) -> Result<String> {
    output_within(command, PATIENCE)
}

pub fn output_within(command: &mut Command, limit: Duration) -> Result<String> {
    // A file, unlike a pipe, cannot fill up or be held open by a grandchild.
    let file = std::fs::File::from(nix::sys::memfd::memfd_create(
        "output",
        nix::sys::memfd::MFdFlags::MFD_CLOEXEC,
    )?);
    let mut child =
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file.try_clone()?).spawn()?;
    let start = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(1)),
            None => {
                child.kill()?;
                child.wait()?;
                bail!("no answer in {limit:?}");
            }
        }
    };
    let mut bytes = vec![0; file.metadata()?.len().min(1 << 20) as usize];
    std::os::unix::fs::FileExt::read_exact_at(&file, &mut bytes, 0)?;
    let output = String::from_utf8_lossy(&bytes).trim().to_string();
    ensure!(status.success(), if output.is_empty() { status.to_string() } else { output });
    Ok(output)
}
