//! The link map across hosts, with faults in the network between them.

use fabscope::model::result::PointStatus;

use super::{Cluster, UNPINNED};
use crate::links::LENIENT;
use crate::support::Finished;

fn scan(cluster: &Cluster, flags: &str) -> Finished {
    let short = "--set launch.stall_timeout=3s";
    cluster.run(&format!("fabscope links --hosts node[1-4] {UNPINNED} {LENIENT} {short} {flags}"))
}

#[test]
fn a_slow_node_is_named_for_slurms_exclude() {
    let cluster = cluster!();
    cluster.control("slow node3");
    let done = scan(&cluster, "--backend tcp --launcher srun --sizes 512KiB").exits(1);
    let done = done.names(&["node node3 bandwidth"]).has_pairs(PointStatus::Ok, 12);
    let exclude = done.stdout.lines().last().unwrap();
    let placed = cluster.control(&format!("exec srun --nodes=3 {exclude} hostname"));
    assert!(placed.lines().count() == 3 && !placed.contains("node3"), "{exclude}: {placed}");

    cluster.control("mend");
    cluster.control("exec scontrol update nodename=node2 state=drain reason=fan");
    let done = scan(&cluster, "--backend tcp --launcher srun").exits(1);
    done.names(&["node node2 unreachable"]).has_pairs(PointStatus::Ok, 6).prints("drained (fan)");
}

#[test]
fn a_node_that_is_cut_off_is_named_and_the_others_are_measured() {
    let cluster = cluster!();
    cluster.control("cut node2");
    // mpirun starts no rank at all, and does not say whom it waits for.
    let launcher = if cfg!(feature = "mpi") { "--backend mpi" } else { "--backend tcp" };
    let done = scan(&cluster, launcher).exits(1).names(&["node node2 unreachable"]);
    done.has_pairs(PointStatus::Ok, 6).prints("\n--exclude=node2\n");
    // The first step never ends, and the next must not wait for it.
    let done = scan(&cluster, "--backend tcp --launcher srun").exits(1);
    done.names(&["node node2 unreachable"]).has_pairs(PointStatus::Ok, 6);
}

#[test]
fn a_cut_link_is_a_pair_and_a_dead_port_is_a_node() {
    let cluster = cluster!();
    let flags = "--backend tcp";
    cluster.control("cut node1 node4");
    let done = scan(&cluster, flags).exits(1).names(&["pair node1,node4 unreachable"]);
    done.has_pairs(PointStatus::Ok, 10).prints("--exclude=node[1,4]");
    cluster.control("cut node2 node4");
    cluster.control("cut node3 node4");
    scan(&cluster, flags).exits(1).names(&["node node4 unreachable"]).has_pairs(PointStatus::Ok, 6);
}
