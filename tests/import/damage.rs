//! Damaged output may lose figures, and must never gain one.

use std::collections::HashSet;

use fabscope::model::result::RunStatus;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;

/// Whatever a point was measured as, these are of one row.
fn figures(text: &str) -> HashSet<String> {
    let points = try_read(text, "").map(|result| result.points).unwrap_or_default();
    let headline =
        |point: &Point| match point.case.window.is_some() || point.case.lacks_its_window() {
            true => point.figures.bytes_per_s.or(point.figures.messages_per_s),
            false => Some(point.figures.time_ns.as_ref()?.typical),
        };
    points.iter().filter_map(|point| Some(format!("{:.9e}", headline(point)?))).collect()
}

/// Each place in the last cells of each line that has a number with decimals.
fn ends_in_rows(text: &str) -> impl Iterator<Item = usize> {
    let rows = text.lines().filter(|line| line.contains('.') && !line.starts_with(['#', '$']));
    rows.flat_map(move |row| {
        let end = row.as_ptr().addr() - text.as_ptr().addr() + row.len();
        let places = (end - row.len()..end).rev().filter(|at| text.as_bytes()[*at] != b' ');
        places.take(12)
    })
}

#[test]
fn a_file_that_ends_in_a_row_has_only_figures_of_the_whole() {
    for text in ALL {
        let whole = figures(text);
        for end in ends_in_rows(text) {
            let gained: Vec<_> = figures(&text[..end]).difference(&whole).cloned().collect();
            assert!(gained.is_empty(), "{gained:?} from\n{}", &text[..end]);
        }
    }
}

#[test]
fn a_half_written_row_is_named() {
    for end in
        ["16", "16    12", "16    12.3", "16    12.3\n", "16    12.3srun: Job step aborted\n"]
    {
        let result = read(&(latency(1.0) + end));
        assert_eq!((result.status, result.points.len()), (RunStatus::Interrupted, 1), "{end}");
        assert!(result.warnings[0].contains("line 4 is no whole row"));
    }
    let unfinished = [IMB.split("# Benchmarking Biband").next(), NCCL.split("# Out of").next()];
    assert!(unfinished.iter().all(|text| read(text.unwrap()).status == RunStatus::Interrupted));
}

#[test]
fn numbers_that_another_program_printed_are_no_row() {
    let sizes = |result: &RunResult| Vec::from_iter(result.points.iter().map(|point| point.size));
    let result = read(&format!("{}100 3.14\n16{:26.2}\n", latency(1.0), 2.0));
    assert_eq!(sizes(&result), [8, 16]);
    assert!(result.warnings[0].contains("line 4 is no whole row"));
    let typed = "# OSU MPI Latency Test v7.4\n# Size   Latency (us)\n8 1.00\n100 3.14\n";
    assert_eq!(sizes(&read(typed)), [8, 100]);
}

const NOISE: [&str; 6] = ["\n", "\0", "é", "# ", "[cn01:12] warning", "srun: error"];
const ODD_CELLS: [&str; 9] =
    ["", "0", "0.00", "-1", "nan", "inf", "4294967295", "18446744073709551615", "1e400"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 300, ..Default::default() })]

    /// A launcher's line can land anywhere, and take the place of the rest of a line.
    #[test]
    fn noise_in_the_middle_adds_no_figure(text in select(&ALL), at: Index, noise in select(&NOISE[1..])) {
        let (before, after) = text.split_at(at.index(text.len()));
        let after = after.split_once('\n').map_or("", |(_, after)| after);
        let gained: Vec<_> = figures(&format!("{before}{noise}\n{after}")).difference(&figures(text)).cloned().collect();
        prop_assert!(gained.is_empty(), "{gained:?} after\n{before}");
    }

    #[test]
    fn mangled_output_gives_an_error_or_a_result_that_opens(
        text in select(&ALL),
        changes in prop::collection::vec((any::<Index>(), select([&ODD_CELLS[..], &NOISE].concat())), 1..12),
    ) {
        let mut cells: Vec<&str> = text.split(' ').collect();
        let filled: Vec<usize> = (0..cells.len()).filter(|at| !cells[*at].is_empty()).collect();
        changes.iter().for_each(|(at, cell)| cells[*at.get(&filled)] = cell);
        if let Ok(result) = try_read(&cells.join(" "), "--as-launches") {
            // JSON has no place for a figure that is not finite.
            let saved: RunResult = serde_json::from_str(&serde_json::to_string(&result).unwrap()).unwrap();
            prop_assert!(saved == result);
        }
    }
}
