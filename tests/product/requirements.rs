use fabscope::model::result::{PointStatus, RunStatus};

use crate::support::{Scene, fake, run};

const ONE_POINT: &str = "fabscope run --benchmark pingpong --sizes 8";

#[test]
fn each_gate_can_hold_and_can_fail() {
    let gated = |gates: &str| run(&format!("{ONE_POINT} --backend tcp --set '{gates}'"));
    gated(r#"require={ transport = "TCP", max_time = "10s", min_bandwidth = "1B/s" }"#).exits(0);
    for (gate, cause) in [
        ("transport=shm", "transport shm is required, but it is tcp"),
        ("max_time=1ns", "and max_time is 0.00100 us"),
        ("min_bandwidth=1TB/s", "and min_bandwidth is 1000000 MB/s"),
    ] {
        let done = gated(&format!("require.{gate}")).exits(1).says(cause).says("NOT MET");
        assert_eq!(
            (done.result().status, done.statuses()),
            (RunStatus::Complete, vec![PointStatus::Ok])
        );
    }
    gated("require.transport=unknown").exits(2);
    gated("require.transport=shm,tcp").exits(2).says("takes one value");
    gated("require={ max_tim = 1 }").exits(2).says("Did you mean `require.max_time`?");
}

#[test]
fn a_gate_is_not_lost_with_a_twin_case_or_a_skipped_point() {
    let profile = r#"
        defaults = { benchmark = "pingpong", backend = "tcp", sizes = 8 }
        case = [{}, { require = { max_time = "1ns" } }]
    "#;
    Scene::new().write("p.toml", profile).run("fabscope run p.toml").exits(1);
    run(&format!("{ONE_POINT},512G {} --set require.max_time=10s", fake("efa")))
        .exits(1)
        .says("it was skipped");
}

#[test]
fn wrong_data_outranks_a_gate() {
    run(&format!(
        "{ONE_POINT},16 --backend tcp --validate all --inject flip --set require.transport=shm"
    ))
    .exits(3);
}

#[cfg(feature = "mpi")]
mod mpi {
    use super::*;

    const SHM: &str = "--set require.transport=shm";

    #[test]
    fn a_fall_back_to_tcp_is_seen() {
        let mpich = crate::support::mpich();
        let open_mpi_tcp = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo";
        let mpich_tcp = "MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self UCX_NET_DEVICES=lo";
        for (backend, tcp) in [("--backend mpi", open_mpi_tcp), (&mpich, mpich_tcp)] {
            run(&format!("{ONE_POINT} {backend} {SHM}")).exits(0).prints("transport shm");
            let done = run(&format!("env {tcp} {ONE_POINT} {backend} {SHM}"));
            let done = done.exits(1).says("but it is tcp (from byte counters");
            assert_eq!(done.result().launches[0].ranks[0].nic.as_ref().unwrap().name, "lo");
        }
    }

    #[test]
    fn tcp_at_one_size_only_is_seen() {
        let scene = Scene::new();
        let preload = scene.preload(
            r#"#include <netinet/in.h>
            #include <unistd.h>
            int MPI_Send(const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c) {
                static int out, in;
                static char copy[3000];
                if (n == 3000 && !out) {
                    struct sockaddr_in at = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
                    socklen_t len = sizeof at;
                    int listener = socket(AF_INET, SOCK_STREAM, 0);
                    bind(listener, (void *)&at, len), listen(listener, 1), getsockname(listener, (void *)&at, &len);
                    connect(out = socket(AF_INET, SOCK_STREAM, 0), (void *)&at, len);
                    in = accept(listener, 0, 0);
                }
                if (n == 3000) write(out, b, n), recv(in, copy, n, MSG_WAITALL);
                return PMPI_Send(b, n, t, to, tag, c);
            }"#,
        );
        let done = scene.run(&format!("{ONE_POINT},3000 --iterations 200 {preload} {SHM}"));
        done.exits(1).says("but it is shm+tcp");
    }

    #[test]
    fn the_figures_do_not_follow_mpis_clock() {
        let scene = Scene::new();
        let preload = scene.preload("double MPI_Wtime(void) { return 1e6 * PMPI_Wtime(); }");
        let start = std::time::Instant::now();
        let done = scene
            .run(&format!("{ONE_POINT} --iterations 9 --inject delay,every=1,time=2ms {preload}"))
            .exits(0);
        let (times, clock) = (
            done.result().points[0].figures.time_ns.clone().unwrap(),
            done.result().launches[0].clock.as_ref().unwrap(),
        );
        assert!(times.mean >= 0.99e6 && times.mean * 18.0 < start.elapsed().as_nanos() as f64);
        assert!(clock.tick_ns > 0.0 && clock.read_ns > 0.0);
    }
}
