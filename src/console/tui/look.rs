//! What the terminal can show. Panels draw in Unicode and colour, and a last pass reduces that.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const DOUBT: Style = Style::new().fg(Color::Yellow);
pub const BAD: Style = Style::new().fg(Color::Red).add_modifier(Modifier::BOLD);
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
/// Not a grey, which would vanish on some backgrounds.
pub const FAINT: Style = Style::new().add_modifier(Modifier::DIM);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Look {
    pub ascii: bool,
    pub colour: bool,
}

impl Look {
    pub fn from_env(ascii: bool) -> Look {
        Look::from_variables(ascii, |name| std::env::var(name).ok())
    }

    pub fn from_variables(ascii: bool, read: impl Fn(&str) -> Option<String>) -> Look {
        let set = |name| read(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        let unicode = locale.to_lowercase().replace('-', "").contains("utf8");
        Look { ascii: ascii || !unicode, colour: set("NO_COLOR").is_none() }
    }

    pub fn unknown(self) -> &'static str {
        if self.ascii { "..." } else { "…" }
    }

    pub fn plus_minus(self) -> &'static str {
        if self.ascii { "+-" } else { "±" }
    }

    pub fn reduce(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.colour {
                cell.fg = Color::Reset;
            }
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(cell.symbol().chars().next().map_or('?', in_ascii));
            }
        }
    }
}

fn in_ascii(glyph: char) -> char {
    match glyph {
        '─' | '·' => '-',
        '│' => '|',
        '┊' => ':',
        '┌' | '┐' | '└' | '┘' | '├' | '┤' | '┬' | '┴' | '┼' | '✓' => '+',
        '▁' | '▂' | '░' | '…' => '.',
        '▃' | '▄' | '▅' | '▒' => ':',
        '▓' => '%',
        '▆' | '▇' | '█' => '#',
        '▲' | '↑' => '^',
        '↓' => 'v',
        '←' => '<',
        '→' => '>',
        '▸' | '●' => '*',
        '◆' => '@',
        '○' => 'o',
        '✗' | '×' => 'x',
        'µ' => 'u',
        _ => '?',
    }
}
