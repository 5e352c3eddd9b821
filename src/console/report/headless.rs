//! Follows a run without the live view: the table on stdout, all else on stderr.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::{note, print, table};
use crate::model::event::Event;
use crate::model::names::printable;
use crate::model::result::{Failure, RunResult};

/// Waking for each event would take the CPU from a rank that often.
const PAUSE: Duration = Duration::from_millis(200);
const QUEUE_NOTES: Duration = Duration::from_secs(60);

/// Prints each block of the table as soon as those before it are done, if `tables` is set.
/// `finished` closes when the last event has been sent.
pub fn follow(
    mut result: RunResult,
    events: Receiver<Event>,
    finished: Receiver<()>,
    tables: bool,
) -> (RunResult, io::Result<()>) {
    let mut unprinted: VecDeque<_> = table::blocks(&result).into();
    let (cases, mut ended, mut printed) = (result.cases().len(), HashSet::new(), Ok(()));
    let starts: HashSet<usize> = unprinted.iter().map(|points| points.start).collect();
    let style = ProgressStyle::with_template("[{bar:24}] {percent}%  {prefix}{wide_msg}");
    // A link map has no points.
    let length = if result.links.is_some() { 100 } else { result.points.len() };
    let bar = ProgressBar::with_draw_target(Some(length as u64), ProgressDrawTarget::stderr())
        .with_style(style.expect("a fixed template").progress_chars("#>-"));
    let say = |text: &str| bar.suspend(|| note(text));
    let (mut was_waiting, mut queue_noted) = (false, None::<Instant>);

    let (mut share, mut last_stage) = (None, String::new());

    loop {
        let is_last = finished
            .recv_timeout(PAUSE)
            .is_err_and(|e| e == std::sync::mpsc::RecvTimeoutError::Disconnected);
        for event in events.try_iter() {
            result.apply(&event);
            match &event {
                Event::Launching { backend, ranks } => {
                    bar.set_message(format!("starting {ranks} {backend} ranks"))
                }
                Event::Progress { stage, span } => {
                    share = Some(span[0]);
                    match bar.is_hidden() {
                        true if *stage == last_stage => {}
                        true => note(stage),
                        false => bar.set_prefix(format!("{stage}: ")),
                    }
                    last_stage.clone_from(stage);
                }
                Event::Queued(text) if !bar.is_hidden() => bar.set_message(printable(text)),
                Event::Queued(text) if queue_noted.is_none_or(|at| at.elapsed() > QUEUE_NOTES) => {
                    queue_noted = Some(Instant::now());
                    note(text);
                }
                Event::CaseStarted { points, .. } => {
                    let point = &result.points[points.start];
                    match bar.is_hidden() {
                        true if share.is_some() || !starts.contains(&points.start) => {}
                        true => {
                            note(&format!("case {}/{cases}: {}", point.case_index + 1, point.case))
                        }
                        false => bar.set_message(printable(&point.case.to_string())),
                    }
                }
                Event::CaseEnded { points } => {
                    ended.insert(result.points[points.start].case_index);
                }
                Event::Waiting(waiting) => {
                    if let Some(waiting) = waiting.as_ref().filter(|_| !was_waiting) {
                        let left = waiting.gives_up_in.as_secs_f64().ceil();
                        say(&format!("no progress: {}. Giving up in {left} s", waiting.detail));
                    }
                    was_waiting = waiting.is_some();
                }
                Event::Warning(warning) => say(&format!("warning: {warning}")),
                Event::Failure(failure) => say(&failure_text(failure)),
                _ => {}
            }
        }
        while let Some(points) = unprinted.pop_front_if(|points| {
            result.points[points.clone()].iter().all(|point| ended.contains(&point.case_index))
        }) {
            if tables {
                printed = printed.and_then(|()| {
                    bar.suspend(|| print(&table::block(&result, &result.points[points])))
                });
            }
        }
        if is_last {
            bar.finish_and_clear();
            if tables {
                printed = printed.and_then(|()| print(&table::conclusions(&result)));
            }
            return (result, printed);
        }
        let finished = || result.points.iter().filter(|point| point.is_finished()).count() as f64;
        bar.set_position(share.map_or_else(finished, |share| share * length as f64) as u64);
    }
}

pub fn failure_text(Failure { title, detail, repeat, .. }: &Failure) -> String {
    let repeat = repeat.as_ref().map(|command| format!("\n  To repeat it: {command}"));
    format!("error: {title}\n  {}{}", detail.replace('\n', "\n  "), repeat.unwrap_or_default())
}
