//! JUnit XML: a suite for the run as a whole and one for each case, with a test for each point.

use std::io;

use itertools::Itertools;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::findings::{Findings, Judged, Outcome, Tone, change_text};
use super::{links, one_line, plain, setup};
use crate::console::links::{summary, table};
use crate::console::report::columns::{Column, columns};
use crate::console::report::{self, headless, variants};
use crate::model::comparison::PointChange;
use crate::model::links::{LinkMap, Metric};
use crate::model::result::RunStatus;
use crate::model::units::size_text;

/// The elements that say how a test did not pass.
const FAILURE: &str = "failure";
const ERROR: &str = "error";
const SKIPPED: &str = "skipped";

/// CI servers slow down with many thousands of tests.
const HOSTS_WITH_PAIR_TESTS: usize = 32;

struct Problem {
    element: &'static str,
    kind: String,
    message: String,
    detail: String,
}

struct Test {
    name: String,
    problem: Option<Problem>,
    output: String,
}

struct Suite {
    name: String,
    tests: Vec<Test>,
}

fn problem(outcome: Outcome, why: &str, more: &str) -> Option<Problem> {
    let element = match outcome {
        _ if outcome.holds() => return None,
        Outcome::Skipped | Outcome::Unchecked => SKIPPED,
        Outcome::Failed | Outcome::Partial | Outcome::NotRun => ERROR,
        _ => FAILURE,
    };
    let message = format!("{}: {}", outcome.word(), why.lines().next().unwrap_or_default());
    // GitLab shows the element's text, and not its message.
    let detail = format!("{}: {why}\n{more}", outcome.word());
    Some(Problem { element, kind: outcome.to_string(), message, detail })
}

fn point_test(case: &str, judged: &Judged, columns: &[Column]) -> Test {
    let Judged { point, outcome, why, change } = judged;
    let figures = columns
        .iter()
        .filter_map(|(title, cell)| Some(format!("{title} {}", cell(&point.figures)?)));
    let launches = Some(super::tables::launch_times(point)).filter(|times| times.len() > 1);
    let launches = launches.map(|times| format!("each launch (us): {}", times.join(" ")));
    let change = change.map(|change| format!("{}: {}", change.time.verdict, change_text(change)));
    let slump = report::table::slump(std::slice::from_ref(point));
    let lines = [figures.format(", ").to_string()].into_iter().chain(launches).chain(slump);
    let faults = point.validation.faults.iter().skip(1).join("\n");
    Test {
        name: format!("{case} at {}", size_text(point.size)),
        problem: problem(*outcome, why, &faults),
        output: lines.chain(change).filter(|line| !line.is_empty()).join("\n"),
    }
}

fn lost_test(change: &PointChange) -> Test {
    let outcome = Outcome::of_verdict(change.time.verdict).unwrap_or(Outcome::Missing);
    Test {
        name: format!("{} at {}", change.case, size_text(change.size)),
        problem: problem(outcome, &change_text(change), ""),
        output: String::new(),
    }
}

/// It fails with the run, also where no point does.
fn run_test(findings: &Findings) -> Test {
    let result = findings.result;
    let is_checked = findings.outcomes().any(Outcome::holds);
    let element = match findings.tone {
        Tone::Bad if result.status == RunStatus::Complete || result.has_wrong_data() => {
            Some(FAILURE)
        }
        Tone::Bad => Some(ERROR),
        _ => (!is_checked).then_some(SKIPPED),
    };
    let summary = [report::summary(result)]
        .into_iter()
        .chain(findings.against())
        .chain(links::changes(findings).1)
        .join("\n");
    let failures = result.failures.iter().map(headless::failure_text);
    let problem = element.map(|element| Problem {
        element,
        kind: "run".into(),
        message: findings.headline.clone(),
        detail: [findings.headline.clone(), summary.clone()].into_iter().chain(failures).join("\n"),
    });
    let warnings = result.warnings.iter().map(|warning| format!("warning: {warning}"));
    let differences = findings.comparison.iter().flat_map(|comparison| &comparison.differences);
    let setups = setup::all(result).into_iter().flat_map(|setup| {
        let facts = setup.facts.into_iter().map(|(name, value)| format!("  {name}: {value}"));
        [setup.title].into_iter().chain(facts)
    });
    let output = ([summary].into_iter().chain(warnings))
        .chain(differences.map(|difference| format!("differs: {difference}")))
        .chain(result.links.iter().flat_map(summary::notes))
        .chain(variants::lines(&result.best_variants))
        .chain(setups)
        .join("\n");
    Test { name: "the run as a whole".into(), problem, output }
}

