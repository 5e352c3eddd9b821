//! A report to paste into a ticket. It reads well as plain text too.

use itertools::Itertools;

use super::findings::{Findings, Tone};
use super::tables::{self, Table};
use super::{links, one_line, plain, setup};
use crate::console::links::summary;
use crate::console::report::{self, variants};
use crate::model::links::LinkMap;
use crate::model::units::percent_text;

/// Longer cells do not widen their column.
const WIDEST_COLUMN: usize = 40;

/// Text that stays text, anywhere but at the start of a line.
fn escaped(text: &str) -> String {
    let text = one_line(text);
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let is_in_word = || {
            text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        if "\\`*[]<>|&~$#".contains(c) || c == '_' && !is_in_word() {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Paragraphs, with an empty line after each.
#[derive(Default)]
struct Page(String);

impl Page {
    fn add(&mut self, paragraph: String) {
        if !paragraph.is_empty() {
            self.0 += &paragraph;
            self.0 += "\n\n";
        }
    }

    fn heading(&mut self, level: usize, text: &str) {
        self.add(format!("{} {}", "#".repeat(level), escaped(text)));
    }

    fn list(&mut self, items: impl IntoIterator<Item = impl AsRef<str>>) {
        let item = |text: &str| {
            let text = escaped(text).trim_start().to_string();
            // `- x`, `+ x` or `1. x` would start a list within the list.
            let digits = text.len() - text.trim_start_matches(|c: char| c.is_ascii_digit()).len();
            let (number, rest) = text.split_at(digits);
            let is_marker = rest.starts_with(if digits == 0 { ['-', '+'] } else { ['.', ')'] });
            format!("- {number}{}{rest}", if is_marker { "\\" } else { "" })
        };
        self.add(items.into_iter().map(|text| item(text.as_ref())).join("\n"));
    }

    fn verbatim(&mut self, text: &str) {
        let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        self.add(format!("{fence}text\n{}\n{fence}", plain(text)));
    }

    fn facts(&mut self, facts: &setup::Facts) {
        self.list(facts.iter().map(|(name, value)| format!("{name}: {value}")));
    }

    fn table(&mut self, caption: &str, Table { titles, words, rows }: &Table) {
        let body = rows.iter().map(|(cells, tone)| {
            let mut cells = cells.iter().map(|cell| escaped(cell)).collect_vec();
            if let (Some(Tone::Bad), Some(last)) = (tone, cells.last_mut()) {
                *last = format!("**{last}**");
            }
            cells
        });
        let mut rows = vec![titles.iter().map(|title| escaped(title)).collect_vec()];
        rows.extend(body);
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths = (0..titles.len()).map(|it| width(it).clamp(3, WIDEST_COLUMN)).collect_vec();
        let rule = widths
            .iter()
            .enumerate()
            .map(|(column, width)| "-".repeat(width - 1) + if column < *words { "-" } else { ":" });
        rows.insert(1, rule.collect());
        let line = |row: &Vec<String>| {
            let mut cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                if column < *words { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            });
            format!("| {} |", cells.join(" | "))
        };
        if !caption.is_empty() {
            self.add(format!("{}:", escaped(caption)));
        }
        self.add(rows.iter().map(line).join("\n"));
    }
}

fn problems(page: &mut Page, findings: &Findings) {
    let result = findings.result;
    if !result.failures.is_empty() {
        page.heading(2, "Failures");
    }
    for failure in &result.failures {
        page.heading(3, &failure.title);
        page.verbatim(&failure.detail);
        if let Some(command) = &failure.repeat {
            page.add("To repeat it:".into());
            page.verbatim(command);
        }
    }
    if !result.warnings.is_empty() {
        page.heading(2, "Warnings");
        page.list(&result.warnings);
    }
}

fn comparison(page: &mut Page, findings: &Findings) {
    let Some(comparison) = findings.comparison else { return };
    page.heading(2, "Comparison");
    let (margin, summary) = (percent_text(comparison.margin), comparison.summary());
    page.add(escaped(&format!(
        "Against {}, with a margin of {margin}: {summary}.",
        comparison.base
    )));
    let (figures, remarks) = links::changes(findings);
    page.list(findings.lost_notes().into_iter().chain(remarks));
    figures.inspect(|table| page.table("", table));
    tables::largest_changes(comparison).inspect(|(caption, table)| page.table(caption, table));
    match tables::differences(comparison) {
        Some(table) => page.table("", &table),
        None => page.add("Nothing that was recorded differs between the setups.".into()),
    }
}

fn link_map(page: &mut Page, findings: &Findings, map: &LinkMap) {
    page.heading(2, "Link map");
    page.add(escaped(&format!("Of {}: {}.", summary::scope(map), summary::verdict(map))));
    let suspects = map.findings.suspects.iter();
    let suspects = suspects.map(|it| format!("{}: {}", summary::name(it), summary::charge(it)));
    page.list(suspects.chain(summary::notes(map)));
    map.findings.exclude.iter().for_each(|hosts| page.verbatim(&format!("--exclude={hosts}")));
    links::tables(findings, map).iter().for_each(|(caption, table)| page.table(caption, table));
}

fn figures(page: &mut Page, findings: &Findings) {
    page.heading(2, "Validation");
    tables::validation(findings).inspect(|table| page.table("", table));
    tables::faults(findings).iter().for_each(|fault| page.verbatim(fault));
    page.heading(2, "Figures");
    for block in tables::blocks(findings) {
        page.heading(3, &block.title);
        page.list(block.remarks.iter().chain(block.notes.iter().map(|(_, note)| note)));
        block.tables.iter().for_each(|(caption, table)| page.table(caption, table));
    }
}

pub fn text(findings: &Findings) -> String {
    let (result, mut page) = (findings.result, Page::default());
    page.heading(1, &format!("fabscope: {}", result.name));
    page.add(format!("**{}.** Run {}.", findings.headline, escaped(&report::summary(result))));
    page.facts(&setup::of_run(result));
    problems(&mut page, findings);
    comparison(&mut page, findings);
    if !result.best_variants.is_empty() {
        page.heading(2, "Best variants");
        page.verbatim(&variants::lines(&result.best_variants).join("\n"));
    }
    result.links.iter().for_each(|map| link_map(&mut page, findings, map));
    page.heading(2, "Setup");
    for setup in setup::all(result) {
        page.heading(3, &setup.title);
        page.facts(&setup.facts);
    }
    if result.links.is_none() {
        figures(&mut page, findings);
    }
    page.0.pop();
    page.0
}
