//! How quickly the console answers, what it costs while idle, and how much it sends.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabscope::console::store::json;
use fabscope::model::result::{RankMean, RankTimes, RunResult};
use fabscope::model::setup::RankInfo;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::programs::{View, fabscope, terminal_for};
use crate::results::enlarged;
use crate::tally::median;

const RANKS: u32 = 1024;
const SAVED_RESULTS: usize = 5000;
const PATIENCE_MS: u16 = 60_000;
/// Silence for this long ends a frame, and the frames that follow from it.
const SETTLED_MS: u16 = 25;

struct Console {
    child: Child,
    terminal: File,
}

impl Console {
    fn open(folder: &Path, arguments: &str) -> Console {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fabscope"));
        command.args(arguments.split_whitespace()).current_dir(folder).stderr(Stdio::null());
        let terminal = terminal_for(command.env("XDG_DATA_HOME", folder), (120, 40));
        Console { child: command.spawn().unwrap(), terminal }
    }

    fn read(&mut self, patience_ms: u16) -> Option<Vec<u8>> {
        let mut ready = [PollFd::new(self.terminal.as_fd(), PollFlags::POLLIN)];
        poll(&mut ready, patience_ms).ok().filter(|count| *count > 0)?;
        let mut bytes = vec![0; 1 << 16];
        let count = self.terminal.read(&mut bytes).ok()?;
        Some(bytes[..count].into())
    }

    fn until(&mut self, word: &str) {
        let mut seen = Vec::new();
        while !String::from_utf8_lossy(&seen).contains(word) {
            seen.extend(self.read(PATIENCE_MS).unwrap_or_else(|| panic!("no `{word}` came")));
        }
    }

    fn settle(&mut self, silence_ms: u16) {
        while self.read(silence_ms).is_some() {}
    }

    /// The milliseconds from each key to its frame, which comes in one write.
    fn press(&mut self, keys: &str) -> Vec<f64> {
        let press = |key: u8| {
            self.settle(SETTLED_MS);
            let start = Instant::now();
            self.terminal.write_all(&[key]).unwrap();
            self.read(PATIENCE_MS).unwrap();
            start.elapsed().as_secs_f64() * 1e3
        };
        keys.bytes().map(press).collect()
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    fn cpu_time(&self) -> Duration {
        nix::time::clock_getcpuclockid(self.pid()).and_then(|clock| clock.now()).unwrap().into()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        kill(self.pid(), Signal::SIGTERM).unwrap();
        self.settle(PATIENCE_MS);
        self.child.wait().unwrap();
    }
}

fn with_many_ranks(mut result: RunResult) -> RunResult {
    for launch in &mut result.launches {
        let rank = |rank| RankInfo { rank, host: format!("cn{rank}"), ..launch.ranks[0].clone() };
        launch.ranks = (0..RANKS).map(rank).collect();
    }
    let means = (0..RANKS).map(|rank| RankMean::new(rank, f64::from(1000 + rank * 7919 % 500)));
    let by_rank = RankTimes::new(means.collect(), None).map(Arc::new);
    for point in &mut result.points {
        (point.case.ranks, point.figures.by_rank) = (RANKS, by_rank.clone());
    }
    result
}

fn print_times(what: &str, times: &[f64]) {
    let slowest = times.iter().copied().fold(0.0, f64::max);
    println!(
        "= {what}: median {:.1} ms, slowest of {} {slowest:.1} ms",
        median(times),
        times.len()
    );
}

pub fn answers(launches: usize) {
    let folder = tempfile::tempdir().unwrap();
    let first_frame = |_| {
        let start = Instant::now();
        let mut console = Console::open(folder.path(), "");
        console.until("quit");
        let time = start.elapsed().as_secs_f64() * 1e3;
        console.settle(500);
        time
    };
    print_times("first frame", &Vec::from_iter((0..launches).map(first_frame)));

    let usual =
        fabscope("--benchmark pingpong,bandwidth,allreduce --backend mpi", View::Headless).result;
    for (what, result) in
        [("10,000 points", enlarged(&usual)), ("1,024 ranks", with_many_ranks(usual.clone()))]
    {
        std::fs::write(folder.path().join("r.json"), json(&result)).unwrap();
        let mut console = Console::open(folder.path(), "show r.json");
        console.until("quit");
        console.press("b");
        console.until("complete");
        console.settle(1000);
        console.press("\r");
        console.until("change");
        let times = console.press(&"jjlvGlvn\rqzzgv3jGhgl2".repeat(4));
        print_times(&format!("a key, with {what} and as many in the baseline"), &times);
        console.settle(1000);
        let before = console.cpu_time();
        std::thread::sleep(Duration::from_secs(2));
        println!("= CPU time in 2 idle seconds: {:?}", console.cpu_time() - before);
    }

    let saved = folder.path().join("fabscope");
    std::fs::create_dir_all(&saved).unwrap();
    std::fs::write(folder.path().join("r.json"), json(&usual)).unwrap();
    for nth in 0..SAVED_RESULTS {
        std::fs::hard_link(folder.path().join("r.json"), saved.join(format!("{nth}.json")))
            .unwrap();
    }
    let mut console = Console::open(folder.path(), "");
    console.until("quit");
    console.settle(500);
    let start = Instant::now();
    console.terminal.write_all(b"5").unwrap();
    console.until("complete");
    println!("= the history of {SAVED_RESULTS} results: {:.0?} to its first rows", start.elapsed());
    print_times("a key there", &console.press("jjGkkgjj"));
    drop(console);

    for arguments in ["run quick --launches 20", "run pt2pt --duration 1m"] {
        let mut console = Console::open(folder.path(), arguments);
        console.until("quit");
        let (start, mut bytes) = (Instant::now(), 0);
        while start.elapsed().as_secs() < 8 {
            bytes += console.read(100).map_or(0, |bytes| bytes.len());
        }
        println!("= {arguments}: {:.1} KB/s", bytes as f64 / start.elapsed().as_secs_f64() / 1e3);
    }
}
