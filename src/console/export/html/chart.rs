//! The frame of an SVG chart, and the shapes within it.

use std::fmt::Write;

use maud::{Markup, html};

use super::axis::Axis;

const LEFT: f64 = 44.0;
const RIGHT: f64 = 18.0;
const TOP: f64 = 24.0;
const BOTTOM: f64 = 36.0;

/// Width and height. A chart scales to its place on the page.
pub const LARGE: [f64; 2] = [420.0, 250.0];
pub const SMALL: [f64; 2] = [300.0, 150.0];

pub struct Chart {
    pub size: [f64; 2],
    pub x: Axis,
    pub y: Axis,
}

/// Tenths are finer than any screen shows, and keep the file small.
fn rounded(place: f64) -> f32 {
    ((place * 10.0).round() / 10.0) as f32
}

impl Chart {
    pub fn x(&self, value: f64) -> f32 {
        rounded(LEFT + self.x.fraction(value) * (self.size[0] - LEFT - RIGHT))
    }

    pub fn y(&self, value: f64) -> f32 {
        rounded(self.size[1] - BOTTOM - self.y.fraction(value) * (self.size[1] - TOP - BOTTOM))
    }

    pub fn left(&self) -> f32 {
        LEFT as f32
    }

    pub fn right(&self) -> f32 {
        (self.size[0] - RIGHT) as f32
    }

    pub fn top(&self) -> f32 {
        TOP as f32
    }

    pub fn bottom(&self) -> f32 {
        (self.size[1] - BOTTOM) as f32
    }

    /// The path of a line through these figures.
    pub fn through(&self, figures: impl Iterator<Item = (f64, f64)>) -> String {
        let mut path = String::new();
        for (x, y) in figures {
            let step = if path.is_empty() { 'M' } else { 'L' };
            let _ = write!(path, "{step}{} {}", self.x(x), self.y(y));
        }
        path
    }

    /// `label` is for those who cannot see it.
    pub fn draw(&self, label: &str, shapes: Markup) -> Markup {
        let [width, height] = self.size;
        let (left, right, top, bottom) = (self.left(), self.right(), self.top(), self.bottom());
        let across = self.y.ticks.iter().map(|tick| format!("M{left} {}H{right}", self.y(tick.0)));
        let down = self.x.ticks.iter().map(|tick| format!("M{} {top}V{bottom}", self.x(tick.0)));
        html! {
            svg viewBox={ "0 0 " (width) " " (height) } role="img" aria-label=(label) {
                path.grid d=(across.chain(down).collect::<String>()) {}
                g text-anchor="end" {
                    @for (tick, text) in &self.y.ticks {
                        text x=(left - 6.0) y=(self.y(*tick) + 3.5) { (text) }
                    }
                }
                g text-anchor="middle" {
                    @for (tick, text) in &self.x.ticks {
                        text x=(self.x(*tick)) y=(bottom + 15.0) { (text) }
                    }
                    text x=((left + right) / 2.0) y=(bottom + 31.0) { (self.x.title) }
                }
                text.title x="2" y="12" { (self.y.title) }
                (shapes)
            }
        }
    }
}
