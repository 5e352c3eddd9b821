//! The layers view, and the search for a step's exact size.

use crate::support::{Scene, run};

#[cfg(feature = "mpi")]
#[test]
fn a_step_in_one_layer_is_marked_and_its_command_finds_the_byte() {
    let scene = Scene::new();
    let slow_from_1234 = scene.preload(
        "#include <unistd.h>
        int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
            if (tag == 1 && count >= 1234) usleep(300);
            return PMPI_Send(data, count, type, to, tag, comm);
        }",
    );
    let flags = "--backend ucx --benchmark pingpong --sizes 600..2000+200 --set warmup=2 --iterations 90 -o r.json";
    let done = scene.run(&format!("fabscope run {slow_from_1234} {flags}")).exits(0);
    let done = done.prints("# layers of pingpong: one-way latency in us").prints("mpi over");
    assert_eq!(done.stdout.lines().filter(|line| !line.starts_with('#')).count(), 16);
    let shown = scene.run("fabscope show r.json").exits(0);
    assert_eq!(shown.stdout, done.stdout);

    let mut lines = done.stdout.lines();
    lines.find(|line| line.contains("mpi steps") && line.ends_with("between 1200 B and 1400 B"));
    let command = lines.next().expect(&done.stdout).split_once("to find the byte: ").unwrap().1;
    let found = scene.run(command).exits(0).prints("# the step is at 1234 B");
    assert!(found.result().points.iter().any(|point| point.size == 1233));
}

#[test]
fn the_profile_has_a_column_for_each_backend_that_is_there() {
    let line = "env FABSCOPE_LIBFABRIC=absent.so UCX_TLS=tcp fabscope run layers --sizes 8,64";
    let done = run(&format!("{line} --backend tcp,libfabric,ucx --launches 2")).exits(0);
    let view = done.stdout.split_once("# layers of bandwidth: MB/s\n").unwrap().1;
    let headings = view.lines().take(2).flat_map(str::split_whitespace).collect::<Vec<_>>();
    assert_eq!(headings.join(" "), "# ucx tcp ucx over # Size(B) (tcp) (tcp) tcp");
}

#[test]
fn a_search_needs_one_case_and_two_sizes_and_stops_at_wrong_data() {
    let scene = Scene::new();
    let step = |flags| scene.run(&format!("fabscope step --benchmark pingpong {flags}"));
    step("--backend tcp,ucx --sizes 8,16").exits(2).says("one case, not 2");
    step("--backend tcp --sizes 8").exits(2).says("a size on each side");
    step("--backend tcp --sizes 8,16 --duration 1s").exits(2).says("--duration");
    step("--backend tcp --sizes 8,16 --inject flip,every=1")
        .exits(3)
        .prints("the search ended early");
    step("--backend ucx --sizes 8,16 --set launch.env.UCX_TLS=nonesuch").exits(4).says("nonesuch");
}
