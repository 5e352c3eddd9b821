//! Runs fabscope and its peers, each with a time limit.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fabscope::model::result::{Point, RunResult};
use nix::pty::{Winsize, openpty};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

const TIME_LIMIT_S: u64 = 900;

pub fn all_on_path(programs: &[&str]) -> bool {
    let missing: Vec<_> = programs.iter().filter(|name| which::which(name).is_err()).collect();
    if !missing.is_empty() {
        println!("skipped: not on PATH: {missing:?}");
    }
    missing.is_empty()
}

pub fn peer(line: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg(TIME_LIMIT_S.to_string()).args(shell_words::split(line).unwrap());
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command
}

/// Its stdout and its wall time in seconds.
pub fn run_peer(line: &str) -> (String, f64) {
    let start = Instant::now();
    let output = peer(line).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    (String::from_utf8(output.stdout).unwrap(), start.elapsed().as_secs_f64())
}

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Headless,
    Live,
}

pub struct Run {
    pub result: RunResult,
    pub seconds: f64,
    /// The console's own, without the ranks.
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
}

impl Run {
    pub fn figures(&self, benchmark: &str, figure: fn(&Point) -> f64) -> Vec<(u64, f64)> {
        let points =
            self.result.points.iter().filter(|point| point.case.benchmark.name == benchmark);
        points.map(|point| (point.size, figure(point))).collect()
    }
}

/// The mean, since that is what the peers print.
pub fn mean_us(point: &Point) -> f64 {
    point.figures.time_ns.as_ref().unwrap().mean / 1e3
}

pub fn megabytes_per_s(point: &Point) -> f64 {
    point.figures.bytes_per_s.unwrap() / 1e6
}

pub fn fabscope(arguments: &str, view: View) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let output = folder.path().join("result.json");
    // The GPU suite is carried to other machines.
    let program = std::env::var_os("FABSCOPE_PROGRAM");
    let mut command = Command::new(program.unwrap_or(env!("CARGO_BIN_EXE_fabscope").into()));
    command.arg("run").args(shell_words::split(arguments).unwrap()).arg("--output").arg(&output);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut keyboard = (view == View::Live).then(|| attach_terminal(&mut command));

    let start = Instant::now();
    let mut child = command.spawn().unwrap();
    drop(command);
    let pid = Pid::from_raw(child.id() as i32);
    let ended = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
    let (mut seconds, mut peak_bytes) = (0.0, 0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while waitid(Id::Pid(pid), ended | WaitPidFlag::WNOHANG) == Ok(WaitStatus::StillAlive) {
                peak_bytes = peak_memory(pid).unwrap_or(peak_bytes);
                if let Some(keyboard) = keyboard.as_mut().filter(|_| is_finished(&output)) {
                    let _ = keyboard.write_all(b"q");
                }
                if start.elapsed().as_secs() > TIME_LIMIT_S {
                    let _ = nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM);
                }
                std::thread::sleep(Duration::from_millis(250));
            }
        });
        waitid(Id::Pid(pid), ended).unwrap();
        seconds = start.elapsed().as_secs_f64();
    });
    let cpu = nix::time::clock_getcpuclockid(pid).and_then(|clock| clock.now()).unwrap();
    assert!(child.wait().unwrap().success(), "fabscope run {arguments}");
    let result = serde_json::from_slice(&std::fs::read(output).unwrap()).unwrap();
    Run { result, seconds, cpu_seconds: Duration::from(cpu).as_secs_f64(), peak_bytes }
}

/// Gives the command a terminal of these columns and rows, and returns its other end.
pub fn terminal_for(command: &mut Command, (ws_col, ws_row): (u16, u16)) -> File {
    let terminal = openpty(&Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
    command.stdin(terminal.slave.try_clone().unwrap()).stdout(terminal.slave);
    command.envs([("TERM", "xterm"), ("LC_ALL", "C.UTF-8")]);
    terminal.master.into()
}

/// Gives the command a terminal whose output is thrown away.
fn attach_terminal(command: &mut Command) -> File {
    let keyboard = terminal_for(command, (100, 30));
    let mut screen = keyboard.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut screen, &mut std::io::sink()));
    keyboard
}

fn is_finished(result: &std::path::Path) -> bool {
    let mut head = String::new();
    let read = File::open(result).and_then(|file| file.take(200).read_to_string(&mut head));
    read.is_ok() && !head.contains("\"running\"")
}

pub fn peak_memory(pid: Pid) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}
