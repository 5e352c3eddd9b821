//! Strict readers of each format, none of which shares code with its writer's escaping.

use std::collections::BTreeMap;

use fabscope::console::compare::Side;
use fabscope::console::export::{Format, render};
use fabscope::model::result::RunResult;
use itertools::Itertools;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

pub type Row = BTreeMap<String, String>;

pub fn export(format: Format, result: &RunResult, baseline: Option<&RunResult>) -> String {
    let baseline = baseline.map(|result| Side { name: "old.json", result });
    render(format, Side { name: "new.json", result }, baseline, &Default::default()).unwrap().0
}

/// A row of another length than the header is an error.
pub fn csv_rows(text: &str) -> Vec<Row> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    assert!(reader.headers().unwrap().iter().all_unique());
    reader.deserialize().map(Result::unwrap).collect()
}

pub fn column<'a>(rows: &'a [Row], title: &str) -> Vec<&'a str> {
    rows.iter().map(|row| row[title].as_str()).collect()
}

pub struct Test {
    pub name: String,
    /// `failure`, `error`, `skipped` or `pass`.
    pub state: String,
    pub text: String,
}

/// Also holds the file to what Jenkins and GitLab rely on: true counts and no name twice.
pub fn junit_tests(text: &str) -> Vec<Test> {
    let document = roxmltree::Document::parse(text).unwrap();
    assert!(document.root_element().has_tag_name("testsuites"));
    for suite in document.descendants().filter(|node| node.has_attribute("tests")) {
        for (count, tag) in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")] {
            let found = suite.descendants().filter(|node| node.has_tag_name(tag)).count();
            assert_eq!(suite.attribute(count), Some(&*found.to_string()));
        }
    }
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase")).collect_vec();
    let names = |case: &roxmltree::Node| {
        ["classname", "name"].map(|it| case.attribute(it).unwrap().to_string())
    };
    assert!(cases.iter().map(names).all_unique());
    let test = |case: &roxmltree::Node| {
        let children = case.children().filter(|node| node.is_element());
        let state = children.clone().map(|it| it.tag_name().name()).find(|it| *it != "system-out");
        Test {
            name: names(case)[1].clone(),
            state: state.unwrap_or("pass").into(),
            text: children.filter_map(|node| node.text()).join("\n"),
        }
    };
    cases.iter().map(test).collect()
}

pub fn states(tests: &[Test]) -> Vec<&str> {
    tests.iter().map(|test| test.state.as_str()).collect()
}

/// The text as GitHub would show it, and the markup around it.
pub fn markdown_text(text: &str) -> (String, Vec<String>) {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_MATH;
    let (mut shown, mut markup) = (String::new(), Vec::new());
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Text(text) => shown += &text,
            Event::End(TagEnd::TableCell) => shown.push('\t'),
            Event::End(TagEnd::Strong) | Event::Start(Tag::TableCell) => {}
            Event::End(_) => shown.push('\n'),
            other => markup.push(format!("{other:?}")),
        }
    }
    (shown, markup)
}

/// The rows that a script for OSU's output would take.
pub fn osu_rows(text: &str) -> Vec<Vec<f64>> {
    let rows = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|row| row.split_whitespace().map(|cell| cell.parse().unwrap()).collect()).collect()
}
