//! What a run would do: its points, commands, memory and time.

use std::time::Duration;

use super::aligned;
use crate::console::launch;
use crate::console::profile::plan::{Plan, PlannedCase};
use crate::console::run::admission::buffer_bytes;
use crate::model::case::{Backend, Case};
use crate::model::names::printable;
use crate::model::units::{counted, memory_text, sizes_text, three_digits};
use crate::stats::batch_means::MIN_BATCHES;

const LAUNCH_SECONDS: f64 = 0.3;

/// `soak` is how long the run is to last, if that is fixed.
pub fn text(plan: &Plan, soak: Option<Duration>) -> String {
    let titles = ["case", "points", "memory", "seconds", "what", "sizes"];
    let mut rows = vec![titles.map(String::from).to_vec()];
    let mut points = 0;
    for (index, planned @ PlannedCase { case, sizes, .. }) in plan.cases.iter().enumerate() {
        let largest = sizes.iter().max().copied().unwrap_or_default();
        let time = case_seconds(plan, planned);
        points += sizes.len() as u64;
        let mut row = vec![
            (index + 1).to_string(),
            sizes.len().to_string(),
            memory_text(buffer_bytes(case, largest, 0..case.members())),
            format!("{time:.1}"),
            case.to_string(),
            sizes_text(sizes),
        ];
        row.extend(refusal(planned));
        rows.push(row);
    }
    let mut lines = aligned(&rows, |column| column < 4);

    if let Ok(Some(salloc)) = launch::allocation::request(plan, &launch::Site::current()) {
        lines.push(format!("\nallocation for the whole run\n  {}", launch::command_line(&salloc)));
    }
    let launches = plan.launches();
    for (key, cases) in &launches {
        let numbers = numbers(cases);
        let repeats = plan.repeats(key);
        let what = if repeats > 1 { format!("{repeats} launches") } else { "launch".into() };
        lines.push(format!("\n{what} of {} {} ranks for case {numbers}", key.ranks, key.backend));
        lines.push(match launch::check(plan.settings(key), key).map(|recipe| recipe.invocations) {
            Ok(all) if all.len() == 1 => format!("  {}", launch::command_line(&all[0].words)),
            Ok(all) => {
                format!("  {}  (the first of {})", launch::command_line(&all[0].words), all.len())
            }
            Err(cause) => format!("  cannot run here: {cause:#}"),
        });
    }
    let seconds = three_digits(expected_time(plan, soak).as_secs_f64());
    lines.push(format!(
        "\n{} in about {seconds} s. Memory is the buffers of all ranks together.",
        counted(points, "point")
    ));
    printable(&lines.join("\n")) + "\n"
}

/// Why some points of the case cannot run, wherever it is launched.
pub fn refusal(PlannedCase { case, sizes, .. }: &PlannedCase) -> Option<String> {
    sizes.iter().find_map(|size| case.refusal(*size)).map(|why| format!("skips: {why}"))
}

pub fn expected_time(plan: &Plan, soak: Option<Duration>) -> Duration {
    let measuring: f64 = plan.cases.iter().map(|planned| case_seconds(plan, planned)).sum();
    let launches: u32 = plan.launches().iter().map(|(key, _)| plan.repeats(key)).sum();
    let time = Duration::try_from_secs_f64(measuring + f64::from(launches) * LAUNCH_SECONDS);
    time.unwrap_or(Duration::MAX).max(soak.unwrap_or_default())
}

fn case_seconds(plan: &Plan, planned @ PlannedCase { case, sizes, .. }: &PlannedCase) -> f64 {
    let runs = sizes.iter().filter(|size| case.refusal(**size).is_none());
    let once: f64 = runs.map(|size| expected_seconds(case, *size)).sum();
    once * f64::from(plan.repeats(&planned.launch_key()))
}

/// `1-3, 7`
fn numbers(cases: &[usize]) -> String {
    let runs = cases.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{}-{}", first + 1, last + 1),
        _ => (run[0] + 1).to_string(),
    });
    itertools::join(runs, ", ")
}

/// A rough guess from the speed of a usual host. A point that converges takes less.
fn expected_seconds(case: &Case, size: u64) -> f64 {
    let (per_message, bytes_per_s) = match (case.backend, case.provider.as_deref()) {
        (Backend::Tcp, _) | (_, Some("tcp")) => (5e-6, 4e9),
        _ => (3e-7, 1e10),
    };
    let messages = case.messages_per_sample().unwrap_or(case.ranks.into()).max(2) as f64;
    let iteration = messages * (per_message + size as f64 / bytes_per_s);
    let timed = match case.fixed_iterations {
        Some(count) => count as f64 * iteration,
        None => (case.time_limit_ns as f64 / 1e9).max(MIN_BATCHES as f64 * iteration),
    };
    timed + case.warmup.unwrap_or(0) as f64 * iteration
}
