//! `compare` and `show` on saved results.

use fabscope::model::result::{RunResult, RunStatus};
use serde_json::Value;

use crate::support::{Scene, run};

const RELEASED: &str = include_str!("results/format-1.json");

#[cfg(feature = "mpi")]
fn differences(comparison: &str) -> Vec<String> {
    let comparison: Value = serde_json::from_str(comparison).unwrap();
    let what = |difference: &Value| difference["what"].as_str().unwrap().to_string();
    comparison["differences"].as_array().unwrap().iter().map(what).collect()
}

#[test]
fn one_launch_a_side_is_unsure_and_says_how_to_settle_it() {
    let scene = Scene::new();
    scene.run("fabscope run --benchmark pingpong --backend tcp --sizes 8 -o a.json").exits(0);
    scene.run("fabscope compare a.json a.json").exits(0).prints("unsure").prints("--launches 6");
    let json = scene.run("fabscope compare a.json a.json --json").exits(0).stdout;
    let point = &serde_json::from_str::<Value>(&json).unwrap()["points"][0];
    let fields =
        ["benchmark", "size", "change", "verdict", "ci95"].map(|name| point[name].to_string());
    assert_eq!(fields, ["\"pingpong\"", "8", "0.0", "\"unsure\"", "null"]);
}

#[test]
fn a_missing_failed_or_unlike_point_exits_with_1() {
    let scene = Scene::new();
    let save = |name: &str, flags: &str| {
        scene.run(&format!("fabscope run --backend tcp --iterations 2 -o {name} {flags}")).code
    };
    assert_eq!(save("base", "--benchmark bandwidth --sizes 8,16"), 0);
    assert_eq!(save("fewer", "--benchmark bandwidth --sizes 8"), 0);
    assert_eq!(save("narrow", "--benchmark bandwidth --sizes 8,16 --window 4"), 0);
    assert_eq!(save("wrong", "--benchmark bandwidth --sizes 8,16 --inject flip,rank=1,every=1"), 3);
    scene.run("fabscope compare base fewer").exits(1).prints("missing at 16");
    scene.run("fabscope compare base narrow").exits(1).prints("window 64 against 4");
    scene.run("fabscope compare base wrong").exits(1).prints("it is failed: wrong data");
    scene.run("fabscope compare base fewer --common").prints(", 1 left out");
    scene
        .run("fabscope export fewer --baseline base --common --format markdown")
        .prints(", 1 left out");
    scene.run("fabscope compare base narrow --common").exits(2).says("no point to compare");
    scene
        .run("fabscope compare base base --backends tcp,mpi")
        .exits(2)
        .says("no point of that backend");
}

#[test]
fn a_new_run_that_did_not_finish_or_missed_a_requirement_fails_though_its_points_hold() {
    let scene = Scene::new();
    let line =
        "fabscope run --benchmark pingpong --backend tcp --sizes 8 --set require.max_time=1ns";
    let mut result = scene.run(line).exits(1).saved.unwrap();
    let save = |name: &str, result: &RunResult| {
        _ = scene.write(name, serde_json::to_string(result).unwrap())
    };
    save("missed", &result);
    result.failures.clear();
    save("base", &result);
    save("cut", &RunResult { status: RunStatus::Interrupted, ..result });
    scene.run("fabscope compare base missed").exits(1).prints("a requirement is not met");
    scene.run("fabscope compare base cut").exits(1).prints("it did not finish");
    scene.run("fabscope compare base cut --common").exits(0);
}

/// After an upgrade, two tables give no lead. The comparison must.
#[cfg(feature = "mpi")]
#[test]
fn another_mpi_or_transport_is_named_beside_the_change() {
    let mpich = crate::support::mpich();
    let scene = Scene::new();
    let over_tcp = crate::support::OPEN_MPI_OVER_TCP;
    for (name, flags) in [("ompi", "--backend mpi"), ("mpich", &mpich), ("tcp", over_tcp)] {
        scene
            .run(&format!(
                "fabscope run --benchmark pingpong --sizes 8 --launches 8 -o {name} {flags}"
            ))
            .exits(0);
    }
    assert!(
        differences(&scene.run("fabscope compare ompi mpich --json").stdout)
            .contains(&"library".into())
    );
    let slower = scene.run("fabscope compare ompi tcp").exits(1).prints("SLOWER");
    slower
        .prints("differs: transport (mpi): shm -> tcp")
        .prints("OMPI_MCA_btl (mpi): (none) -> self,tcp");
    assert_eq!(differences(&scene.run("fabscope compare ompi ompi --json").stdout), [""; 0]);
}

#[test]
fn show_prints_the_table_that_the_run_printed() {
    let scene = Scene::new();
    let done = scene.run("fabscope run --benchmark pingpong,allreduce --backend tcp --sizes 8 --sweep A=1,2 --launches 1 -o a");
    assert_eq!(scene.run("fabscope show a").exits(0).stdout, done.exits(0).stdout);
}

#[test]
fn a_result_opens_the_same_however_it_was_saved() {
    let scene = Scene::new();
    let clean = scene.write("a", RELEASED).run("fabscope show a").exits(0).stdout;
    let windows = format!("\u{feff}{}", RELEASED.replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for saved in [windows.into_bytes(), wide] {
        assert_eq!(scene.write("a", saved).run("fabscope show a").exits(0).stdout, clean);
    }
}

#[test]
fn a_cut_off_foreign_or_newer_result_exits_with_2_and_the_cause() {
    let scene = Scene::new();
    scene.write("good", RELEASED);
    for (contents, cause) in [
        (RELEASED[..RELEASED.len() / 2].to_string(), "cut off at line"),
        (String::new(), "it is empty"),
        (r#"{ "results": [] }"#.into(), "not a fabscope result"),
        (RELEASED.replacen("\"format\": 1", "\"format\": 2", 1), "newer format 2"),
        (RELEASED.replacen("\"launch\": 0", "\"launch\": 99", 1), "damaged"),
        (RELEASED.replacen("\"size\"", "\"sized\"", 1), "missing field `size`"),
    ] {
        scene.write("bad", contents);
        for command in ["show bad", "compare good bad", "run --backend tcp --baseline bad"] {
            let done = scene.run(&format!("fabscope {command}")).exits(2).says("bad").says(cause);
            assert!(done.saved.is_none() && done.stdout.is_empty());
        }
    }
}

#[test]
fn a_file_that_is_not_there_is_named() {
    run("fabscope show nowhere.json").exits(2).says("cannot open nowhere.json");
}
