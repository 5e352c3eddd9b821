//! Host lists: `cn[01-16],gpu3`, or a host file as launchers and schedulers write it.

use std::net::IpAddr;
use std::path::Path;

use itertools::Itertools;

const MAX_HOSTS: usize = 65_536;
/// With repeats: a scheduler's file has a line per slot.
pub const MAX_ENTRIES: usize = 16 * MAX_HOSTS;
const LONGEST_NAME: usize = 255;
const MOST_BRACKETS: usize = 8;

/// The hosts that `typed` lists, or those of the file that it names.
pub fn read(typed: &str) -> Result<Vec<String>, String> {
    if !typed.contains('/') && !Path::new(typed).is_file() {
        return expand(typed);
    }
    let text = super::read_limited(Path::new(typed))
        .map_err(|error| format!("cannot read the host file {typed}: {error:#}"))?;
    from_file(&text).map_err(|error| format!("{typed}:{error}"))
}

/// A host to a line. Slot counts are a host's capacity, and do not place ranks here.
fn from_file(text: &str) -> Result<Vec<String>, String> {
    let mut hosts = Vec::new();
    let lines = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    for (number, line) in (1..).zip(lines.split(['\n', '\r'])) {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(first) = words.next() else { continue };
        if let Some(word) = words.find(|word| !word.contains('=') && !is_number(word)) {
            return Err(format!(
                "{number}: `{word}` follows the host. Write one host to a line, and # before a comment"
            ));
        }
        let name = match first.split_once(':') {
            Some((name, slots)) if is_number(slots) => name,
            _ => first,
        };
        hosts.extend(expand(name).map_err(|error| format!("{number}: {error}"))?);
        if hosts.len() > MAX_ENTRIES {
            return Err(format!("{number}: {}", too_many()));
        }
    }
    distinct(hosts).map_err(|error| format!("1: {error}"))
}

pub fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut in_brackets = false;
    let items = list.split(|c: char| {
        in_brackets = (in_brackets || c == '[') && c != ']';
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    let mut hosts = Vec::new();
    for item in items.filter(|item| !item.is_empty()) {
        hosts.extend(expand_item(item)?);
        if hosts.len() > MAX_HOSTS {
            return Err(too_many());
        }
    }
    hosts.iter().try_for_each(|host| check(host))?;
    distinct(hosts)
}

/// The reverse of [`expand`], in the form that Slurm takes: `cn[05,07-09],gpu3`.
pub fn compress<'a>(hosts: impl IntoIterator<Item = &'a String>) -> String {
    let numbered = hosts.into_iter().unique().map(|host| {
        let stem = host.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = host[stem.len()..].parse::<u32>().ok().filter(|_| !host.contains(':'));
        number.map_or((&host[..], None), |number| (stem, Some((number, &host[stem.len()..]))))
    });
    let by_stem = numbered.sorted().chunk_by(|(stem, number)| (*stem, number.is_some()));
    let mut items = by_stem.into_iter().map(|((stem, _), hosts)| {
        let numbers = hosts.filter_map(|(_, number)| number).collect_vec();
        // A range has the width of its first number.
        let runs = numbers.chunk_by(|a, b| b.1 == format!("{:01$}", u64::from(a.0) + 1, a.1.len()));
        let mut ranges = runs.map(|run| [run[0].1, run[run.len() - 1].1].iter().dedup().join("-"));
        match numbers.len() {
            0 | 1 => format!("{stem}{}", ranges.join("")),
            _ => format!("{stem}[{}]", ranges.join(",")),
        }
    });
    items.join(",")
}

/// A scheduler's file has a line per slot.
pub fn distinct(hosts: Vec<String>) -> Result<Vec<String>, String> {
    let hosts = hosts.into_iter().unique_by(|host| host.to_lowercase()).collect_vec();
    match hosts.len() {
        0 => Err("no host is named".into()),
        1..=MAX_HOSTS => Ok(hosts),
        _ => Err(too_many()),
    }
}

