//! The layers view as text.

use std::cell::LazyCell;

use super::aligned;
use crate::console::layers::{Stack, stacks, step_text};
use crate::console::step::Commands;
use crate::model::result::RunResult;
use crate::model::units::three_digits;

/// Empty unless a benchmark ran on more than one backend or provider.
pub fn lines(result: &RunResult) -> Vec<String> {
    let commands = LazyCell::new(|| Commands::of(result));
    let mut lines = Vec::new();
    for stack in stacks(result) {
        lines.push(format!("layers of {}: {}", stack.title(), stack.unit()));
        lines.extend(rows(&stack, Columns::All));
        if !stack.pairs.is_empty() {
            lines.push(
                "`a over b` on one transport is what a adds, if it runs on b; ~ is within the intervals"
                    .into(),
            );
            if stack.has_single_launches() {
                lines.push("the intervals leave out what differs from launch to launch: `--launches 3` covers that".into());
            }
        }
        for layer in &stack.layers {
            for step in &layer.steps {
                lines.push(format!("* {} steps: {}", layer.name, step_text(step)));
                let command = commands.as_ref().and_then(|commands| commands.line(layer, step));
                lines.extend(command.map(|command| format!("  to find the byte: {command}")));
            }
        }
        lines.push("#".into());
    }
    lines
}

/// Beside the size.
#[derive(Clone, Copy)]
pub enum Columns {
    All,
    Figures,
    Added,
}

pub const HEADING_ROWS: usize = 2;

/// The headings, and then a row for each size.
pub fn rows(stack: &Stack, columns: Columns) -> Vec<String> {
    let name = |layer: usize| &stack.layers[layer].name;
    // A figure leaves a place for its mark.
    let names = stack.layers.iter().map(|layer| format!("{} ", layer.name));
    let transports = stack.layers.iter().map(|layer| format!("({}) ", layer.transport));
    let uppers = stack.pairs.iter().map(|(upper, _)| format!("{} over", name(*upper)));
    let lowers = stack.pairs.iter().map(|(_, lower)| name(*lower).clone());
    let mut rows: Vec<Vec<String>> = vec![
        [String::new()].into_iter().chain(names).chain(uppers).collect(),
        ["Size(B)".into()].into_iter().chain(transports).chain(lowers).collect(),
    ];
    for size in stack.sizes() {
        let figures = stack.layers.iter().enumerate().map(|(place, layer)| {
            let figure = stack.figure(place, size).map_or("-".into(), three_digits);
            figure + if layer.step_to(size).is_some() { "*" } else { " " }
        });
        let added = stack.pairs.iter().map(|pair| stack.added(*pair, size));
        let added = added.map(|added| added.map_or("-".into(), |added| added.text()));
        rows.push([size.to_string()].into_iter().chain(figures).chain(added).collect());
    }
    let figures = 1..=stack.layers.len();
    for row in &mut rows {
        match columns {
            Columns::All => {}
            Columns::Figures => row.truncate(figures.end() + 1),
            Columns::Added => drop(row.drain(figures.clone())),
        }
    }
    aligned(&rows, |column| column > 0)
}
