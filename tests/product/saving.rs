use fabscope::model::result::RunResult;

use crate::support::{Scene, program};

const SHORT: &str = "run --benchmark pingpong --backend tcp --sizes 8";

#[test]
fn a_file_is_replaced_only_by_force_and_through_its_link() {
    let scene = Scene::new();
    scene.write("old.json", "precious");
    std::os::unix::fs::symlink("old.json", scene.path("link.json")).unwrap();
    scene.run(&format!("fabscope {SHORT} --output link.json")).exits(2).says("--force");
    assert_eq!(scene.read("old.json"), "precious");
    scene.run(&format!("fabscope {SHORT} --output link.json --force")).exits(0);
    assert_eq!(serde_json::from_str::<RunResult>(&scene.read("old.json")).unwrap().points.len(), 1);
}

#[test]
fn a_place_that_cannot_hold_the_result_is_refused_before_any_launch() {
    let scene = Scene::new();
    for (output, cause) in
        [("no/folder/r.json", "No such file"), (". --force", "not a regular file")]
    {
        assert_eq!(
            scene.run(&format!("fabscope {SHORT} --output {output}")).exits(2).says(cause).stdout,
            ""
        );
    }
}

#[test]
fn a_full_disk_is_an_error_and_the_table_is_still_printed() {
    let scene = Scene::new();
    let script = format!(
        "mkdir disk && mount -t tmpfs -o size=4k tmpfs disk && echo >disk/filler && \
         exec '{}' {SHORT} --output disk/r.json",
        program()
    );
    let done = scene.write("full.sh", script).run("unshare --mount --map-root-user sh full.sh");
    done.exits(4).says("disk/r.json: No space left").prints("pass");
}

#[test]
fn a_full_stdout_is_an_error_and_the_result_is_still_saved() {
    let scene = Scene::new();
    let done =
        scene.write("s.sh", format!("exec '{}' {SHORT} >/dev/full", program())).run("sh s.sh");
    assert_eq!(done.exits(4).says("cannot write to stdout").result().points.len(), 1);
}

/// Scripts read these names, so they are checked in the text and not through the types.
#[test]
fn the_result_has_the_documented_names() {
    let done = Scene::new().run(&format!("fabscope {SHORT} --json --seed 7")).exits(0);
    let json: serde_json::Value = serde_json::from_str(&done.stdout).unwrap();
    let expected = serde_json::json!({
        "/format": 1, "/seed": 7, "/status": "complete", "/launches/0/backend": "tcp",
        "/launches/0/transport": "tcp", "/launches/0/ranks/1/rank": 1,
        "/points/0/benchmark": "pingpong", "/points/0/provider": null, "/points/0/memory": "host",
        "/points/0/size": 8, "/points/0/window": null, "/points/0/ranks": 2,
        "/points/0/validate": "sample", "/points/0/status": "ok", "/points/0/reason": null,
        "/points/0/interval_from": "batches", "/points/0/by_launch/0/launch": 0,
        "/points/0/validation/status": "passed", "/points/0/validation/faults": [],
    });
    for (pointer, value) in expected.as_object().unwrap() {
        assert_eq!(json.pointer(pointer), Some(value), "{pointer}");
    }
    for name in
        ["time_ns/typical", "time_ns/ci95/1", "time_ns/p50", "bytes_per_s_ci95/0", "messages_per_s"]
    {
        assert!(json.pointer(&format!("/points/0/{name}")).unwrap().as_f64() > Some(0.0), "{name}");
    }
}

#[test]
fn a_result_of_each_released_format_opens_whole() {
    let saved: serde_json::Value =
        serde_json::from_str(include_str!("results/format-1.json")).unwrap();
    let opened: RunResult = serde_json::from_value(saved.clone()).unwrap();
    assert_holds(&serde_json::to_value(opened).unwrap(), &saved, "");
}

/// Later versions may add fields, but lose none.
fn assert_holds(opened: &serde_json::Value, saved: &serde_json::Value, path: &str) {
    use serde_json::Value::{Array, Object};
    match saved {
        Object(fields) => fields.iter().for_each(|(name, field)| {
            assert_holds(&opened[name], field, &format!("{path}/{name}"))
        }),
        Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(nth, item)| assert_holds(&opened[nth], item, &format!("{path}/{nth}"))),
        _ => assert_eq!(opened, saved, "{path}"),
    }
}
