//! Runs across hosts that go well, or are refused.

use fabscope::model::setup::Launch;
use itertools::Itertools;
use nix::sys::signal::Signal;

use super::{Cluster, ONE_POINT, UNPINNED};
use crate::support::{CHECK_ALL, Finished, UCX_TCP, eventually};

fn hosts(launch: &Launch) -> String {
    launch.ranks.iter().map(|rank| &rank.host).join(" ")
}

/// The flags, and the launcher that they come to.
fn ways() -> Vec<(String, &'static str)> {
    #[cfg_attr(not(feature = "mpi"), allow(unused_mut))]
    let mut ways = vec![
        ("--provider tcp".to_string(), "ssh"),
        ("--backend tcp --launcher srun".into(), "srun"),
        ("--backend ucx".into(), "ssh"),
        ("--backend ucx --launcher srun".into(), "srun"),
    ];
    #[cfg(feature = "mpi")]
    for mpi in ["--backend mpi".into(), crate::support::mpich()] {
        ways.push((format!("{mpi} --launcher srun"), "srun"));
        ways.push((format!("{mpi} --launcher ssh"), "ssh"));
        ways.push((mpi, "mpirun"));
    }
    ways
}

fn one_point(cluster: &Cluster, flags: &str) -> Finished {
    cluster.run(&format!("fabscope run {ONE_POINT} {UNPINNED} {flags}"))
}

#[test]
fn each_launcher_places_ranks_and_passes_settings_on() {
    let (ways, cluster) = (ways(), cluster!());
    for (flags, launcher) in ways {
        let own = "--set 'launch.env.FI_OWN=$(a b);\"' --set launch.ranks_per_host=2 --set launch.nics=eth0";
        let line =
            format!("env FI_INHERITED=1 fabscope run {ONE_POINT} --hosts node[2-3] {own} {flags}");
        let done = cluster.run(&line).exits(0);
        let launch = &done.result().launches[0];
        assert_eq!(
            (hosts(launch).as_str(), launch.launcher.as_str()),
            ("node2 node2 node3 node3", launcher)
        );
        assert_eq!(
            (&*launch.env["FI_INHERITED"], &*launch.env["FI_OWN"]),
            ("1", "$(a b);\""),
            "{flags}"
        );
        assert!(
            launch.ranks.iter().all(|rank| rank.pinned)
                && launch.ranks[0].cpus != launch.ranks[1].cpus
        );
        let nic = launch.ranks[3].nic.as_ref().unwrap();
        assert_eq!(
            (&*launch.fabric.transport, &*nic.name, nic.link_bits_per_s),
            ("tcp", "eth0", Some(10_000_000_000)),
            "{flags}"
        );
    }
    cluster.assert_no_job_is_left();
}

#[test]
fn behind_a_firewall_srun_and_ssh_work_and_mpirun_gives_the_remedy() {
    let (ways, cluster) = (ways(), cluster!());
    cluster.control("firewall");
    for (flags, _) in ways.iter().filter(|(_, launcher)| *launcher != "mpirun") {
        let done = one_point(&cluster, &format!("--hosts node1,node4 {flags}")).exits(0);
        assert_eq!(hosts(&done.result().launches[0]), "node1 node4");
    }
    if cfg!(feature = "mpi") {
        let flags = "--backend mpi --hosts node1,node4 --set launch.stall_timeout=1s";
        one_point(&cluster, flags).exits(4).says("rank 1 for node4").says("`--launcher ssh`");
    }
}

#[test]
fn one_allocation_serves_every_launch_and_none_is_made_unasked() {
    let cluster = cluster!();
    let done = one_point(&cluster, "--backend tcp").exits(0);
    assert_eq!(hosts(&done.result().launches[0]), "login login");
    let flags = "--backend tcp,libfabric --set 'launch.slurm={partition=\"main\",time=\"90s\"}'";
    let done = one_point(&cluster, flags).exits(0);
    let launches =
        done.result().launches.iter().map(|launch| (hosts(launch), launch.slurm_job.clone()));
    assert_eq!(launches.collect_vec(), vec![("node1 node2".into(), Some("1".into())); 2]);
    assert_eq!(cluster.control("exec squeue -h -t all -o %l"), "2:00\n");
    one_point(&cluster, "--backend tcp --set launch.slurm.partition=absent")
        .exits(4)
        .says("invalid partition");
}

#[test]
fn an_allocation_that_exists_is_used() {
    let cluster = cluster!();
    let mut ways = vec![("", "--backend tcp"), ("srun -N1 -n1", "--backend tcp --ranks 4")];
    if cfg!(feature = "mpi") {
        ways.extend([("", "--backend mpi"), ("", "--backend mpi --launcher mpirun --ranks 4")]);
    }
    for (step, flags) in ways {
        let done = cluster
            .run(&format!("salloc -w node[3-4] {step} fabscope run {ONE_POINT} {UNPINNED} {flags}"))
            .exits(0);
        assert_eq!(hosts(&done.result().launches[0]).split(' ').dedup().join(" "), "node3 node4");
    }
    cluster
        .run("salloc -w node3 fabscope run --hosts node[1-2]")
        .exits(2)
        .says("names node1, but Slurm job");
}

