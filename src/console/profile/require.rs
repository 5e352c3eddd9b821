//! The `require` table of a case: gates that its points must pass.

use std::time::Duration;

use crate::model::names::choose;
use crate::model::result::Point;
use crate::model::setup::{Fabric, UNKNOWN_TRANSPORT};
use crate::model::units::three_digits;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Require {
    pub transport: Option<String>,
    pub max_time: Option<Duration>,
    /// Bytes per second.
    pub min_bandwidth: Option<f64>,
}

impl Require {
    /// How the launch misses the gate on its transport.
    pub fn missed_by_fabric(&self, fabric: &Fabric) -> Option<String> {
        let wanted = self.transport.as_ref().filter(|wanted| **wanted != fabric.transport)?;
        let from = fabric.transport_from.as_ref().map(|from| format!(" (from {from})"));
        Some(format!(
            "transport {wanted} is required, but it is {}{}",
            fabric.transport,
            from.unwrap_or_default()
        ))
    }

    /// How the point misses the gates on its figures. A figure that is absent passes none.
    pub fn missed_by_point(&self, point: &Point) -> Vec<String> {
        let mut missed = Vec::new();
        if let Some(most) = self.max_time.map(|most| most.as_nanos() as f64) {
            let typical = point.figures.time_ns.as_ref().map(|times| times.typical);
            if !typical.is_some_and(|typical| typical <= most) {
                missed.push(miss("time", typical, "max_time", most, (1e3, "us")));
            }
        }
        if let Some(least) = self.min_bandwidth {
            let rate = point.figures.bytes_per_s;
            if !rate.is_some_and(|rate| rate >= least) {
                missed.push(miss("bandwidth", rate, "min_bandwidth", least, (1e6, "MB/s")));
            }
        }
        missed
    }
}

fn miss(what: &str, figure: Option<f64>, gate: &str, bound: f64, unit: (f64, &str)) -> String {
    let text = |figure: f64| format!("{} {}", three_digits(figure / unit.0), unit.1);
    format!(
        "the {what} is {}, and {gate} is {}",
        figure.map_or("unknown".into(), text),
        text(bound)
    )
}

/// libfabric's providers give their own names, so the list is open.
pub fn transport(typed: &str) -> Result<String, String> {
    let name = typed.trim().to_lowercase();
    let is_word = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match name.split('+').all(|part| is_word(part) && part != UNKNOWN_TRANSPORT) {
        true => Ok(name),
        false => Err(format!(
            "`{typed}` is no transport to require. Write it like shm, tcp, verbs or efa"
        )),
    }
}

/// Reads `10GB/s` or `100 Gbit/s` as bytes per second. Prefixes are decimal, but for `GiB/s`.
pub fn bandwidth(typed: &str) -> Result<f64, String> {
    let bad =
        || format!("`{typed}` is not a bandwidth above zero. Write it like 10GB/s or 100Gbit/s");
    let (number, unit) = typed.split_at(typed.find(char::is_alphabetic).ok_or_else(bad)?);
    let unit = String::from_iter(unit.split_whitespace());
    let unit = unit.strip_suffix(['s', 'S']).and_then(|unit| unit.strip_suffix(['/', 'p', 'P']));
    let unit = unit.ok_or_else(bad)?;
    let of_bits = ["bit", "Bit", "BIT"].iter().find_map(|bit| unit.strip_suffix(bit));
    let (prefix, bytes) = match (unit.strip_suffix('B'), of_bits, unit.strip_suffix('b')) {
        (Some(prefix), ..) => (prefix, 1.0),
        (_, Some(prefix), _) => (prefix, 0.125),
        (.., Some(prefix @ ("K" | "M" | "G" | "T"))) => (prefix, 0.125),
        // "gb/s" could mean either.
        _ => return Err(bad()),
    };
    let prefixes = ["", "k", "m", "g", "t", "ki", "mi", "gi", "ti"];
    let prefix = choose("prefix", prefix, &prefixes).map_err(|_| bad())?;
    let scale = match prefixes.iter().position(|known| *known == prefix).expect("chosen") as i32 {
        power @ ..=4 => 1000f64.powi(power),
        place => 1024f64.powi(place - 4),
    };
    let rate = number.trim().parse::<f64>().map_err(|_| bad())? * scale * bytes;
    Some(rate).filter(|rate| *rate > 0.0 && rate.is_finite()).ok_or_else(bad)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_and_bytes_are_told_apart_or_refused() {
        for typed in
            ["12.5GB/s", "100 Gbit/s", "100Gb/s", "100Gbps", "12500 MB/s", "12500000000B/s"]
        {
            assert_eq!(bandwidth(typed), Ok(12.5e9), "{typed}");
        }
        assert_eq!(bandwidth("1MiB/s"), Ok(1_048_576.0));
        for typed in ["10", "10GB", "10gb/s", "-1GB/s", "0GB/s", "1,5GB/s", "GB/s", "1XB/s"] {
            assert!(bandwidth(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn an_unknown_or_mixed_transport_never_passes() {
        assert!(transport("Unknown").is_err());
        let require = Require { transport: Some("shm".into()), ..Require::default() };
        let passes = |name: &str| {
            require
                .missed_by_fabric(&Fabric { transport: name.into(), ..Fabric::default() })
                .is_none()
        };
        assert_eq!(["shm", "unknown", "shm+tcp"].map(passes), [true, false, false]);
    }
}
