use fabscope::console::profile::BUILT_IN;
use fabscope::model::result::RunResult;

use crate::support::{Scene, program, run};

const CLEAN: &str = r#"description = "Nightly"

[launch]
stall_timeout = "10s"
env = { UCX_TLS = "rc,sm" }

[defaults]
sizes = ["4KiB", "1..2"]

[[case]]
benchmark = ["pingpong", "bandwidth"]
backend = ["tcp", "libfabric"]
provider = ["shm", "tcp"]
window = [16, 64]
validate = "all"
"#;

fn plan(profile: impl AsRef<[u8]>, flags: &str) -> RunResult {
    let scene = Scene::new();
    let done = scene
        .write("p.toml", profile)
        .run(&format!("fabscope run p.toml --dry-run --json {flags}"));
    serde_json::from_str(&done.exits(0).stdout).unwrap()
}

fn cases(plan: &RunResult) -> Vec<String> {
    plan.cases().iter().map(|points| plan.points[points.start].case.to_string()).collect()
}

#[test]
fn a_key_multiplies_only_the_cases_that_take_it() {
    let plan = plan(CLEAN, "--validate sample");
    let expected = [
        "pingpong tcp",
        "pingpong libfabric/shm",
        "pingpong libfabric/tcp",
        "bandwidth tcp, window 16",
        "bandwidth tcp",
        "bandwidth libfabric/shm, window 16",
        "bandwidth libfabric/shm",
        "bandwidth libfabric/tcp, window 16",
        "bandwidth libfabric/tcp",
    ];
    assert_eq!(cases(&plan), expected);
    assert_eq!(
        plan.points.iter().take(4).map(|point| point.size).collect::<Vec<_>>(),
        [4096, 1, 2, 4096]
    );
}

#[test]
fn flags_override_and_select() {
    let flags = "--validate off --set window=2,2,3 --case bandwidth/libfabric/tcp,1";
    let expected = [
        "pingpong tcp, validate off",
        "bandwidth libfabric/tcp, window 2, validate off",
        "bandwidth libfabric/tcp, window 3, validate off",
    ];
    assert_eq!(cases(&plan(CLEAN, flags)), expected);
}

#[test]
fn a_profile_as_people_save_it_reads_as_a_clean_one() {
    let untidy = CLEAN.replace("\"4KiB\"", "\"4 kib\"").replace("\"all\"", "\"ALL \"");
    let untidy = untidy
        .replace("pingpong", "PingPong")
        .replace("\"tcp\"", "\"TCP\"")
        .replace("16", "\"16\"");
    let (clean, untidy) =
        (plan(CLEAN, ""), plan(format!("\u{feff}{}", untidy.replace('\n', "\r\n")), ""));
    assert_eq!((untidy.points, untidy.profile), (clean.points, clean.profile));
}

#[test]
fn the_saved_profile_gives_the_same_plan_again() {
    let first = plan(CLEAN, "--set time=1.5s --set precision=0.7% --sizes 3..100,7");
    let again = plan(toml::to_string(&first.profile).unwrap(), "");
    assert_eq!((again.points, again.profile), (first.points, first.profile));
}

#[test]
fn a_bad_profile_gives_its_line_and_the_nearest_name_and_launches_nothing() {
    let mistakes = [
        ("window =", "windw =", "p.toml:14: unknown case key `windw`. Did you mean `window`?"),
        (
            "\"bandwidth\"",
            "\"bandwith\"",
            "p.toml:11: unknown benchmark `bandwith`. Did you mean `bandwidth`?",
        ),
        ("\"pingpong\"", "\"osu_latency\"", "Did you mean `pingpong`?"),
        (
            "stall_timeout",
            "stall_time",
            "p.toml:4: unknown launch key `stall_time`. Did you mean `stall_timeout`?",
        ),
        ("env =", "Stall-Timeout = 1 #", "p.toml:5: `Stall-Timeout` is set twice"),
        ("[defaults]", "[default]", "p.toml:7: unknown key `default`. Did you mean `defaults`?"),
        ("\"all\"", "\"al\"", "p.toml:15: unknown validation mode `al`. Did you mean `all`?"),
        ("\"all\"", "all", "p.toml:15: "),
        ("[16, 64]", "[16, 0]", "p.toml:14: `0` is not a whole number from 1"),
        ("[16, 64]", "[]", "p.toml:14: the list is empty"),
        ("\"1..2\"", "\"1..2 kilo\"", "p.toml:8: `2 kilo` is not a size"),
        ("\"1..2\"", "\"1..90K+1\"", "over the limit of 100000 points"),
        ("\"10s\"", "10", "p.toml:4: `10` is not a time"),
        ("benchmark = [", "# [", "p.toml:10: this case names no `benchmark`"),
        ("description", "sizes", "p.toml:1: `sizes` belongs under [defaults]"),
    ];
    for (right, wrong, message) in mistakes {
        let scene = Scene::new();
        let done =
            scene.write("p.toml", CLEAN.replace(right, wrong)).run("fabscope --profile p.toml");
        assert!(done.exits(2).says(message).saved.is_none());
    }
}

