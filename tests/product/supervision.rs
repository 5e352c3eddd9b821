use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use fabscope::model::result::{PointStatus, RunResult, RunStatus};
use nix::sys::signal::Signal;

use crate::support::{Running, Scene, eventually, send};

/// A point that ends at once, then one that goes on until something happens.
const ENDLESS: &str = r#"
[launch]
stall_timeout = "3s"

[defaults]
benchmark = "pingpong"

[[case]]
sizes = 8

[[case]]
sizes = "64K"
iterations = 1_000_000_000
"#;

pub fn start_endless<'a>(scene: &'a Scene, flags: &str) -> (Running<'a>, RunResult) {
    start_endless_with(scene, "fabscope", flags)
}

pub fn start_endless_with<'a>(
    scene: &'a Scene,
    fabscope: &str,
    flags: &str,
) -> (Running<'a>, RunResult) {
    let running =
        scene.write("endless.toml", ENDLESS).start(&format!("{fabscope} run endless.toml {flags}"));
    let first_is_saved =
        || scene.saved().filter(|result| result.points[0].status == PointStatus::Ok);
    (running, eventually("the first point is saved", first_is_saved))
}

on_each_backend!(
    a_killed_rank_is_named,
    a_killed_rank_is_named_though_its_peer_aborts_first,
    a_stopped_rank_is_named,
    ctrl_c_saves_and_leaves_nothing,
    a_killed_console_leaves_a_valid_file_and_nothing_else,
);

fn a_lost_rank_is_named(backend: &str, rank: usize, signal: Signal, cause: &str) {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, backend);
    let victim = &so_far.launches[0].ranks[rank];
    send(victim.pid, signal);
    let name = format!("rank {rank} on {} (pid {}) {cause}", victim.host, victim.pid);
    let done = running.finish().exits(4).says(&name).prints("\n8 ");
    assert_eq!(
        (done.result().status, &done.result().points[0]),
        (RunStatus::Failed, &so_far.points[0])
    );
    assert_ne!(done.result().points[1].status, PointStatus::Ok);
}

fn a_killed_rank_is_named(backend: &str) {
    (0..2).for_each(|rank| a_lost_rank_is_named(backend, rank, Signal::SIGKILL, "was killed"));
}

fn a_killed_rank_is_named_though_its_peer_aborts_first(backend: &str) {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, backend);
    let [peer, victim] = [0, 1].map(|rank| so_far.launches[0].ranks[rank].pid);
    // As a large process dies: it stops answering, its peer notices, and only then its link closes.
    send(victim, Signal::SIGSTOP);
    eventually("the victim has stopped", || all_threads_are('T', victim).then_some(()));
    send(peer, Signal::SIGABRT);
    std::thread::sleep(Duration::from_millis(300));
    send(victim, Signal::SIGKILL);
    running.finish().exits(4).says(&format!("(pid {victim}) was killed"));
}

#[test]
fn a_rank_that_stays_silent_is_named_beside_its_peers_abort() {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, "--backend tcp");
    let [peer, silent] = [0, 1].map(|rank| so_far.launches[0].ranks[rank].pid);
    send(silent, Signal::SIGSTOP);
    eventually("the rank has stopped", || all_threads_are('T', silent).then_some(()));
    send(peer, Signal::SIGABRT);
    running.finish().exits(4).says("SIGABRT").says(&format!("(pid {silent}) did not answer"));
}

fn all_threads_are(state: char, pid: u32) -> bool {
    std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten().all(|thread| {
        let stat = std::fs::read_to_string(thread.path().join("stat"));
        stat.is_ok_and(|stat| stat.contains(&format!(") {state} ")))
    })
}

fn a_stopped_rank_is_named(backend: &str) {
    a_lost_rank_is_named(backend, 1, Signal::SIGSTOP, "does not answer");
}

fn ctrl_c_saves_and_leaves_nothing(backend: &str) {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, backend);
    running.signal(Signal::SIGINT);
    let done = running.finish().exits(130).prints("\n8 ");
    assert_eq!(
        (done.result().status, &done.result().points[0]),
        (RunStatus::Interrupted, &so_far.points[0])
    );
}

fn a_killed_console_leaves_a_valid_file_and_nothing_else(backend: &str) {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, backend);
    running.signal(Signal::SIGKILL);
    let done = running.finish().exits(-9);
    assert_eq!(
        (done.result().status, &done.result().points[0]),
        (RunStatus::Running, &so_far.points[0])
    );
}

#[test]
fn ranks_leave_a_console_that_has_gone_silent() {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, "--backend tcp");
    running.signal(Signal::SIGSTOP);
    eventually("the ranks end", || {
        so_far.launches[0].ranks.iter().all(|rank| all_threads_are('Z', rank.pid)).then_some(())
    });
    running.signal(Signal::SIGCONT);
    running.finish().exits(4);
}

#[test]
fn a_point_that_hangs_fails_and_a_new_launch_takes_the_rest() {
    // Only the window has a fifth message to hang on.
    let profile = r#"
        launch.stall_timeout = "1s"
        defaults = { backend = "tcp", sizes = 8, iterations = 1, warmup = 0, validate = "off" }
        case = [{ benchmark = "bandwidth" }, { benchmark = "pingpong" }]
    "#;
    let scene = Scene::new();
    let done =
        scene.write("p.toml", profile).run("fabscope run p.toml --inject delay,at=4,time=1h");
    let done = done.exits(4).says("stalled: bandwidth tcp, validate off at 8 B");
    let statuses: Vec<_> = done.result().points.iter().map(|point| point.status).collect();
    assert_eq!(
        (statuses, done.result().launches.len()),
        (vec![PointStatus::Failed, PointStatus::Ok], 2)
    );
}

#[test]
fn strangers_on_the_control_port_are_dropped_and_the_run_goes_on() {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, "--backend tcp");
    let of_rank = |file| {
        std::fs::read_to_string(format!("/proc/{}/{file}", so_far.launches[0].ranks[0].pid))
            .unwrap()
    };
    let env = of_rank("environ");
    let variable = |name| env.split('\0').find_map(|pair| pair.strip_prefix(name)).unwrap();
    assert!(variable("FABSCOPE_CONSOLE=").starts_with("127.0.0.1:"));
    assert!(!of_rank("cmdline").contains(variable("FABSCOPE_TOKEN=")));

    let wrong_token = b"{\"token\":\"guess\",\"version\":\"0\"}\n".to_vec();
    for words in [wrong_token, b"\xff\x00garbage\n".to_vec(), vec![b'x'; 4096], vec![]] {
        let mut stranger = TcpStream::connect(variable("FABSCOPE_CONSOLE=")).unwrap();
        stranger.write_all(&words).unwrap();
        assert_eq!(stranger.read(&mut [0]).unwrap_or(0), 0);
    }
    running.signal(Signal::SIGTERM);
    assert!(running.finish().exits(143).result().failures.is_empty());
}

#[cfg(feature = "mpi")]
#[test]
fn a_killed_mpirun_leaves_no_shared_memory_and_another_jobs_is_kept() {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, "--backend mpi");
    let others = format!("/dev/shm/vader_segment.of-{}", std::process::id());
    let in_use = std::fs::File::create(&others).unwrap();
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", so_far.launches[0].ranks[0].pid));
    let mpirun = stat.unwrap().split(' ').nth(3).unwrap().parse().unwrap();
    send(mpirun, Signal::SIGKILL);
    eventually("the run ends", || scene.processes().is_empty().then_some(()));
    std::fs::remove_file(others).expect("it is still there");
    drop(in_use);
    running.finish().exits(4);
}
