//! The axes that charts have in common.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::console::tui::look::FAINT;
use crate::console::tui::text::width;

/// For the labels of the upright axis, and its line.
const MARGIN: u16 = 6;
/// The columns that a label of the level axis needs.
const TICK_SPACING: u16 = 6;

/// Its ends and ticks are logarithms to base 2, unless it is [`Axis::from_zero`].
pub struct Axis {
    pub low: f64,
    pub high: f64,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Holds both positive values. It ends on 1, 2 or 5, so it stays put while figures settle.
    pub fn decimal(least: f64, most: f64, most_ticks: usize) -> Axis {
        let value = one_two_five;
        let low = (-30..60).rfind(|step| value(*step) <= least).unwrap_or(-30);
        let high = (low + 1..60).find(|step| value(*step) >= most).unwrap_or(60);
        let every = |stride: i32| (low..=high).filter(|step| step % stride == 0).collect_vec();
        let steps = [1, 3, 6, 9, 18].into_iter().map(every).find(|steps| steps.len() <= most_ticks);
        let steps = steps.filter(|steps| steps.len() >= 2).unwrap_or(vec![low, high]);
        let ticks = steps.into_iter().map(|step| (value(step).log2(), short(value(step))));
        Axis { low: value(low).log2(), high: value(high).log2(), ticks: ticks.collect() }
    }

    /// Linear, with a tick every 1, 2 or 5 of some decade.
    pub fn from_zero(most: f64, most_ticks: usize) -> Axis {
        let spans = most_ticks.max(2) - 1;
        let step =
            (-30..60).map(one_two_five).find(|step| step * spans as f64 >= most).unwrap_or(1.0);
        let count = ((most / step).ceil() as usize).clamp(1, spans);
        let label = |nth: usize| if nth == 0 { "0".into() } else { short(step * nth as f64) };
        let ticks = (0..=count).map(|nth| (step * nth as f64, label(nth)));
        Axis { low: 0.0, high: step * count as f64, ticks: ticks.collect() }
    }

    /// From 0 at the low end to 1 at the high end.
    pub fn fraction(&self, log: f64) -> f64 {
        match self.high > self.low {
            true => ((log - self.low) / (self.high - self.low)).clamp(0.0, 1.0),
            false => 0.5,
        }
    }

    fn cell(&self, log: f64, cells: u16) -> u16 {
        (self.fraction(log) * f64::from(cells - 1)).round() as u16
    }
}

fn one_two_five(step: i32) -> f64 {
    [1.0, 2.0, 5.0][step.rem_euclid(3) as usize] * 10f64.powi(step.div_euclid(3))
}

/// `0.05`, `200`, `10k`
fn short(value: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| value >= *scale).unwrap_or((1.0, ""));
    match value < 1e-3 {
        true => format!("{value:.0e}"),
        false => format!("{}{unit}", (value / scale * 1e3).round() / 1e3),
    }
}

/// The part of a pane that holds the data.
pub struct Plot(pub Rect);

impl Plot {
    /// Leaves room for the axes, and for `footer` rows below them.
    pub fn within(pane: Rect, footer: u16) -> Plot {
        let (width, height) = (pane.width - MARGIN - 2, pane.height - 2 - footer);
        Plot(Rect { x: pane.x + MARGIN, y: pane.y, width, height })
    }

    pub fn most_ticks(&self) -> (usize, usize) {
        ((self.0.width / TICK_SPACING).into(), (self.0.height / 2 + 1).into())
    }

    pub fn column(&self, axis: &Axis, log: f64) -> u16 {
        self.0.x + axis.cell(log, self.0.width)
    }

    pub fn row(&self, axis: &Axis, log: f64) -> u16 {
        self.0.bottom() - 1 - axis.cell(log, self.0.height)
    }

    pub fn draw_axes(&self, level: &Axis, upright: &Axis, buffer: &mut Buffer) {
        let Plot(area) = self;
        for y in area.top()..area.bottom() {
            buffer.set_string(area.x - 1, y, "│", FAINT);
        }
        for (log, label) in &upright.ticks {
            let y = self.row(upright, *log);
            buffer.set_string(area.x - MARGIN, y, format!("{label:>5}"), Style::new());
            buffer.set_string(area.x - 1, y, "┤", FAINT);
        }
        let line = format!("└{}", "─".repeat(area.width.into()));
        buffer.set_string(area.x - 1, area.bottom(), line, FAINT);
        let mut free = 0;
        for (log, label) in &level.ticks {
            let (x, length) = (self.column(level, *log), width(label) as u16);
            let start = x.saturating_sub(length / 2).min(area.right() + 2 - length);
            if start >= free {
                buffer.set_string(x, area.bottom(), "┬", FAINT);
                buffer.set_string(start, area.bottom() + 1, label, Style::new());
                free = start + length + 1;
            }
        }
    }
}
