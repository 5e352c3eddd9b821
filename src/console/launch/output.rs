//! A launcher's output, cut to a size that a result can hold and a person can read.

use std::collections::VecDeque;

const FIRST_LINES: usize = 20;
const LAST_LINES: usize = 40;

/// The first and the last different lines, each with the times that it came.
#[derive(Default)]
pub struct Folded {
    lines: VecDeque<(String, u64)>,
    left_out: u64,
}

impl Folded {
    pub fn add(&mut self, line: String) {
        if !line.chars().any(char::is_alphanumeric) {
            return;
        }
        match self.lines.iter_mut().find(|(known, _)| *known == line) {
            Some((_, times)) => *times += 1,
            None => self.lines.push_back((line, 1)),
        }
        if self.lines.len() > FIRST_LINES + LAST_LINES {
            self.left_out += self.lines.remove(FIRST_LINES).map_or(0, |(_, times)| times);
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let text = |(line, times): &(String, u64)| match times {
            1 => line.clone(),
            _ => format!("{line} [{times} times]"),
        };
        let mut lines: Vec<String> = self.lines.iter().map(text).collect();
        if self.left_out > 0 {
            lines.insert(FIRST_LINES, format!("[{} lines left out]", self.left_out));
        }
        lines
    }
}