#[test]
fn a_wait_in_the_queue_is_shown_and_is_no_stall() {
    let cluster = cluster!();
    cluster.control("exec salloc --no-shell --exclusive -N4");
    for signal in [Some(Signal::SIGINT), Some(Signal::SIGKILL), None] {
        let flags = "--backend tcp --launcher srun --set launch.stall_timeout=3s";
        let running = cluster
            .scene
            .start(&format!("{} fabscope run {ONE_POINT} {UNPINNED} {flags}", cluster.on("login")));
        eventually("the wait is shown", || {
            cluster.scene.read("stderr").contains("is queued (").then_some(())
        });
        match signal {
            Some(signal) => running.signal(signal),
            None => {
                std::thread::sleep(std::time::Duration::from_millis(3500));
                cluster.control("exec scancel 1");
            }
        }
        assert_eq!(
            running.finish().code == 0,
            signal.is_none(),
            "{}",
            cluster.scene.read("stderr")
        );
        cluster.assert_clears_up(|| cluster.control("exec squeue --noheader --states=pending"));
    }
}

#[test]
fn wrong_or_unreachable_hosts_are_refused_by_name() {
    let cluster = cluster!();
    one_point(&cluster, "--backend tcp --hosts node1,10.77.0.1")
        .exits(4)
        .says("but they are on node1:2");
    cluster.control("cut node3");
    one_point(&cluster, "--backend tcp --hosts node[2-3] --set launch.stall_timeout=1s")
        .exits(4)
        .says("node3");
    // A launcher of the user's own, first as it should be, then deaf to `hosts`.
    cluster
        .scene
        .write("own.sh", "#!/bin/sh\n[ \"$1\" = --version ] || exec srun \"$@\"\n")
        .run("chmod +x own.sh");
    let own = |args| {
        format!(
            "--backend tcp --hosts node[1-2] --set launch.program=./own.sh --set 'launch.args=-n {{ranks}} {args}'"
        )
    };
    let done = one_point(&cluster, &own("-w {hosts}")).exits(0);
    assert_eq!(done.result().launches[0].launcher, "custom");
    one_point(&cluster, &own("-w node1,node4"))
        .exits(4)
        .says("wrong hosts")
        .says("node1:1, node4:1");
}

#[cfg(feature = "mpi")]
#[test]
fn a_slurm_plugin_of_another_mpi_is_refused() {
    let (mpich, cluster) = (crate::support::mpich(), cluster!());
    let done = one_point(&cluster, &format!("{mpich} --set launch.slurm.mpi=none"));
    done.exits(4).says("wrong world size").says("MPICH").says("--mpi=none");
}

#[test]
fn a_slow_link_is_no_stall_and_misses_its_gate() {
    let cluster = cluster!();
    cluster.control("slow node2");
    let case = "--benchmark bandwidth --backend tcp --sizes 1M --window 8 --iterations 12";
    let flags =
        "--hosts node[1-2] --set launch.stall_timeout=1500ms --set require.min_bandwidth=100MB/s";
    cluster
        .run(&format!("fabscope run {case} {flags} {UNPINNED}"))
        .exits(1)
        .says("min_bandwidth is 100 MB/s");
}

#[test]
fn sixty_four_ranks_run_on_four_hosts() {
    let cluster = cluster!();
    let backend = if cfg!(feature = "mpi") { "mpi" } else { "tcp" };
    for flags in [
        "--backend tcp".into(),
        format!("--backend {backend} --set launch.slurm={{overcommit=true,exclusive=true}}"),
    ] {
        let done = one_point(&cluster, &format!("--hosts node[1-4] --ranks 64 {flags}")).exits(0);
        let counts = done.result().launches[0].ranks.iter().counts_by(|rank| rank.host.clone());
        assert_eq!(counts.into_values().collect_vec(), [16; 4]);
    }
}

#[test]
fn serve_works_between_hosts_on_both_ip_versions() {
    let cluster = cluster!();
    cluster.control("firewall");
    let server = crate::serving::Server::start(
        &cluster.scene,
        &format!("{} fabscope serve", cluster.on("node1")),
    );
    for address in ["node1", "fd77::1"] {
        let line = format!(
            "{} {} run --connect {address} --backend tcp {ONE_POINT} {UNPINNED}",
            cluster.on("login"),
            server.fabscope()
        );
        assert_eq!(hosts(&cluster.scene.run(&line).exits(0).result().launches[0]), "login node1");
    }
}

#[test]
fn doctor_examines_other_hosts() {
    let cluster = cluster!();
    cluster
        .run("fabscope doctor --hosts node[1-2]")
        .exits(0)
        .prints("node1, node2")
        .prints("MPI plugins");
    cluster
        .run("fabscope doctor --hosts node3 --launcher srun --json")
        .exits(0)
        .prints(r#""node3","reached":true"#);
    cluster.run("fabscope doctor --hosts node9 --launcher srun").exits(4).prints("missing  access");
}

#[test]
fn ucx_passes_every_family_between_hosts_and_within_them() {
    let cluster = cluster!();
    let benchmarks = "bibandwidth,allreduce,put-bandwidth,get-latency,fetch-atomic";
    let flags = "--backend ucx --hosts node[1-2] --set launch.ranks_per_host=2 --window 3";
    let line = format!("fabscope run --benchmark {benchmarks} --sizes 8,300K {flags} {CHECK_ALL}");
    let done = cluster.run(&line).exits(0);
    assert!(done.failed(|point| point.case.to_string()).is_empty());
    assert!(done.result().launches.iter().all(|launch| launch.fabric.lanes == ["tcp/eth0"]));
    // On a host with an outer interface, TCP within it still keeps to loopback.
    let done = one_point(&cluster, UCX_TCP).exits(0);
    assert_eq!(done.result().launches[0].fabric.lanes, ["tcp/lo"]);
}
