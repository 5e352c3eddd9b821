//! A row's columns as fabscope's figures.

use super::printed::{Printed, finest, own_or_finer};
use super::run::Row;
use crate::model::case::Case;
use crate::model::catalogue::{Pattern, Peers, Shape};
use crate::model::result::{Figures, Times};

/// The time of an iteration, and the rates of bytes and of messages.
fn time_and_rates(case: &Case, row: &Row) -> [Option<Printed>; 3] {
    let size = row.size as f64;
    // Where the window is unknown, it counts as one.
    let sent = case.known_ranks().and_then(|_| case.messages_per_sample());
    let Some(sent) = sent.map(|sent| sent as f64) else {
        let moved = case.benchmark.collective().and_then(|c| c.bus_model(row.size, case.ranks));
        let from_time = row.time.zip(moved).map(|(time, (moved, _))| time.inverse(moved));
        return [
            row.time,
            row.bytes.and_then(|bytes| own_or_finer(Some(bytes), &[from_time])),
            None,
        ];
    };
    let shape = case.benchmark.shape();
    let own =
        row.time.map(|time| if shape == Some(Shape::Latency) { time } else { time.times(sent) });
    let from_rates = [
        row.bytes.map(|bytes| bytes.inverse(sent * size)),
        row.messages.map(|messages| messages.inverse(sent)),
    ];
    let finest = finest(from_rates.into_iter().chain([own]));
    let rate = |own, amount| own_or_finer(own, &[finest.map(|time| time.inverse(amount))]);
    let time = match shape {
        // No tool prints the time of a window.
        Some(Shape::Stream | Shape::TwoWayStream) => finest,
        _ => own_or_finer(own, &from_rates),
    };
    [time, rate(row.bytes, sent * size), rate(row.messages, sent)]
}

/// `None` where the tool rounded all to 0.
pub fn of(case: &Case, row: &Row) -> Option<Figures> {
    let [time, bytes, messages] = time_and_rates(case, row).map(|figure| figure?.known());
    let (time, [p50, p90, p99]) = (time?, row.percentiles);
    let is_collective = case.benchmark.collective().is_some();
    let all_take_time = is_collective
        || case.benchmark.pattern == Pattern::TwoSided(Shape::Latency, Peers::AllPaired);
    let bus_model = case.benchmark.collective().zip(case.known_ranks());
    let bus_factor = bus_model.and_then(|(c, ranks)| c.bus_model(row.size, ranks));
    let bus_from_time =
        row.time.zip(bus_factor).map(|(time, (moved, factor))| time.inverse(moved * factor));
    Some(Figures {
        iterations: row.iterations.filter(|iterations| *iterations > 0),
        time_ns: Some(Times { typical: time, mean: time, p50, p90, p99, ..Times::default() }),
        bytes_per_s: bytes,
        messages_per_s: messages,
        rank_mean_ns: (all_take_time && !row.is_slowest_rank).then_some(time),
        rank_range_ns: row.rank_range[0].zip(row.rank_range[1]).map(Into::into),
        algbw: bytes.filter(|_| is_collective),
        busbw: row.bus_bytes.and_then(|bus| own_or_finer(Some(bus), &[bus_from_time])?.known()),
        overlap: row.overlap.filter(|overlap| *overlap <= 1.0),
        phases_ns: Some(row.phases.clone()).filter(|phases| !phases.is_empty()),
        ..Figures::default()
    })
}
