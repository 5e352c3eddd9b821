//! A result in the formats that spreadsheets, CI servers, old scripts, tickets and browsers read.

mod csv;
mod findings;
mod html;
mod junit;
mod links;
mod markdown;
mod osu;
mod setup;
mod tables;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use strum::VariantArray;

use self::findings::Findings;
use super::cli::ExportFlags;
use super::command::{Exit, print};
use super::compare::{self, Side};
use super::report::note;
use super::store;
use crate::model::comparison::DEFAULT_MARGIN;
use crate::model::names::{named_enum, printable};

named_enum! {
    pub enum Format: "format" { Csv, Html, Junit, Markdown, Osu }
}

impl Format {
    pub fn extension(self) -> &'static str {
        match self {
            Format::Csv => "csv",
            Format::Html => "html",
            Format::Junit => "xml",
            Format::Markdown => "md",
            Format::Osu => "osu",
        }
    }

    fn of_file(path: &Path) -> Option<Format> {
        let end = path.extension()?.to_str()?.to_lowercase();
        let mut all = Format::VARIANTS.iter().copied();
        all.find(|format| end == format.extension() || end == format.to_string())
    }
}

/// Without a `baseline`, the comparison is the one that the run's own gate made, if any.
/// An error means that the two have nothing to compare.
/// Also gives the verdict.
pub fn render(
    format: Format,
    new: Side,
    baseline: Option<Side>,
    options: &compare::Options,
) -> Result<(String, String)> {
    ensure!(format != Format::Osu || new.result.links.is_none(), "a link map has no OSU table");
    let saved = new.result.comparison.as_ref();
    let fresh = baseline.map(|base| compare::compare(base, new, options)).transpose()?;
    let findings =
        Findings::new(new.result, baseline.map(|base| base.result), fresh.as_ref().or(saved));
    let text = match format {
        Format::Csv => csv::text(&findings),
        Format::Html => html::text(&findings),
        Format::Junit => junit::text(&findings),
        Format::Markdown => markdown::text(&findings),
        Format::Osu => osu::text(&findings),
    };
    Ok((text, findings.headline))
}

pub fn main(flags: &ExportFlags) -> Result<Exit> {
    let format = flags.format.or_else(|| Format::of_file(flags.output.as_ref()?)).context(
        "give --format csv, html, junit, markdown or osu, or an --output that ends in \
         .csv, .html, .xml, .md or .osu",
    )?;
    let paths = [Some(flags.result.as_path()), flags.baseline.as_deref()];
    if let Some(output) = &flags.output {
        let is_input = paths.iter().flatten().any(|input| store::is_same_file(input, output));
        ensure!(!is_input, "--output names a result that is being read");
    }
    let (result, baseline) = match &flags.baseline {
        Some(base) => store::open_both(base, &flags.result, &flags.hints)
            .map(|[base, new]| (new, Some(base)))?,
        None => (store::open_with(&flags.result, &flags.hints)?, None),
    };
    let names = paths.map(|path| path.map(|path| path.display().to_string()).unwrap_or_default());
    let base = baseline.as_ref().map(|result| Side { name: &names[1], result });
    let new = Side { name: &names[0], result: &result };
    let own_margin = result.comparison.as_ref().map_or(DEFAULT_MARGIN, |saved| saved.margin);
    let margin = flags.margin.unwrap_or(own_margin);
    let options =
        compare::Options::of(&flags.pairing, margin, baseline.as_ref().unwrap_or(&result))?;
    let (text, verdict) = render(format, new, base, &options)?;
    let Some(output) = &flags.output else { return print(&text) };
    store::write(output, flags.force, &text)?;
    note(&format!("{verdict}. Saved to {}", output.display()));
    Ok(Exit::Good)
}

/// Text that no terminal acts on and that XML can hold.
fn plain(text: &str) -> String {
    match text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        true => text.into(),
        false => printable(text).replace(['\u{fffe}', '\u{ffff}'], "?"),
    }
}

fn one_line(text: &str) -> String {
    plain(text).replace('\n', " ")
}
