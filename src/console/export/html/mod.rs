//! One page that needs nothing else: no script, no font and no network.

mod axis;
mod chart;
mod closeups;
mod curves;
mod heat_map;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::closeups::Drawn;
use super::findings::{Findings, Judged, Outcome, Tone, tally, worst};
use super::tables::{self, Block, Table};
use super::{links, plain, setup};
use crate::console::report::{self, variants};
use crate::model::result::RunResult;
use crate::model::units::percent_text;

const STYLE: &str = include_str!("../../../../assets/report.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
/// A browser does not lay out what is folded, which keeps a large report quick.
const MOST_ROWS_UNFOLDED: usize = 100;

fn table(caption: &str, Table { titles, words, rows }: &Table) -> Markup {
    html! {
        @if !caption.is_empty() { h4 { (caption) } }
        .scroll {
            table.{ "words" (words) } {
                thead { tr { @for title in titles { th { (title) } } } }
                tbody {
                    @for (cells, tone) in rows {
                        tr class=[tone] { @for cell in cells { td { (cell) } } }
                    }
                }
            }
        }
    }
}

fn facts(facts: &setup::Facts) -> Markup {
    html! { dl { @for (name, value) in facts { dt { (name) } dd { (value) } } } }
}

fn badges(points: &[Judged]) -> Markup {
    html! {
        @for (outcome, count) in tally(points) {
            " " span.badge.(outcome.tone()) { (count) " " (outcome.word()) }
        }
    }
}

fn verdict(findings: &Findings) -> Markup {
    let result = findings.result;
    html! {
        header #verdict .(findings.tone) {
            p.eyebrow { "fabscope · " (result.name) " · " (result.started) }
            h1 { (findings.headline) }
            p { "Run " (report::summary(result)) "." }
            @if let Some(against) = findings.against() { p { (against) "." } }
            p { (badges(&findings.points)) }
        }
    }
}

fn problems(result: &RunResult) -> Option<Markup> {
    (!result.failures.is_empty() || !result.warnings.is_empty()).then(|| {
        html! {
            @for failure in &result.failures {
                .card.bad {
                    h3 { (failure.title) }
                    pre { (failure.detail) }
                    @if let Some(command) = &failure.repeat { h4 { "To repeat it" } pre { (command) } }
                }
            }
            @for warning in &result.warnings { p.note.doubt { "Warning: " (warning) } }
        }
    })
}

fn comparison(findings: &Findings) -> Option<Markup> {
    let comparison = findings.comparison?;
    let (of_map, remarks) = links::changes(findings);
    Some(html! {
        .card {
            p {
                "Against " b { (comparison.base) } ", with a margin of "
                (percent_text(comparison.margin)) ": " b { (comparison.summary()) } "."
            }
            @for note in findings.lost_notes() { p.note.bad { (note) } }
            @for remark in remarks { p.note.doubt { (remark) } }
            @if let Some(changes) = of_map { (table("", &changes)) }
            @if let Some((caption, changes)) = tables::largest_changes(comparison) {
                (table(&caption, &changes))
            }
            @match tables::differences(comparison) {
                Some(differences) => (table("The two setups", &differences)),
                None => p { "Nothing that was recorded differs between the setups." },
            }
        }
    })
}

fn best_variants(result: &RunResult) -> Option<Markup> {
    let cases = result.best_variants.chunk_by(|a, b| a.case == b.case);
    (!result.best_variants.is_empty()).then(|| {
        html! {
            @for ranges in cases {
                .card {
                    h3 { (ranges[0].case) }
                    ul { @for line in &variants::lines(ranges)[1..] { li { (line.trim()) } } }
                }
            }
        }
    })
}

fn block(block: &Block, is_open: bool, closeups: &[Drawn]) -> Markup {
    html! {
        details open[is_open] {
            summary { b { (block.title) } (badges(block.points)) }
            @for remark in &block.remarks { p.remark { (remark) } }
            @for (tone, note) in &block.notes { p.note.(tone) { (note) } }
            @for (caption, figures) in &block.tables { (table(caption, figures)) }
            @for drawn in closeups { (drawn.figure(block.points)) }
        }
    }
}

fn figures(findings: &Findings) -> Markup {
    let blocks = tables::blocks(findings);
    let closeups = closeups::KINDS.each_ref().map(|kind| kind.draw_all(&findings.points));
    let benchmark = |block: &Block| block.points[0].point.case.benchmark;
    let mut rows_left = MOST_ROWS_UNFOLDED;
    let mut unfolds = |block: &Block| {
        let is_wanted = blocks.len() == 1 || worst(block.points).tone() == Tone::Bad;
        let left = rows_left.checked_sub(block.points.len()).filter(|_| is_wanted);
        left.inspect(|left| rows_left = *left).is_some()
    };
    html! {
        p.remark {
            "Bands are 95% intervals. A red ring marks a point that fails, and a cross one that "
            "gave no figure. MB is 10⁶ bytes. Open a case for its table and histograms."
        }
        @for name in blocks.iter().map(benchmark).unique() {
            @let own = blocks.iter().filter(|block| benchmark(block) == name).collect_vec();
            @let cases = own.iter().filter(|block| name.has_sizes() && !block.is_grid);
            @let cases = cases.map(|block| block.points).collect_vec();
            article.card {
                h3 { (name) " " small { (name.summary) } }
                @for cases in cases.chunks(curves::MOST_CURVES) {
                    @if cases.iter().map(|points| points.len()).sum::<usize>() > 1 {
                        (curves::figure(findings, cases))
                    }
                }
                @for own in own { (block(own, unfolds(own), &closeups)) }
            }
        }
    }
}

fn validation(findings: &Findings) -> Option<Markup> {
    let checks = tables::validation(findings)?;
    let has_faults = findings.points.iter().any(|judged| judged.outcome == Outcome::WrongData);
    Some(html! {
        .card.bad[has_faults] {
            (table("", &checks))
            @for fault in tables::faults(findings) { pre { (fault) } }
        }
    })
}

fn setup(result: &RunResult) -> Markup {
    html! {
        .card { (facts(&setup::of_run(result))) }
        @for setup in setup::all(result) { .card { h3 { (setup.title) } (facts(&setup.facts)) } }
    }
}

pub fn text(findings: &Findings) -> String {
    let result = findings.result;
    let sections = [
        ("problems", "Problems", problems(result)),
        ("comparison", "Comparison", comparison(findings)),
        ("variants", "Best variants", best_variants(result)),
        ("links", "Link map", result.links.as_ref().map(|map| heat_map::section(findings, map))),
        ("figures", "Figures", result.links.is_none().then(|| figures(findings))),
        ("validation", "Validation", validation(findings)),
        ("setup", "Setup", Some(setup(result))),
    ];
    let sections = sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?)));
    let sections = sections.collect_vec();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (findings.headline) " · " (result.name) " · fabscope" }
                // Or a browser asks the server for one.
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                (verdict(findings))
                nav { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } } }
                main {
                    @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } }
                }
            }
        }
    };
    plain(&page.into_string()) + "\n"
}
