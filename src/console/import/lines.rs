//! A log's lines, without what terminals, launchers and loggers add to them.

use std::borrow::Cow;

use itertools::Itertools;

/// Words that end in a colon, as a host's prefix does, but belong to a tool.
const LABELS: [&str; 2] = ["Final:", "PASSED:"];
const DAYS_AND_MONTHS: [&str; 19] = [
    "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Jan", "Feb", "Mar", "Apr", "May", "Jun",
    "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

pub struct Line<'a> {
    pub number: usize,
    /// The rank or host that its prefixes name. A table's rows have the source of its titles.
    pub source: String,
    pub text: Cow<'a, str>,
    /// With its prefixes.
    pub raw: &'a str,
    /// False for a last line with no line break, which may be half written.
    pub is_ended: bool,
}

impl Line<'_> {
    pub fn cells(&self) -> Vec<&str> {
        self.text.split_whitespace().collect()
    }

    /// What follows a leading `#`, with single spaces.
    pub fn comment(&self) -> Option<String> {
        Some(self.text.strip_prefix('#')?.split_whitespace().join(" "))
    }

    /// Whether it starts as a row of numbers does, unlike `2 more processes have sent help`.
    pub fn is_like_a_row(&self) -> bool {
        let mut cells = self.text.split_whitespace();
        cells.next().is_some_and(|first| starts_with_digit(first) && !first.ends_with('.'))
            && cells.next().is_none_or(starts_with_digit)
    }
}

pub fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

/// The text without colours, and with one kind of space and of line break.
pub fn plain(text: &str) -> Cow<'_, str> {
    let mut text = Cow::from(text);
    if text.contains('\x1b') {
        text = anstream::adapter::strip_str(&text).collect::<String>().into();
    }
    if !text.is_ascii() {
        text = text.replace('\u{a0}', " ").into();
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
    text
}

pub fn of(text: &str) -> impl Iterator<Item = Line<'_>> {
    (1..).zip(text.split_inclusive('\n')).map(|(number, whole)| {
        // Files that were joined have a byte order mark at each seam.
        let raw = whole.trim_end().trim_start_matches('\u{feff}');
        let mut source = String::new();
        let text = without_prefixes(raw, &mut source);
        Line { number, source, text, raw, is_ended: whole.ends_with('\n') }
    })
}

fn without_prefixes<'a>(raw: &'a str, source: &mut String) -> Cow<'a, str> {
    let tag = raw
        .find('<')
        .filter(|at| ["<stdout>:", "<stderr>:"].iter().any(|tag| raw[*at..].starts_with(tag)));
    let Some(at) = tag else { return without_tags(raw, source).into() };
    // Open MPI: `[1,0]<stdout>:`, again before each piece of a line that is written in pieces.
    let (start, end) = (raw[..at].rfind('[').unwrap_or(at), at + "<stdout>:".len());
    without_tags(&raw[..start], source);
    source.push_str(&raw[start..at]);
    match raw[end..].trim_start() {
        text if text.contains('<') => text.replace(&raw[start..end], "").trim().to_string().into(),
        text => text.into(),
    }
}

/// Takes timestamps and tags such as `[0]`, `0:` and `cn01:` off the front, and notes the tags.
fn without_tags<'a>(mut text: &'a str, source: &mut String) -> &'a str {
    loop {
        text = text.trim_start();
        let bracketed = text.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (word, rest) = bracketed.unwrap_or_else(|| first_word(text));
        if bracketed.is_some() {
            // ucx_perftest marks its progress so.
            if word.starts_with("thread") {
                return text;
            }
            let is_seconds = word.contains('.') && word.trim().parse::<f64>().is_ok();
            if !is_seconds && !word.split_whitespace().any(is_moment) {
                source.push_str(word);
            }
        } else if DAYS_AND_MONTHS.contains(&word) {
            let (day, after) = first_word(rest.trim_start());
            text = if day.parse::<u8>().is_ok() { after } else { rest };
            continue;
        } else if word != ">" && !is_moment(word) {
            if !word.ends_with(':') || word.starts_with('#') || LABELS.contains(&word) {
                return text;
            }
            source.push_str(word);
        }
        text = rest;
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).unwrap_or((text, ""))
}

/// A date, a time of day, both as ISO 8601 joins them, or seconds since 1970 with a fraction.
fn is_moment(word: &str) -> bool {
    let has_two = |mark| word.matches(mark).count() >= 2;
    starts_with_digit(word)
        && word.bytes().all(|byte| byte.is_ascii_digit() || b"-:./,+TZ".contains(&byte))
        && (has_two(':')
            || has_two('-')
            || has_two('/')
            || word.find('.') == Some(10) && !word.contains(','))
}
