//! The commands in the manual. Those that need several hosts run in `cluster/manual.rs`.

use clap::Parser;
use fabscope::console::cli::Cli;
use pulldown_cmark::{CodeBlockKind, Event, Tag};

use crate::support::{Scene, files_in, program};

pub enum Block {
    Command(String),
    /// A TOML block, named by its first line.
    File {
        name: String,
        text: String,
    },
}

pub fn blocks(page: &str) -> Vec<Block> {
    let events = Vec::from_iter(pulldown_cmark::Parser::new(page));
    let of_block = |pair: &[Event]| match pair {
        [Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))), Event::Text(text)] => {
            match (&**language, text.lines().next()?.strip_prefix("# ")) {
                ("toml", Some(name)) => {
                    Some(vec![Block::File { name: name.into(), text: text.to_string() }])
                }
                ("sh", _) => Some(Vec::from_iter(
                    text.replace("\\\n", "").lines().map(|line| Block::Command(line.into())),
                )),
                _ => None,
            }
        }
        _ => None,
    };
    events.windows(2).filter_map(of_block).flatten().collect()
}

/// Makes a `bin/fabscope` that keeps each measurement short, and gives it `flags`.
pub fn wrap_fabscope(scene: &Scene, flags: &str) {
    let script = format!(
        r#"#!/bin/sh
case "$*" in
*--resume*) ;;
run*) set -- "$@" --set iterations=2 --set warmup=0 {flags} ;;
step*) set -- "$@" --set iterations=12 {flags} ;;
links*) set -- "$@" --set iterations=2 --set warmup=0 --set launch.bind=none ;;
esac
exec '{}' "$@"
"#,
        program()
    );
    scene.write("wrapper", script).run("install -D wrapper bin/fabscope").exits(0);
}

#[test]
fn every_command_on_every_page_has_flags_that_exist() {
    let root = env!("CARGO_MANIFEST_DIR");
    let pages =
        files_in(format!("{root}/docs")).into_iter().chain([format!("{root}/README.md").into()]);
    let lines = pages.flat_map(|page| blocks(&std::fs::read_to_string(page).unwrap()));
    let mut count = 0;
    for block in lines {
        let Block::Command(line) = block else { continue };
        let words =
            shell_words::split(&line).unwrap().into_iter().skip_while(|word| word != "fabscope");
        let words = Vec::from_iter(
            words.take_while(|word| !["|", ">", "&", "&&", "||"].contains(&&**word)),
        );
        if words.len() > 1 {
            assert!(Cli::try_parse_from(words).is_ok(), "{line}");
            count += 1;
        }
    }
    assert!(count > 50);
}

#[test]
fn each_stand_in_for_a_peers_command_or_flag_runs() {
    const NEED_HARDWARE: [&str; 4] = ["cuda", "compute=gpu", "mlx5_0", "prefix=true"];
    let scene = Scene::new();
    wrap_fabscope(&scene, "");
    let sections = include_str!("../../docs/migrating.md").split("\n## ").skip(1);
    for (section, backend) in itertools::zip_eq(sections, ["mpi", "mpi", "libfabric", "ucx"]) {
        let cells = section.lines().filter_map(|row| row.split(" | ").nth(1)?.strip_prefix('`'));
        for cell in cells.filter_map(|cell| cell.split('`').next()) {
            let line = match cell.strip_prefix("fabscope ") {
                Some(whole) => whole.into(),
                None if cell.contains("--benchmark") => format!("run --backend {backend} {cell}"),
                None => format!("run --backend {backend} --benchmark bandwidth {cell}"),
            };
            let is_sized = ["--sizes", "atomic", "startup"].iter().any(|sign| line.contains(sign));
            let sizes = if is_sized { "" } else { "--sizes 64" };
            let done = scene.run(&format!("bin/fabscope {line} {sizes}"));
            let code = if NEED_HARDWARE.iter().any(|sign| cell.contains(sign)) { 4 } else { 0 };
            assert_eq!(done.code, code, "{line}: {}", done.stderr);
        }
    }
}
