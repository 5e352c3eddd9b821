//! What the console costs with thousands of ranks, and what it adds to a launcher's start.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use fabscope::model::result::{RunResult, RunStatus};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::programs::{View, all_on_path, fabscope, peak_memory, run_peer};
use crate::simulated;
use crate::tally::median;

const RANKS: usize = 4096;
const HOLD: Duration = Duration::from_secs(13);

pub fn scale(_: usize) {
    for (name, limits) in [
        ("a limit of 1024 files that can be raised", "1024:"),
        ("a hard limit of 1024 files", "1024:1024"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("result.json");
        let saved = || serde_json::from_slice::<RunResult>(&std::fs::read(&output).ok()?).ok();
        let mut command = Command::new("prlimit");
        command.arg(format!("--nofile={limits}")).arg(env!("CARGO_BIN_EXE_fabscope"));
        command.args(
            format!("run --benchmark pingpong --backend tcp --sizes 8 --ranks {RANKS} --set")
                .split(' '),
        );
        command.arg(format!("launch.program={}", std::env::current_exe().unwrap().display()));
        command.arg("--output").arg(&output).env(simulated::VARIABLE, "1");
        let start = Instant::now();
        let mut console = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while saved().is_none_or(|result| result.launches.is_empty()) {
            assert!(
                console.try_wait().unwrap().is_none(),
                "{:?}",
                saved().map(|result| result.failures)
            );
            std::thread::sleep(Duration::from_millis(50));
        }
        let processes = with_relays(console.id());
        let cpu_seconds = || -> f64 {
            let time =
                |pid: &Pid| nix::time::clock_getcpuclockid(*pid).and_then(|clock| clock.now());
            processes.iter().map(|pid| Duration::from(time(pid).unwrap()).as_secs_f64()).sum()
        };
        let (launch_seconds, launch_cpu) = (start.elapsed().as_secs_f64(), cpu_seconds());
        std::thread::sleep(HOLD);
        let share = (cpu_seconds() - launch_cpu) / HOLD.as_secs_f64();
        let bytes: u64 = processes.iter().filter_map(|pid| peak_memory(*pid)).sum();
        kill(processes[0], Signal::SIGINT).unwrap();
        console.wait().unwrap();
        let result = saved().unwrap();
        assert_eq!(
            (result.status, result.launches[0].ranks.len()),
            (RunStatus::Interrupted, RANKS)
        );
        println!(
            "= {RANKS} simulated ranks, {name}: {} relays, {:.1}% of a core, {:.0} MB; \
             saved as launched after {launch_seconds:.1} s and {launch_cpu:.2} s of CPU",
            processes.len() - 1,
            100.0 * share,
            bytes as f64 / 1e6,
        );
    }
}

fn with_relays(console: u32) -> Vec<Pid> {
    let read = |file: String| std::fs::read_to_string(file).unwrap_or_default();
    let is_relay = |pid: &u32| {
        read(format!("/proc/{pid}/cmdline")).contains("\0relay\0")
            && read(format!("/proc/{pid}/status")).contains(&format!("PPid:\t{console}\n"))
    };
    let all = std::fs::read_dir("/proc").unwrap().flatten();
    let relays = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_relay);
    [console].into_iter().chain(relays).map(|pid| Pid::from_raw(pid as i32)).collect()
}

/// A run of one message against the launcher with a program that does nothing. `HOSTS=a,b` adds
/// srun and ssh.
pub fn start(launches: usize) {
    if !all_on_path(&["mpicc", "mpirun"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let empty = folder.path().join("empty").display().to_string();
    let source = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n";
    std::fs::write(format!("{empty}.c"), source).unwrap();
    run_peer(&format!("mpicc -o {empty} {empty}.c"));
    let mut ways = vec![("mpirun", "--backend mpi".into(), format!("mpirun -n 2 {empty}"))];
    if let Ok(hosts) = std::env::var("HOSTS") {
        let flags = |launcher| {
            format!("--backend tcp --hosts {hosts} --set launch.bind=none --launcher {launcher}")
        };
        let each: String = hosts.split(',').map(|host| format!("ssh {host} true & ")).collect();
        ways.push(("srun", flags("srun"), format!("salloc -w {hosts} srun true")));
        ways.push(("ssh", flags("ssh"), format!("sh -c '{each} wait'")));
    }
    for (name, flags, bare) in ways {
        let one_message = "--benchmark pingpong --sizes 8 --iterations 1 --set warmup=0";
        let pair = |_| {
            (fabscope(&format!("{one_message} {flags}"), View::Headless).seconds, run_peer(&bare).1)
        };
        let (ours, theirs): (Vec<f64>, Vec<f64>) = (0..launches).map(pair).unzip();
        let (ours, theirs) = (1e3 * median(&ours), 1e3 * median(&theirs));
        println!("= {name}: {ours:.0} ms against {theirs:.0} ms alone, {:+.0} ms", ours - theirs);
    }
}
