//! Launch settings, launchers' output and doctor, on this host.

use crate::support::{Scene, run};

const ONE_POINT: &str = "fabscope run --benchmark pingpong --sizes 8 --backend tcp";

/// A launcher that runs `first`, then starts its ranks itself.
fn own_launcher(scene: &Scene, first: &str) -> &'static str {
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = -n ] || exit\nranks=$2\nshift 2\n{first}\n\
         for rank in $(seq 0 $((ranks - 1))); do FABSCOPE_RANK=$rank \"$@\" & done\nwait\n"
    );
    scene.write("own.sh", script).run("chmod +x own.sh");
    "--set launch.program=./own.sh"
}

#[test]
fn a_flood_of_output_is_folded_and_stays_out_of_the_table() {
    let scene = Scene::new();
    let launcher = own_launcher(&scene, "yes noise | head -n 50000; seq 50000 >&2");
    let done = scene.run(&format!("{ONE_POINT} {launcher}")).exits(0);
    let output = &done.result().launches[0].output;
    assert_eq!(
        [&output[0], &output[20], &output[60]],
        ["noise [50000 times]", "[49941 lines left out]", "50000"]
    );
    assert!(!done.stdout.contains("noise") && !done.stderr.contains("noise"));
}

#[test]
fn relays_hold_the_links_of_a_console_that_is_short_of_files() {
    let scene = Scene::new();
    let launcher = own_launcher(&scene, r#"grep -ls "^PPid:.$PPID$" /proc/[0-9]*/status | wc -l"#);
    let done = scene
        .run(&format!("prlimit --nofile=64 {ONE_POINT} --iterations 3 --ranks 40 {launcher}"))
        .exits(0);
    let launch = &done.result().launches[0];
    // The console's children: six relays and the launcher.
    assert_eq!((launch.ranks.len(), &*launch.output[0]), (40, "7"));
}

#[test]
fn a_library_that_crashes_on_every_point_ends_the_relaunches() {
    let scene = Scene::new();
    scene.write("crash.c", "#include <stdlib.h>\n#include <unistd.h>\n#include <sys/uio.h>\n#include <sys/syscall.h>\n\
        ssize_t writev(int f, const struct iovec *v, int n) {\n\
        if (v[1].iov_len > 999 && v[1].iov_len % 2) abort();\nreturn syscall(SYS_writev, f, v, n); }");
    scene.run("cc -shared -fPIC -o crash.so crash.c").exits(0);
    // One point that works sets the count back.
    let sizes = [1001, 1000].into_iter().chain((1003..1070).step_by(2));
    scene.write(
        "p.toml",
        sizes.map(|size| format!("[[case]]\nsizes = {size}\n")).collect::<String>(),
    );
    let flags =
        "--benchmark pingpong --backend tcp --iterations 3 --set launch.env.LD_PRELOAD=./crash.so";
    let done = scene.run(&format!("fabscope run p.toml {flags}")).exits(4);
    assert_eq!(done.prints("too many launches in a row").result().launches.len(), 2 + 32);
}

#[test]
fn chosen_cpus_are_used_and_a_shared_one_is_flagged() {
    let done = run(&format!("{ONE_POINT} --set launch.cpus=1,0")).exits(0);
    let cpus: Vec<_> =
        done.result().launches[0].ranks.iter().map(|rank| rank.cpus.clone()).collect();
    assert_eq!((cpus, done.result().warnings.len()), (vec![vec![1], vec![0]], 0));
    let done =
        run(&format!("{ONE_POINT} --set launch.cpus=0,0")).exits(0).says("more ranks than cores");
    assert_eq!(done.result().warnings.len(), 1);
    run(&format!("{ONE_POINT} --set launch.cpus=0,999")).exits(4).says("`cpus` names 999");
    run(&format!("{ONE_POINT} --set launch.nics=absent0")).exits(4).says("`nics` names absent0");
}

#[test]
fn settings_that_cannot_hold_are_refused_before_any_launch() {
    for (flags, cause) in [
        ("--hosts 'a;b'", "`a;b` is not a host name"),
        ("--hosts ./absent", "cannot read the host file ./absent"),
        ("--hosts a,b --launcher local", "but `launcher` is local"),
        ("--launcher ssh", "name the `hosts`"),
        ("--hosts a,b --ranks 5 --set launch.ranks_per_host=2", "need 3 hosts, not 2"),
        ("--set launch.slurm.partion=x", "Did you mean `partition`?"),
        ("--connect a:b", "is not HOST, HOST:PORT"),
    ] {
        run(&format!("{ONE_POINT} --dry-run {flags}")).exits(2).says(cause);
    }
}

#[test]
fn doctor_gives_each_missing_piece_a_remedy_and_shows_no_secret() {
    let line = "env PATH=/absent FABSCOPE_LIBFABRIC=absent.so FABSCOPE_UCX=absent.so UCX_TLS=rc UCX_TOKEN=hunter2 fabscope doctor --json";
    let done = run(line).exits(0).prints("UCX_TLS=rc");
    assert!(!done.stdout.contains("hunter2"));
    let report: serde_json::Value = serde_json::from_str(&done.stdout).unwrap();
    for name in ["ssh", "srun", "libfabric", "ucx", "gpus"] {
        let mut findings = report["hosts"][0]["findings"].as_array().unwrap().iter();
        let finding = findings.find(|finding| finding["name"] == name).unwrap();
        assert!(finding["status"] == "missing" && finding["remedy"].is_string(), "{finding}");
    }
    run("fabscope doctor").exits(0).prints("ok       libfabric").prints("ok       ucx");
}

#[cfg(feature = "mpi")]
#[test]
fn the_launchers_own_binding_is_recorded_from_inside() {
    let with = |bind| {
        let flags = format!(
            "--set launch.bind=none --set 'launch.args=--bind-to {bind} --report-bindings'"
        );
        run(&format!("fabscope run --benchmark pingpong --sizes 8 --backend mpi {flags}")).exits(0)
    };
    let bound = with("hwthread");
    assert!(
        bound.result().launches[0].ranks.iter().all(|rank| rank.pinned)
            && !bound.stdout.contains("MCW")
    );
    assert_eq!(with("none").result().warnings, ["ranks are not pinned"]);
}
