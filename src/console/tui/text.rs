//! Text made safe and made to fit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ratatui::text::Span;

use crate::model::names::printable;

pub fn width(text: &str) -> usize {
    Span::raw(text).width()
}

/// Any text as one printable line of at most `columns`, ending in `…` if it was cut.
pub fn fit(text: &str, columns: usize) -> String {
    let line = printable(text.trim_end()).replace('\n', " ");
    match columns {
        _ if width(&line) <= columns => line,
        0 => String::new(),
        _ => format!("{}…", head(&line, columns - 1)),
    }
}

/// Any text as printable lines of at most `columns`, broken at spaces where there are some.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for mut rest in printable(text).lines() {
        loop {
            // Two columns hold any character, so each turn makes progress.
            let most = head(rest, columns.max(2));
            if most.len() == rest.len() || most.is_empty() {
                break;
            }
            let inside_word = !rest[most.len()..].starts_with(' ');
            let space = most.rfind(' ').filter(|space| inside_word && *space > most.len() / 4);
            let (line, tail) = rest.split_at(space.unwrap_or(most.len()));
            lines.push(line.to_string());
            rest = tail.trim_start();
        }
        lines.push(rest.to_string());
    }
    lines
}

fn head(text: &str, columns: usize) -> &str {
    let mut used = 0;
    let over = text.char_indices().find(|(start, glyph)| {
        used += width(&text[*start..start + glyph.len_utf8()]);
        used > columns
    });
    over.map_or(text, |(end, _)| &text[..end])
}

/// `0:52`, `1:02:03`
pub fn clock(time: Duration) -> String {
    let seconds = time.as_secs();
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

/// As [`fit`], but cut in the middle: a case's name is told from its neighbours' by its end.
pub fn fit_ends(text: &str, columns: usize) -> String {
    let line = fit(text, usize::MAX);
    if width(&line) <= columns || columns < 3 {
        return fit(&line, columns);
    }
    let backwards = String::from_iter(line.chars().rev());
    let end = String::from_iter(head(&backwards, columns / 2).chars().rev());
    fit(&format!("{}…{end}", head(&line, (columns - 1) / 2)), columns)
}

/// [`fit`], and filled with spaces to `columns`.
pub fn cell(text: &str, columns: usize) -> String {
    let text = fit(text, columns);
    let gap = " ".repeat(columns.saturating_sub(width(&text)));
    text + &gap
}

/// Whether each of the words is in the text, in any letter case.
pub fn has_words(text: &str, words: &str) -> bool {
    let text = text.to_lowercase();
    words.split_whitespace().all(|word| text.contains(&word.to_lowercase()))
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The files' names, with as many of their folders as it takes to tell them apart.
pub fn told_apart(paths: [&Path; 2]) -> [String; 2] {
    let depths = paths.map(|path| path.iter().count());
    let ends = |parts: usize| {
        [0, 1].map(|side| {
            let end: PathBuf =
                paths[side].iter().skip(depths[side].saturating_sub(parts)).collect();
            end.display().to_string()
        })
    };
    let mut longer = (1..=depths[0].max(depths[1])).map(ends);
    longer.find(|[one, other]| one != other).unwrap_or_else(|| paths.map(file_name))
}
