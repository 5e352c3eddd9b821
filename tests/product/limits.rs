//! Input past a limit of docs/limits.md is refused by name, and input just within one works.

use crate::support::{Scene, run};

const PLAN: &str = "fabscope run --dry-run --benchmark pingpong --backend tcp";

#[test]
fn a_plan_past_a_limit_is_refused_with_that_limit() {
    let many_lists = format!("--set 'launch.hosts=[{}]'", "\"a[1-65535]\",".repeat(1000));
    let long_names = format!("--hosts '{}[1-65535]'", "a".repeat(90_000));
    let many_ranges = format!("--hosts 'a[1-65535]{}'", "[1]".repeat(30_000));
    for (flags, limit) in [
        ("--sizes 2T", "limit of 1 TiB"),
        ("--sizes 1..60000+1 --ranks 2,3", "limit of 100000 points"),
        ("--sizes 1..60000+1 --launches 400", "limit of 2000000"),
        ("--ranks 65537", "to 65536"),
        ("--ranks 65536 --set threads=1024", "limit of 1048576"),
        ("--launches 401", "to 400"),
        (&many_lists, "limit of 1048576 items"),
        (&long_names, "limit of 255 characters"),
        (&many_ranges, "limit of 8 ranges"),
    ] {
        run(&format!("{PLAN} {flags}")).exits(2).says(limit);
    }
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    let scene = Scene::new();
    std::fs::File::create(scene.path("huge")).unwrap().set_len(1 << 40).unwrap();
    scene.run("fabscope show huge").exits(2).says("limit of 1 GiB");
    scene.run("fabscope run ./huge").exits(2).says("limit of 1 MiB");
    scene.run(&format!("{PLAN} --hosts ./huge")).exits(2).says("limit of 1 MiB");
}

#[test]
fn a_long_irregular_list_of_sizes_is_shown() {
    run(&format!("{PLAN} --sizes 1..20000+1,1M")).exits(0).prints("20,001 points");
}
