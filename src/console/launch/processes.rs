//! The programs of one launch: starting them, keeping their output, and ending them.

use std::net::SocketAddr;
use std::process::{ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getsid, setsid};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::{JoinHandle, JoinSet};

use super::output::Folded;
use super::ssh::Order;
use super::{Invocation, segments};
use crate::model::names::printable;
use crate::model::protocol::{CALL_ME, RANK_VARIABLES, parse_addresses};

const LONGEST_LINE: u64 = 1000;
/// A grandchild can hold the pipe open for minutes, so its end is not waited for.
const LAST_WORDS: Duration = Duration::from_millis(50);
const TO_END_UNASKED: Duration = Duration::from_millis(200);
const TO_OBEY_A_SIGNAL: Duration = Duration::from_secs(3);

pub struct Exit {
    pub succeeded: bool,
    /// The program, and how it ended.
    pub text: String,
}

#[derive(Default)]
pub struct Children {
    /// Each leads a session of its own, so that Ctrl-C reaches only the console.
    sessions: Vec<Pid>,
    running: Vec<Pid>,
    started: Option<SystemTime>,
    has_failed: bool,
    exits: JoinSet<(Pid, String, std::io::Result<ExitStatus>)>,
}

impl Children {
    pub fn start(
        &mut self,
        Invocation { words, env, starts }: &Invocation,
        link_env: &[(String, String)],
        stdout: Stdio,
        stderr: Stdio,
    ) -> Result<()> {
        self.started.get_or_insert_with(SystemTime::now);
        let order = (!starts.is_empty()).then(|| Order::line(starts, link_env)).transpose()?;
        let mut child = in_own_session(&words[0])
            .args(&words[1..])
            .envs(link_env.iter().chain(env).cloned())
            .stdin(if order.is_some() { Stdio::piped() } else { Stdio::null() })
            .stdout(stdout)
            .stderr(stderr)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", words[0]))?;
        let pid = Pid::from_raw(child.id().expect("not yet waited for") as i32);
        let name = match &words[..] {
            [ssh, .., host, _] if order.is_some() => format!("{ssh} {host}"),
            _ => words[0].clone(),
        };
        self.sessions.push(pid);
        self.running.push(pid);
        self.exits.spawn(async move {
            // Held open to the end: its closing tells the other side to stop.
            let mut stdin = child.stdin.take();
            if let Some((stdin, order)) = stdin.as_mut().zip(order) {
                // If the program has ended already, its exit says why.
                let _ = stdin.write_all(order.as_bytes()).await;
            }
            (pid, name, child.wait().await)
        });
        Ok(())
    }

    /// `None` once no program is left.
    pub async fn next_exit(&mut self) -> Option<Exit> {
        let (pid, name, status) = self.exits.join_next().await?.expect("waiting does not panic");
        self.running.retain(|running| *running != pid);
        let succeeded = status.as_ref().is_ok_and(ExitStatus::success);
        self.has_failed |= !succeeded;
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        Some(Exit { succeeded, text: format!("{name}: {status}") })
    }

    /// Whether all programs ended within `limit`.
    pub async fn wait(&mut self, limit: Duration) -> bool {
        let all = async { while self.next_exit().await.is_some() {} };
        tokio::time::timeout(limit, all).await.is_ok()
    }

    /// Ends them in good order, or at once from the moment that `hurry` completes.
    pub async fn end(&mut self, hurry: impl Future<Output = ()>) {
        let sessions = std::mem::take(&mut self.sessions);
        let in_good_order = async {
            if !self.wait(TO_END_UNASKED).await {
                self.signal(Signal::SIGCONT);
                self.signal(Signal::SIGTERM);
                self.wait(TO_OBEY_A_SIGNAL).await;
            }
        };
        tokio::select! { () = in_good_order => {}, () = hurry => {} }
        self.signal(Signal::SIGKILL);
        self.wait(TO_OBEY_A_SIGNAL).await;
        let has_strays = end_strays(&sessions);
        if let Some(started) = self.started.filter(|_| self.has_failed) {
            if has_strays {
                tokio::time::sleep(TO_END_UNASKED).await;
            }
            segments::remove_abandoned(started);
        }
    }

    fn signal(&self, signal: Signal) {
        for group in &self.running {
            // It may have ended just now.
            let _ = killpg(*group, signal);
        }
    }
}

#[allow(unsafe_code)]
fn in_own_session(program: &str) -> Command {
    let mut command = Command::new(program);
    // If the console itself runs as a rank of something, its number must not pass for theirs.
    for (rank, size) in RANK_VARIABLES.iter().filter(|(rank, _)| !rank.starts_with("SLURM_")) {
        command.env_remove(rank).env_remove(size.unwrap_or(rank));
    }
    // No parent-death signal: with one, a killed console makes mpirun leave its shared memory behind.
    // SAFETY: `setsid` is a plain system call, which may be made between fork and exec.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    command
}

/// mpirun leaves its `ssh` to a host that is cut off, in a process group of its own. Killed, it
/// leaves its ranks. Tells whether there were any.
fn end_strays(sessions: &[Pid]) -> bool {
    if sessions.is_empty() {
        return false;
    }
    let all = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
    let strays = all.filter(|pid| getsid(Some(*pid)).is_ok_and(|id| sessions.contains(&id)));
    strays.filter(|stray| kill(*stray, Signal::SIGTERM).is_ok()).count() > 0
}

#[derive(Default)]
struct Output {
    whole: Folded,
    /// Not yet passed on.
    news: Folded,
}

pub struct Processes {
    pub children: Children,
    /// Where ranks that cannot reach the console wait for its call.
    pub callbacks: UnboundedReceiver<Vec<SocketAddr>>,
    output: Arc<Mutex<Output>>,
    reader: JoinHandle<()>,
}

impl Processes {
    pub fn start(invocations: &[Invocation], link_env: &[(String, String)]) -> Result<Processes> {
        let (from_programs, input) = std::io::pipe()?;
        let from_programs = pipe::Receiver::from_owned_fd(from_programs.into())?;
        let (output, (call, callbacks)) = (Arc::default(), unbounded_channel());
        let reader = tokio::spawn(read(from_programs, Arc::clone(&output), call));
        let mut children = Children::default();
        for invocation in invocations {
            children.start(
                invocation,
                link_env,
                input.try_clone()?.into(),
                input.try_clone()?.into(),
            )?;
        }
        Ok(Processes { children, callbacks, output, reader })
    }

    /// What the programs have printed since the last call.
    pub fn take_news(&self) -> Vec<String> {
        std::mem::take(&mut self.output.lock().expect("never held across a panic").news).lines()
    }

    pub async fn whole_output(&mut self) -> Vec<String> {
        let _ = tokio::time::timeout(LAST_WORDS, &mut self.reader).await;
        self.reader.abort();
        self.output.lock().expect("never held across a panic").whole.lines()
    }
}

async fn read(
    from: pipe::Receiver,
    output: Arc<Mutex<Output>>,
    call: UnboundedSender<Vec<SocketAddr>>,
) {
    let (mut from, mut line) = (BufReader::new(from), Vec::new());
    while (&mut from).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|n| n > 0) {
        let text = printable(String::from_utf8_lossy(&line).trim_end());
        line.clear();
        match text.split_once(CALL_ME) {
            Some((_, addresses)) => drop(call.send(parse_addresses(addresses))),
            None => {
                let mut output = output.lock().expect("never held across a panic");
                output.news.add(text.clone());
                output.whole.add(text);
            }
        }
    }
}
