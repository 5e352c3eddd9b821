//! Sizes, durations and percentages, as users type and read them.

use std::time::Duration;

use itertools::Itertools;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const MAX_SIZE: u64 = 1 << 40;
const MAX_SIZES_PER_CASE: u64 = 100_000;

const UNITS: [(&str, u64); 5] =
    [("TiB", 1 << 40), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB), ("B", 1)];

/// Reads one size. K, KB and KiB all mean 1024.
pub fn parse_size(typed: &str) -> Result<u64, String> {
    let typed = typed.trim();
    let not_a_size = || format!("`{typed}` is not a size. Write it like 8, 4KiB or 1M");
    let (number, unit) = typed.split_at(typed.find(char::is_alphabetic).unwrap_or(typed.len()));
    let scale = match unit.to_lowercase().as_str() {
        "" | "b" | "byte" | "bytes" => 1,
        "k" | "kb" | "kib" => KIB,
        "m" | "mb" | "mib" => MIB,
        "g" | "gb" | "gib" => GIB,
        "t" | "tb" | "tib" => 1 << 40,
        _ => return Err(not_a_size()),
    };
    let number = number.trim().replace('_', "");
    // Without a unit, "1.000" could be one or a thousand.
    if !number.chars().all(|c| c.is_ascii_digit() || (c == '.' && scale > 1)) {
        return Err(not_a_size());
    }
    // Exact: the scale is a power of two and every allowed size is far below 2^53.
    let bytes = number.parse::<f64>().map_err(|_| not_a_size())? * scale as f64;
    if bytes > MAX_SIZE as f64 {
        Err(format!("`{typed}` is over the limit of {}", size_text(MAX_SIZE)))
    } else if bytes.fract() != 0.0 {
        Err(format!("`{typed}` is not a whole number of bytes"))
    } else {
        Ok(bytes as u64)
    }
}

/// Reads a size, a doubling range (`1..4MiB`, `1:4194304`) or a stepped range (`1K..8K+1K`).
pub fn parse_sizes(typed: &str) -> Result<Vec<u64>, String> {
    let Some((first, rest)) = typed.split_once("..").or_else(|| typed.split_once(':')) else {
        return Ok(vec![parse_size(typed)?]);
    };
    let (last, step) = rest.split_once('+').map_or((rest, None), |(l, s)| (l, Some(s)));
    if first.trim().is_empty() || last.trim().is_empty() {
        return Err(format!("the range `{typed}` needs both ends, like 1..4MiB"));
    }
    let (first, last) = (parse_size(first)?, parse_size(last)?);
    if first > last {
        return Err(format!("the range `{typed}` runs backwards"));
    }
    match step.map(parse_size).transpose()? {
        None => Ok(doubling(first, last)),
        Some(0) => Err(format!("the range `{typed}` has a step of 0")),
        Some(step) if (last - first) / step >= MAX_SIZES_PER_CASE => {
            Err(format!("the range `{typed}` has over {MAX_SIZES_PER_CASE} sizes"))
        }
        Some(step) => Ok((first..=last).step_by(step as usize).collect()),
    }
}

pub fn doubling(first: u64, last: u64) -> Vec<u64> {
    std::iter::successors(Some(first), |size| Some(size.checked_mul(2)?.max(1)))
        .take_while(|size| *size <= last)
        .collect()
}

/// A size in the largest unit that holds it exactly: `4 KiB`, `1000 B`.
pub fn size_text(bytes: u64) -> String {
    let exact = UNITS.iter().find(|(_, scale)| bytes >= *scale && bytes.is_multiple_of(*scale));
    let (unit, scale) = exact.unwrap_or(&("B", 1));
    format!("{} {unit}", bytes / scale)
}

/// An amount of memory, to three digits.
pub fn memory_text(bytes: u64) -> String {
    match UNITS.iter().find(|(_, scale)| bytes >= *scale && *scale > 1) {
        Some((unit, scale)) => format!("{} {unit}", three_digits(bytes as f64 / *scale as f64)),
        None => format!("{bytes} B"),
    }
}

/// The shortest of the forms that [`parse_sizes`] reads, with commas between list items.
pub fn sizes_text(sizes: &[u64]) -> String {
    let typed = |size: u64| size_text(size).replace(" B", "").replace(' ', "");
    match *sizes {
        [first, _, _, ..] if sizes == doubling(first, sizes[sizes.len() - 1]) => {
            format!("{}..{}", typed(first), typed(sizes[sizes.len() - 1]))
        }
        [first, second, .., last]
            if second > first && sizes.windows(2).all(|w| w[0] + (second - first) == w[1]) =>
        {
            format!("{}..{}+{}", typed(first), typed(last), typed(second - first))
        }
        _ => sizes.iter().map(|size| typed(*size)).join(","),
    }
}

