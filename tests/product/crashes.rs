//! A library that crashes or hangs costs one point, not the run.

use fabscope::model::result::PointStatus::{Failed, Ok};
use nix::sys::signal::Signal;

use crate::supervision::start_endless;
use crate::support::{Scene, send};

on_each_backend!(a_crash_is_a_result, an_abort_with_no_lost_peer_is_a_crash);

fn crashes_with(signal: Signal, backend: &str) {
    let scene = Scene::new();
    let (running, so_far) = start_endless(&scene, backend);
    send(so_far.launches[0].ranks[1].pid, signal);
    let done = running.finish().exits(4).says("a rank crashed: pingpong").says("at 64 KiB");
    assert_eq!(done.statuses(), [Ok, Failed]);
    let reason = done.result().points[1].reason.clone().unwrap();
    assert!(reason.starts_with("rank 1 on") && reason.ends_with(signal.as_str()), "{reason}");
}

fn a_crash_is_a_result(backend: &str) {
    crashes_with(Signal::SIGSEGV, backend);
}

fn an_abort_with_no_lost_peer_is_a_crash(backend: &str) {
    crashes_with(Signal::SIGABRT, backend);
}

#[test]
fn every_signal_of_a_crash_is_named() {
    [Signal::SIGILL, Signal::SIGFPE]
        .into_iter()
        .for_each(|signal| crashes_with(signal, "--backend tcp"));
}

#[cfg(feature = "mpi")]
mod mpi {
    use super::*;
    use crate::support::Finished;

    /// Runs a case for each size, with `harm` in front of every send.
    fn with_harm(harm: &str, sizes: &[u64]) -> Finished {
        let scene = Scene::new();
        let preload = scene.preload(&format!(
            "#include <stdlib.h>\n#include <unistd.h>
            int MPI_Send(const void *b, int n, MPI_Datatype t, int to, int tag, MPI_Comm c) {{
                {harm}
                return PMPI_Send(b, n, t, to, tag, c);
            }}"
        ));
        let cases: String =
            sizes.iter().map(|size| format!("[[case]]\nsizes = {size}\n")).collect();
        let flags = "--benchmark pingpong --iterations 3 --set launch.stall_timeout=2s";
        scene.write("p.toml", cases).run(&format!("fabscope run p.toml {flags} {preload}")).exits(4)
    }

    #[test]
    fn a_new_launch_takes_the_rest() {
        let done =
            with_harm("if (n == 5000) *(volatile int *)0 = 0;", &[1, 5000, 2]).says("SIGSEGV");
        assert_eq!((done.statuses(), done.result().launches.len()), (vec![Ok, Failed, Ok], 2));
    }

    #[test]
    fn harm_before_a_jobs_first_batch_is_laid_to_that_job() {
        // Rank 0's order after the last data of the first job ends that job. The next starts one.
        let second_job = "static int orders = -1; if (n == 5000) orders = 0; \
            if (to == 1 && n == 5 && orders == 0) orders = 1; else if (orders == 1)";
        for (harm, cause) in
            [("abort();", "SIGABRT"), ("for (;;) pause();", "the others wait for rank 0")]
        {
            let done = with_harm(&format!("{second_job} {harm}"), &[5000, 1, 2]).says(cause);
            assert_eq!(done.statuses(), [Ok, Failed, Ok]);
        }
    }
}
