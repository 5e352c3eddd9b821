//! The programs of one launch: starting them, keeping their output, and ending them.

use std::collections::VecDeque;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::task::{JoinHandle, JoinSet};

use super::Invocation;
use crate::model::names::printable;

const KEPT_LINES: usize = 40;
const LONGEST_LINE: u64 = 1000;
/// A grandchild can hold the pipe open for minutes, so its end is not waited for.
const LAST_WORDS: Duration = Duration::from_millis(50);

pub struct Processes {
    /// Each leads a process group of its own, so that Ctrl-C reaches only the console.
    running: Vec<Pid>,
    exits: JoinSet<(Pid, std::io::Result<ExitStatus>)>,
    lines: Arc<Mutex<VecDeque<String>>>,
    reader: JoinHandle<()>,
}

impl Processes {
    pub fn start(invocations: &[Invocation], link_env: &[(&str, String)]) -> Result<Processes> {
        let (output, input) = std::io::pipe()?;
        let lines = Arc::default();
        let reader = tokio::spawn(keep_last(
            pipe::Receiver::from_owned_fd(output.into())?,
            Arc::clone(&lines),
        ));
        let mut processes = Processes { running: Vec::new(), exits: JoinSet::new(), lines, reader };
        for Invocation { words, env } in invocations {
            let mut child = Command::new(&words[0])
                .args(&words[1..])
                .envs(env.iter().cloned())
                .envs(link_env.iter().cloned())
                .stdin(Stdio::null())
                .stdout(input.try_clone()?)
                .stderr(input.try_clone()?)
                .process_group(0)
                .kill_on_drop(true)
                .spawn()
                .with_context(|| format!("cannot start {}", words[0]))?;
            let pid = Pid::from_raw(child.id().expect("not yet waited for") as i32);
            processes.running.push(pid);
            processes.exits.spawn(async move { (pid, child.wait().await) });
        }
        Ok(processes)
    }

    /// How the next program to end did so. `None` once none is left.
    pub async fn next_exit(&mut self) -> Option<String> {
        let (pid, status) = self.exits.join_next().await?.expect("waiting does not panic");
        self.running.retain(|running| *running != pid);
        Some(status.map_or_else(|error| error.to_string(), |status| status.to_string()))
    }

    /// Whether all programs ended within `limit`.
    pub async fn wait(&mut self, limit: Duration) -> bool {
        let all = async { while self.next_exit().await.is_some() {} };
        tokio::time::timeout(limit, all).await.is_ok()
    }

    pub fn signal(&self, signal: Signal) {
        for group in &self.running {
            // It may have ended just now.
            let _ = killpg(*group, signal);
        }
    }

    pub async fn into_output(mut self) -> Vec<String> {
        let _ = tokio::time::timeout(LAST_WORDS, &mut self.reader).await;
        self.reader.abort();
        self.lines.lock().expect("never held across a panic").drain(..).collect()
    }
}

async fn keep_last(output: pipe::Receiver, lines: Arc<Mutex<VecDeque<String>>>) {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|n| n > 0) {
        let text = printable(String::from_utf8_lossy(&line).trim_end());
        line.clear();
        let mut lines = lines.lock().expect("never held across a panic");
        lines.extend(Some(text).filter(|text| text.chars().any(char::is_alphanumeric)));
        if lines.len() > KEPT_LINES {
            lines.pop_front();
        }
    }
}