fn expand_item(item: &str) -> Result<Vec<String>, String> {
    if item.matches('[').count() > MOST_BRACKETS {
        return Err(format!("a host name is over the limit of {MOST_BRACKETS} ranges"));
    }
    let mut parts = item.split('[');
    let mut names = vec![parts.next().unwrap_or_default().to_string()];
    for part in parts {
        let (ranges, suffix) = part.split_once(']').ok_or(format!("`{item}` lacks a `]`"))?;
        let numbers = numbers(ranges).map_err(|error| format!("`{item}`: {error}"))?;
        if names.len() * numbers.len() > MAX_HOSTS {
            return Err(too_many());
        }
        if names[0].len() + suffix.len() > LONGEST_NAME {
            return Err(too_long());
        }
        let pairs = names.iter().cartesian_product(&numbers);
        names = pairs.map(|(name, number)| format!("{name}{number}{suffix}")).collect();
    }
    Ok(names)
}

/// `08-11,20`, each as wide as the first of its range.
pub fn numbers(ranges: &str) -> Result<Vec<String>, String> {
    let mut all = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (first.trim(), last.trim());
        let number = |text: &str| text.parse::<u32>().ok().filter(|_| is_number(text));
        let (from, to) = number(first)
            .zip(number(last))
            .ok_or(format!("`{range}` is not a number or a range like 01-16"))?;
        if from > to {
            return Err(format!("the range {range} runs backwards"));
        }
        if all.len() + (to - from) as usize >= MAX_HOSTS {
            return Err(format!("the range {range} is over the limit of {MAX_HOSTS}"));
        }
        all.extend(
            (from..=to).map(|number| format!("{number:0width$}", width = first.len().min(32))),
        );
    }
    Ok(all)
}

/// Launchers hand a host's name to a shell, or could take it for an option.
fn check(host: &str) -> Result<(), String> {
    let is_plain = host.starts_with(|c: char| c.is_ascii_alphanumeric())
        && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c));
    match host.split_once(':') {
        _ if host.len() > LONGEST_NAME => Err(too_long()),
        _ if host.parse::<IpAddr>().is_ok() => Ok(()),
        _ if is_number(host) => Err(format!("`{host}` is a number, not a host name")),
        _ if is_plain => Ok(()),
        Some((_, slots)) if is_number(slots) => {
            Err(format!("`{host}` has a slot count: set `ranks_per_host` in its place"))
        }
        _ => Err(format!("`{host}` is not a host name")),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn too_long() -> String {
    format!("a host name is over the limit of {LONGEST_NAME} characters")
}

fn too_many() -> String {
    format!("the list is over the limit of {MAX_HOSTS} hosts")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_width_and_order() {
        let hosts = expand("z, cn[09-11,3]-ib r[1-2]n[1,2],z,::1").unwrap();
        assert_eq!(hosts.join(" "), "z cn09-ib cn10-ib cn11-ib cn3-ib r1n1 r1n2 r2n1 r2n2 ::1");
    }

    #[test]
    fn a_compressed_list_names_the_same_hosts() {
        let hosts = expand("cn[08-11,05],cn,cn9,gpu3,n[9-10],r1-ib,::1,::2").unwrap();
        assert_eq!(compress(&hosts), "::1,::2,cn,cn[05,08-09,9-11],gpu3,n[9-10],r1-ib");
        assert!(expand(&compress(&hosts)).unwrap().iter().sorted().eq(hosts.iter().sorted()));
    }

    #[test]
    fn what_a_shell_or_a_launcher_could_misread_is_refused() {
        let bad =
            ["a;b", "$(id)", "-oProxyCommand=x", "a[2-1]", "a[1", "a]", "a[]", "a:2", "", "cn1,2"];
        for list in bad.into_iter().chain(["a[1-4000000000]", "a[1-999][1-999]"]) {
            assert!(expand(list).is_err(), "{list}");
        }
    }

    #[test]
    fn the_files_of_open_mpi_mpich_pbs_and_windows_read_alike() {
        for text in [
            "# rack 1\na slots=4 max_slots=8\n\nb slots=4 # new\n",
            "a:4\nb:4",
            "a\na\nb\nb\n",
            "\u{feff}a\r\nb \r\n",
        ] {
            assert_eq!(from_file(text).unwrap(), ["a", "b"], "{text:?}");
        }
        assert!(from_file("a\nmy hosts\n").unwrap_err().starts_with("2: `hosts` follows"));
    }
}
