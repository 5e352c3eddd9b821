//! The schemas in assets/, against an outside validator.

use std::path::Path;

use crate::support::{Scene, files_in, run};

fn path(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn validate(scene: &Scene, document: &str, json: &str) -> i32 {
    let schema = path(&format!("assets/{document}.schema.json"));
    let done = scene
        .write("instance.json", json)
        .run(&format!("/usr/bin/jsonschema -i instance.json '{schema}'"));
    eprintln!("{}", done.stderr);
    done.code
}

#[test]
fn the_shipped_schemas_are_those_of_the_types() {
    for document in ["profile", "result", "comparison"] {
        let shipped = std::fs::read_to_string(path(&format!("assets/{document}.schema.json")));
        let printed = run(&format!("fabscope schema {document}")).exits(0).stdout;
        assert!(shipped.unwrap() == printed, "run `make schemas`");
    }
}

#[test]
fn built_in_profiles_are_valid_and_a_typo_is_not() {
    let scene = Scene::new();
    let as_json =
        |text: &str| serde_json::to_string(&text.parse::<toml::Table>().unwrap()).unwrap();
    let read = |file: &Path| std::fs::read_to_string(file).unwrap();
    for file in files_in(path("profiles")) {
        assert_eq!(validate(&scene, "profile", &as_json(&read(&file))), 0, "{}", file.display());
    }
    for typo in
        ["[[case]]\nwindw = 1", "[[case]]\nbenchmark = 'pingpog'", "[[variant]]\nbind = 'core'"]
    {
        assert_eq!(validate(&scene, "profile", &as_json(typo)), 1, "{typo}");
    }
}

#[test]
fn results_and_comparisons_are_valid_and_a_wrong_type_is_not() {
    let scene = Scene::new();
    let sweep =
        "fabscope run --benchmark allreduce --backend tcp --sizes 8 --sweep A=1,2 --launches 2";
    let result = scene.run(&format!("{sweep} --duration 200ms -o a.json --json")).exits(0).stdout;
    assert_eq!(validate(&scene, "result", &result), 0);
    assert_eq!(validate(&scene, "result", include_str!("results/format-1.json")), 0);
    assert_eq!(validate(&scene, "result", &result.replace("\"size\": 8", "\"size\": \"8\"")), 1);
    let resolved =
        serde_json::from_str::<serde_json::Value>(&result).unwrap()["profile"].to_string();
    assert_eq!(validate(&scene, "profile", &resolved), 0);
    let comparison = scene.run("fabscope compare a.json a.json --json").exits(0).stdout;
    assert_eq!(validate(&scene, "comparison", &comparison), 0);
}
