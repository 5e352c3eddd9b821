//! Numbers as a tool printed them: rounded, and perhaps cut off.

use super::lines::Line;

/// A figure with three digits stands as printed.
const ENOUGH_STEPS: f64 = 99.5;
/// Half a step, and a little for tools that compute in single precision.
const ROUNDING: f64 = 0.51;
const LONGEST_CELL: usize = 24;

#[derive(Clone, Copy, Debug)]
pub struct Printed {
    pub value: f64,
    /// What 1 in its last digit stands for.
    step: f64,
}

impl Printed {
    /// Reads digits with at most one point, times ten to the `power`.
    pub fn read(cell: &str, power: i32) -> Option<Printed> {
        // nccl-tests prints what would overflow its column as `1.2e+07`.
        if let Some((digits, exponent)) = cell.split_once("e+").filter(|(_, it)| it.len() == 2) {
            return Printed::read(
                digits,
                power + exponent.parse::<u8>().ok().filter(|it| *it < 20)? as i32,
            );
        }
        let (whole, fraction) = cell.split_once('.').unwrap_or((cell, ""));
        if whole.is_empty() || cell.len() > LONGEST_CELL {
            return None;
        }
        let mut digits = whole.chars().chain(fraction.chars());
        let steps = digits.try_fold(0.0, |sum, c| Some(sum * 10.0 + f64::from(c.to_digit(10)?)))?;
        let power = power - fraction.len() as i32;
        let scale = 10f64.powi(power.abs());
        // 1.02 us is 102 times 10 ns, which is exact where 1.02 times 1000 is not.
        Some(match power < 0 {
            true => Printed { value: steps / scale, step: scale.recip() },
            false => Printed { value: steps * scale, step: scale },
        })
    }

    pub fn micros(cell: &str) -> Option<Printed> {
        Printed::read(cell, 3)
    }

    pub fn megabytes(cell: &str) -> Option<Printed> {
        Printed::read(cell, 6)
    }

    /// For "MB" that are 2^20 bytes.
    pub fn mebibytes(cell: &str) -> Option<Printed> {
        Some(Printed::read(cell, 0)?.times(1_048_576.0))
    }

    pub fn times(self, factor: f64) -> Printed {
        Printed { value: self.value * factor, step: self.step * factor }
    }

    /// Turns nanoseconds for `amount` into that amount's rate per second, and back.
    pub fn inverse(self, amount: f64) -> Printed {
        let value = amount * 1e9 / self.value;
        Printed { value, step: value * self.step / self.value }
    }

    fn steps(self) -> f64 {
        self.value / self.step
    }

    /// `None` where rounding has left nothing.
    pub fn known(self) -> Option<f64> {
        Some(self.value).filter(|value| value.is_normal())
    }

    /// The least and the most that it was before rounding.
    pub fn bounds(self) -> [f64; 2] {
        let slack = self.step * ROUNDING + self.value * 1e-6;
        [(self.value - slack).max(0.0), self.value + slack]
    }

    /// Whether this rate, kept up for that time, can come to `amount`.
    pub fn comes_to(self, nanoseconds: Printed, amount: f64) -> bool {
        let (rate, time) = (self.bounds(), nanoseconds.bounds());
        (rate[0] * time[0]..=rate[1] * time[1]).contains(&(amount * 1e9))
    }

    /// Whether this rate of bytes and that rate of messages can be of messages of `size`.
    pub fn is_of(self, messages: Printed, size: u64) -> bool {
        let (bytes, [fewest, most]) = (self.bounds(), messages.times(size as f64).bounds());
        bytes[0] <= most && fewest <= bytes[1]
    }
}

/// Of several columns' accounts of one figure, that with the most digits.
pub fn finest(accounts: impl IntoIterator<Item = Option<Printed>>) -> Option<Printed> {
    let known = accounts.into_iter().flatten().filter(|account| account.known().is_some());
    known.max_by(|a, b| a.steps().total_cmp(&b.steps()))
}

/// A figure's own column, unless that has too few digits and another gives more.
pub fn own_or_finer(own: Option<Printed>, others: &[Option<Printed>]) -> Option<Printed> {
    let other = finest(others.iter().copied());
    let stands = |own: &Printed| {
        own.steps() > ENOUGH_STEPS || other.is_none_or(|other| other.steps() < own.steps() + 1.0)
    };
    own.filter(stands).or(other)
}

/// Tells a table's whole rows from one that ends in the middle of its last number.
pub struct RowEnds {
    columns: usize,
    /// Of the last column.
    decimals: usize,
    /// Of the last whole row, or before that of the titles.
    width: usize,
    has_row: bool,
}

impl RowEnds {
    pub fn new(titles: &Line, columns: usize, ends_in_decimals: bool) -> RowEnds {
        let decimals = if ends_in_decimals { 2 } else { 0 };
        RowEnds { columns, decimals, width: titles.raw.len(), has_row: false }
    }

    pub fn is_whole(&mut self, line: &Line, cells: &[&str]) -> bool {
        let Some(last) = cells.last().filter(|_| cells.len() == self.columns) else { return false };
        let decimals = last.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let shows_its_end = self.has_row && decimals > 0 || last.ends_with(char::is_alphabetic);
        let is_whole = decimals >= self.decimals
            && (line.is_ended || shows_its_end || line.raw.len() >= self.width);
        if is_whole && Printed::read(last, 0).is_some() {
            (self.decimals, self.width, self.has_row) = (decimals, line.raw.len(), true);
        }
        is_whole
    }
}