pub fn parse_duration(typed: &str) -> Result<Duration, String> {
    // Keyboards give either the micro sign or the Greek letter.
    match humantime::parse_duration(&typed.trim().to_lowercase().replace(['µ', 'μ'], "u")) {
        Ok(time) if time > Duration::from_secs(86_400) => {
            Err(format!("`{typed}` is over the limit of one day"))
        }
        Ok(time) if !time.is_zero() => Ok(time),
        _ => Err(format!("`{typed}` is not a time above zero. Write it like 50ms, 2s or 10m")),
    }
}

/// Reads `2%` as 0.02. A bare number is refused: 0.5 could mean 50% or 0.5%.
pub fn parse_percent(typed: &str) -> Result<f64, String> {
    let percent = typed.trim().strip_suffix('%').and_then(|n| n.trim().parse::<f64>().ok());
    match percent {
        Some(percent) if percent > 0.0 && percent <= 100.0 => Ok(percent / 100.0),
        _ => Err(format!(
            "`{typed}` is not a percentage above 0 and up to 100. Write it like \"2%\""
        )),
    }
}

pub fn percent_text(fraction: f64) -> String {
    format!("{}%", (fraction * 1e11).round() / 1e9)
}

/// Three significant digits, or all the digits before the point.
pub fn three_digits(value: f64) -> String {
    // The factor moves 9.996 into the next decade, where it will land after rounding.
    let decade = (value.abs() * 1.0005).log10().floor();
    let decimals = if value == 0.0 { 0.0 } else { (2.0 - decade).clamp(0.0, 6.0) };
    format!("{value:.*}", decimals as usize)
}

pub fn micros(nanoseconds: f64) -> String {
    three_digits(nanoseconds / 1e3)
}

pub fn megabytes(bytes_per_s: f64) -> String {
    three_digits(bytes_per_s / 1e6)
}

/// `1 point`, `90,000 points`, `2 launches`
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", indicatif::HumanCount(count))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        for typed in ["4096", "4K", "4kb", "4 kib", " 4KiB ", "4_096", "4096 B", "4\u{a0}KiB"] {
            assert_eq!(parse_size(typed), Ok(4096), "{typed}");
        }
        assert_eq!(parse_size("1.5K"), Ok(1536));
        for typed in ["", "K", "-1", "1.000", "1.3K", "4 KB/s", "1e3", "2T", "1,024"] {
            assert!(parse_size(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn ranges_double_or_step() {
        assert_eq!(parse_sizes("0..4"), Ok(vec![0, 1, 2, 4]));
        assert_eq!(parse_sizes("3:20"), Ok(vec![3, 6, 12]));
        assert_eq!(parse_sizes("1K .. 3K + 1K"), Ok(vec![1024, 2048, 3072]));
        for typed in ["8..1", "1..8+0", "1..1G+1", "..8", "1...8"] {
            assert!(parse_sizes(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn times_and_percentages_need_their_unit() {
        assert_eq!(parse_duration("50 µs"), Ok(Duration::from_micros(50)));
        assert_eq!(parse_duration("0.5S"), Ok(Duration::from_millis(500)));
        assert_eq!(parse_percent("2.5 %"), Ok(0.025));
        assert!(parse_duration("5").is_err() && parse_duration("0s").is_err());
        assert!(parse_percent("0.5").is_err() && parse_percent("nan%").is_err());
    }

    #[test]
    fn figures_have_three_digits() {
        let shown = [0.11649, 9.996, 12.34, 999.6, 17123.4].map(three_digits);
        assert_eq!(shown, ["0.116", "10.0", "12.3", "1000", "17123"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn printed_sizes_read_back(sizes in prop::collection::vec(prop_oneof![0..6u64, 0..MAX_SIZE], 1..5)) {
            let read: Vec<u64> =
                sizes_text(&sizes).split(',').flat_map(|item| parse_sizes(item).unwrap()).collect();
            prop_assert_eq!(read, sizes);
        }

        #[test]
        fn any_text_gives_sizes_in_bounds_or_an_error(typed in "[0-9.:+ kMGTiBµ_-]{0,14}") {
            if let Ok(sizes) = parse_sizes(&typed) {
                prop_assert!(!sizes.is_empty() && sizes.iter().all(|size| *size <= MAX_SIZE));
            }
        }
    }
}