/// A test for each host, and in a small map for each pair too.
fn map_suites(findings: &Findings, map: &LinkMap) -> [Suite; 2] {
    let rows = table::hosts(map);
    let hosts = findings.hosts.iter().zip(&rows[1..]).map(|((outcome, why), row)| Test {
        name: row[0].clone(),
        problem: problem(*outcome, why, ""),
        output: rows[0]
            .iter()
            .zip(row)
            .skip(1)
            .map(|(title, it)| format!("{title} {it}"))
            .join(", "),
    });
    let pairs = map.pairs.iter().filter(|_| findings.hosts.len() <= HOSTS_WITH_PAIR_TESTS);
    let pairs = pairs.map(|(edge, pair)| {
        let (outcome, why) = links::of_pair(map, edge, pair, findings.unmet.as_deref());
        let metrics = Metric::ALL.into_iter();
        let output =
            metrics.filter_map(|metric| Some(metric.text(pair.figure(metric)?))).join(", ");
        Test { name: map.pairs.name(edge), problem: problem(outcome, &why, ""), output }
    });
    [("hosts", hosts.collect()), ("pairs", pairs.collect())]
        .map(|(name, tests)| Suite { name: name.into(), tests })
}

fn suites(findings: &Findings) -> Vec<Suite> {
    let cases = findings.cases().into_iter().map(|(name, points)| {
        let measured = points.iter().map(|judged| judged.point).collect_vec();
        let columns = columns(&measured, findings.result.is_imported());
        let tests = points.iter().map(|judged| point_test(&name, judged, &columns)).collect();
        Suite { name, tests }
    });
    let lost = Suite {
        name: "only in the baseline".into(),
        tests: findings.lost.iter().copied().map(lost_test).collect(),
    };
    let run = Suite { name: "run".into(), tests: vec![run_test(findings)] };
    let map = findings.result.links.iter().flat_map(|map| map_suites(findings, map));
    [run]
        .into_iter()
        .chain(cases)
        .chain(map)
        .chain([lost])
        .filter(|suite| !suite.tests.is_empty())
        .collect()
}

fn counts<'a>(tests: impl Iterator<Item = &'a Test> + Clone) -> [(&'static str, String); 4] {
    let with = |element| {
        tests
            .clone()
            .filter_map(|test| test.problem.as_ref())
            .filter(|it| it.element == element)
            .count()
    };
    [
        ("tests", tests.clone().count()),
        ("failures", with(FAILURE)),
        ("errors", with(ERROR)),
        ("skipped", with(SKIPPED)),
    ]
    .map(|(name, count)| (name, count.to_string()))
}

type Xml = Writer<Vec<u8>>;

fn element<'a>(
    xml: &'a mut Xml,
    name: &'static str,
    attributes: impl IntoIterator<Item = (&'static str, String)>,
) -> quick_xml::ElementWriter<'a, Vec<u8>> {
    attributes.into_iter().fold(xml.create_element(name), |element, (name, value)| {
        element.with_attribute((name, one_line(&value).as_str()))
    })
}

fn write_test(xml: &mut Xml, class: &str, Test { name, problem, output }: &Test) -> io::Result<()> {
    let names = [("classname", class.into()), ("name", name.clone())];
    element(xml, "testcase", names).write_inner_content(|xml| {
        if let Some(Problem { element: name, kind, message, detail }) = problem {
            let attributes = [("type", kind.clone()), ("message", message.clone())];
            element(xml, name, attributes)
                .write_text_content(BytesText::new(plain(detail).trim_end()))?;
        }
        if !output.is_empty() {
            xml.create_element("system-out").write_text_content(BytesText::new(&plain(output)))?;
        }
        Ok(())
    })?;
    Ok(())
}

fn write(xml: &mut Xml, findings: &Findings) -> io::Result<()> {
    let (result, suites) = (findings.result, suites(findings));
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    // Jenkins's schema has no `skipped` at this level.
    let totals = counts(suites.iter().flat_map(|suite| &suite.tests)).into_iter().take(3);
    let attributes = [("name", format!("fabscope {}", result.name))].into_iter().chain(totals);
    element(xml, "testsuites", attributes).write_inner_content(|xml| {
        suites.iter().try_for_each(|Suite { name, tests }| {
            // Jenkins takes all before the last dot for a package.
            let class = format!("fabscope.{}", name.replace('.', "_"));
            let started = result.started.trim_end_matches('Z').into();
            let attributes = [("name", name.clone()), ("timestamp", started)];
            element(xml, "testsuite", attributes.into_iter().chain(counts(tests.iter())))
                .write_inner_content(|xml| {
                    tests.iter().try_for_each(|test| write_test(xml, &class, test))
                })
                .map(drop)
        })
    })?;
    Ok(())
}

pub fn text(findings: &Findings) -> String {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    write(&mut xml, findings).expect("it writes to memory");
    String::from_utf8(xml.into_inner()).expect("it was text") + "\n"
}
