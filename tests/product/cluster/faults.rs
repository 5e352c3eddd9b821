//! What goes wrong in mid-run, under each launcher.

use fabscope::model::result::{PointStatus, RunStatus};
use fabscope::model::setup::Launch;
use nix::sys::signal::Signal;

use super::{Cluster, UNPINNED};
use crate::supervision::start_endless_with;
use crate::support::{Finished, Running, send};

macro_rules! under_each_launcher {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn srun() { super::$test(&cluster!(), "--launcher srun --backend tcp") }
            #[cfg(feature = "mpi")]
            #[test]
            fn mpirun() { super::$test(&cluster!(), "--launcher mpirun --backend mpi") }
            #[test]
            fn ssh() { super::$test(&cluster!(), "--launcher ssh --backend tcp") }
        }
    )*};
}

under_each_launcher!(
    a_rank_is_killed,
    a_rank_is_stopped,
    a_rank_crashes,
    a_host_is_cut_off,
    the_job_is_cancelled,
    the_terminal_hangs_up,
    the_console_is_killed,
);

#[test]
fn ucx_between_hosts_names_a_rank_that_is_killed_or_cut_off() {
    let cluster = cluster!();
    a_rank_is_killed(&cluster, "--launcher srun --backend ucx");
    a_rank_is_killed(&cluster, "--launcher ssh --backend ucx --set peer_errors=true");
    the_terminal_hangs_up(&cluster, "--launcher ssh --backend ucx");
    a_host_is_cut_off(&cluster, "--launcher ssh --backend ucx");
}

/// Does the harm during the second point, and checks that the first is kept and nothing is left.
fn survives(cluster: &Cluster, flags: &str, harm: impl FnOnce(&Running, &Launch)) -> Finished {
    let fabscope = format!("{} fabscope", cluster.on("login"));
    let flags = format!("{flags} --hosts node[1-2] {UNPINNED}");
    let (running, so_far) = start_endless_with(&cluster.scene, &fabscope, &flags);
    harm(&running, &so_far.launches[0]);
    let done = running.finish();
    cluster.assert_no_worker_is_left();
    cluster.control("mend");
    cluster.assert_no_job_is_left();
    assert_eq!(done.result().points[0], so_far.points[0]);
    assert_ne!(done.result().points[1].status, PointStatus::Ok);
    done
}

fn second_rank_gets(signal: Signal, cluster: &Cluster, flags: &str) -> Finished {
    survives(cluster, flags, |_, launch| send(launch.ranks[1].pid, signal))
        .exits(4)
        .says("rank 1 on node2")
}

fn a_rank_is_killed(cluster: &Cluster, flags: &str) {
    second_rank_gets(Signal::SIGKILL, cluster, flags).says("was killed");
}

fn a_rank_is_stopped(cluster: &Cluster, flags: &str) {
    second_rank_gets(Signal::SIGSTOP, cluster, flags).says("does not answer");
}

fn a_rank_crashes(cluster: &Cluster, flags: &str) {
    let done = second_rank_gets(Signal::SIGBUS, cluster, flags);
    assert!(done.result().points[1].reason.as_ref().unwrap().ends_with("crashed with SIGBUS"));
}

fn a_host_is_cut_off(cluster: &Cluster, flags: &str) {
    let done = survives(cluster, flags, |_, _| drop(cluster.control("cut node2")));
    done.exits(4).says("rank 1 on node2").says("cut off");
}

/// Without a scheduler, that is the end of the launcher.
fn the_job_is_cancelled(cluster: &Cluster, flags: &str) {
    let done = survives(cluster, flags, |_, launch| match &launch.slurm_job {
        Some(job) => drop(cluster.control(&format!("exec scancel {job}"))),
        None => {
            let mut processes = cluster.processes().into_iter();
            // Open MPI 5's mpirun becomes another program.
            let arguments = launch.command[1..].join(" ");
            let launcher = processes.find(|(_, line)| line.trim().ends_with(&arguments));
            send(launcher.unwrap().0, Signal::SIGTERM);
        }
    });
    let done = done.exits(4).says("a rank was lost").says(" on node");
    assert_eq!(done.stderr.contains("Slurm job 1 is C"), flags.contains("srun"), "{}", done.stderr);
}

fn the_terminal_hangs_up(cluster: &Cluster, flags: &str) {
    let done = survives(cluster, flags, |console, _| console.signal(Signal::SIGHUP));
    assert_eq!(done.exits(129).result().status, RunStatus::Interrupted);
}

fn the_console_is_killed(cluster: &Cluster, flags: &str) {
    let done = survives(cluster, flags, |console, launch| {
        let env =
            std::fs::read_to_string(format!("/proc/{}/environ", launch.ranks[1].pid)).unwrap();
        let token = env.split('\0').find_map(|pair| pair.strip_prefix("FABSCOPE_TOKEN=")).unwrap();
        assert!(cluster.processes().iter().all(|(_, line)| !line.contains(token)));
        assert!(!serde_json::to_string(launch).unwrap().contains(token));
        console.signal(Signal::SIGKILL);
    });
    assert_eq!(done.exits(-9).result().status, RunStatus::Running);
}
