//! The tarball, with its completions and man pages. `scripts/test-install` covers `cargo install`.

use std::path::Path;

use crate::support::{Scene, program};

#[test]
fn the_tarball_runs_where_it_is_unpacked_and_has_its_completions_and_man_pages() {
    let (scene, built) = (Scene::new(), program());
    let programs = ["fabscope", "fabscope-mpi"].map(|name| Path::new(&built).with_file_name(name));
    ["built", "prefix"].iter().for_each(|folder| std::fs::create_dir(scene.path(folder)).unwrap());
    for path in programs.iter().take(if cfg!(feature = "mpi") { 2 } else { 1 }) {
        std::os::unix::fs::symlink(path, scene.path("built").join(path.file_name().unwrap()))
            .unwrap();
    }
    let made = scene.run(concat!("'", env!("CARGO_MANIFEST_DIR"), "/scripts/dist' built"));
    let tarball = made.exits(0).says("needs glibc 2.").stdout;
    scene.run(&format!("tar -xzf {tarball} --strip-components=1 -C prefix")).exits(0);

    let done = scene.run("prefix/bin/fabscope run quick --sizes 8 --iterations 10").exits(0);
    let workers = done.result().launches.iter().map(|launch| launch.command.join(" "));
    assert!(workers.clone().all(|command| command.contains("/prefix/bin/fabscope")));
    assert_eq!(
        workers.filter(|it| it.ends_with("fabscope-mpi")).count(),
        usize::from(cfg!(feature = "mpi"))
    );

    let man = |page| scene.run(&format!("man --nj --nh -M prefix/share/man {page}"));
    man("fabscope.1").exits(0).prints("Exit codes").prints("fabscope-links");
    man("fabscope-run").exits(0).prints("--baseline");
    man("fabscope-worker").exits(16);

    let offers = |words: &str| {
        let script = format!(
            ". prefix/share/bash-completion/completions/fabscope; COMP_WORDS=({words}); \
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _fabscope fabscope \"${{COMP_WORDS[-1]}}\" \"${{COMP_WORDS[-2]}}\"; echo ${{COMPREPLY[*]}}"
        );
        scene.write("tab.bash", script).run("bash tab.bash").exits(0).stdout.trim().to_string()
    };
    assert_eq!(offers("fabscope s"), "show step serve schema");
    assert_eq!(offers("fabscope run reg"), "regression");
    assert_eq!(offers("fabscope run --benchmark put-l"), "put-latency");
    assert_eq!(offers("fabscope export r.json --format j"), "junit");
}