#[test]
fn a_key_that_no_case_takes_is_pointed_out() {
    let profile = "[[case]]\nbenchmark = \"pingpong\"\nbackend = \"tcp\"\nwindow = 4\n";
    let done =
        Scene::new().write("p.toml", profile).run("fabscope run p.toml --dry-run --set op=max");
    done.exits(0).says("p.toml:4: `window` is ignored").says("--set op=max: `op` is ignored");
}

#[test]
fn a_required_case_stays_required_beside_an_optional_twin() {
    let profile = r#"
        defaults = { benchmark = "pingpong", backend = "tcp", sizes = 8 }
        case = [{ memory = "host" }, { memory = "cuda", optional = true }, { memory = "cuda" }]
    "#;
    Scene::new().write("p.toml", profile).run("fabscope run p.toml").exits(4);
}

#[test]
fn an_error_points_at_the_word() {
    let scene = Scene::new();
    let done =
        scene.write("p.toml", CLEAN.replace("libfabric", "fabric")).run("fabscope run p.toml");
    insta::assert_snapshot!(done.exits(2).stderr);
}

#[test]
fn bad_flags_and_files_are_named() {
    let scene = Scene::new();
    scene
        .write("empty.toml", "")
        .write("latin1.toml", b"description = '5 \xb5s'")
        .write("big.toml", " ".repeat(2 << 20));
    let mistakes = [
        ("quik", "Did you mean `quick`?"),
        ("absent.toml", "cannot read the profile absent.toml"),
        ("empty.toml", "has no [[case]]"),
        ("latin1.toml", "save it as UTF-8"),
        ("big.toml", "over the limit of 1 MiB"),
        ("--backend mpii", "--backend mpii: unknown backend `mpii`. Did you mean `mpi`?"),
        ("--sizes 4,096", "a comma separates list items"),
        ("--set bind=none", "launch.bind"),
        ("--set time", "expected KEY=VALUE"),
        ("--case 99", "no such case"),
        ("--inject flip,rank=2", "no launch has a rank 2"),
    ];
    for (words, message) in mistakes {
        scene.run(&format!("fabscope run {words}")).exits(2).says(message);
    }
}

#[test]
fn a_dry_run_shows_points_memory_time_and_commands_and_saves_nothing() {
    let flags = "--benchmark bandwidth --backend tcp,libfabric --provider nonesuch --validate all";
    let done = run(&format!("fabscope run {flags} --dry-run")).exits(0);
    let done = done
        .prints("512 MiB")
        .prints("46 points in about")
        .prints("fabscope worker  (the first of 2)");
    assert!(done.prints("cannot run here: libfabric").saved.is_none());
}

#[test]
fn every_built_in_profile_is_listed_and_plans() {
    let list = run("fabscope list").exits(0).prints("osu_bibw").stdout;
    assert_eq!(
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/profiles")).unwrap().count(),
        BUILT_IN.len()
    );
    for (name, _) in BUILT_IN {
        assert!(list.contains(&format!("\n  {name} ")));
        run(&format!("fabscope run {name} --dry-run")).exits(0).prints("points in about");
    }
}

#[test]
fn utf_16_and_other_spellings_of_flags_give_the_same_plan() {
    let flags = "--set launch.launches=2 --set require.min_bandwidth=10GB/s \
        --set require.max_time=2us --inject flip,rank=1 --case bandwidth";
    let untidy = "--set Launch.Launches=2 --set 'Require.Min-Bandwidth=80 GBIT / S' \
        --set 'require.max_time=2 µs' --inject 'Flip, rank = 1' --case Bandwidth";
    let utf_16 =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let (clean, untidy) = (plan(CLEAN, flags), plan(utf_16, untidy));
    assert_eq!((untidy.points, untidy.profile), (clean.points, clean.profile));

    let alone = run("fabscope run --set Benchmark=barrier --dry-run --json").exits(0).stdout;
    assert_eq!(serde_json::from_str::<RunResult>(&alone).unwrap().points.len(), 1);
}

#[test]
fn a_host_file_that_is_a_pipe_serves_every_variant() {
    let line = "fabscope run --benchmark barrier --backend tcp --hosts /dev/stdin --sweep A=1,2";
    let script =
        format!("printf 'a\\nb\\nc\\n' | {} --dry-run", line.replacen("fabscope", &program(), 1));
    Scene::new().write("s.sh", script).run("sh s.sh").exits(0).prints("3 ranks, variant A=2");
}
