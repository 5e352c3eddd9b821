//! Puts what went wrong into words, with the command that repeats it.

use super::Run;
use crate::console::launch::command_line;
use crate::model::event::Event;
use crate::model::fault::Fault;
use crate::model::result::{Failure, FailureKind, PointStatus};
use crate::model::units::size_text;

/// A broken fabric fails every point on every rank. The first few tell the story.
const FAULTS_PER_POINT: usize = 8;
pub const WRONG_DATA_REPORTS: usize = 5;
const OUTPUT_LINES_SHOWN: usize = 12;

impl Run<'_> {
    pub(super) fn unavailable(&self, cases: &[usize], reason: String) {
        let is_optional = |case: &usize| self.plan.cases[*case].optional;
        for case in cases {
            let status = if is_optional(case) { PointStatus::Skipped } else { PointStatus::Failed };
            self.drop_case(*case, Some(status), &reason);
        }
        if !cases.iter().all(is_optional) {
            self.report_once(reason);
        }
    }

    pub(super) fn report_once(&self, unavailable: String) {
        if !self.result().failures.iter().any(|failure| failure.detail == unavailable) {
            self.report(FailureKind::Unavailable, None, unavailable);
        }
    }

    pub(super) fn wrong_data(&self, point: usize, fault: Fault) {
        let known = self.result().points[point].validation.faults.len();
        let detail = fault.to_string();
        self.emit(Event::WrongData { point, fault: (known < FAULTS_PER_POINT).then_some(fault) });
        if known == 0 && self.is_news(point) {
            self.report(FailureKind::WrongData, Some(point), detail);
        }
    }

    /// Past the first few reports, each benchmark still gets one on each backend and provider.
    fn is_news(&self, point: usize) -> bool {
        let result = self.result();
        let kind =
            |point: usize| (result.points[point].case.benchmark, result.points[point].case.path());
        let reports = result.failures.iter().filter(|it| it.kind == FailureKind::WrongData);
        reports.clone().count() < WRONG_DATA_REPORTS
            || reports.filter_map(|it| it.point).all(|reported| kind(reported) != kind(point))
    }

    pub fn report(&self, kind: FailureKind, point: Option<usize>, detail: String) {
        let mut title = match kind {
            FailureKind::WrongData => "wrong data",
            FailureKind::Unavailable | FailureKind::Unsupported => "cannot run",
            FailureKind::Launch => "the launch failed",
            FailureKind::Error => "a rank failed",
            FailureKind::Crash => "a rank crashed",
            FailureKind::Requirement => "a requirement is not met",
            FailureKind::Regression => "the baseline gate failed",
            FailureKind::RankLost => "a rank was lost",
            FailureKind::Stall => "stalled",
        }
        .to_string();
        let repeat = point.map(|point| {
            let point = &self.result().points[point];
            title += &format!(": {} at {}", point.case, size_text(point.size));
            let mut words = self.plan.arguments_for(point.case_index, &[point.size]);
            words.extend(["--seed".into(), self.options.seed.to_string()]);
            if let Some((typed, _)) = &self.options.injection {
                words.extend(["--inject".into(), typed.clone()]);
            }
            format!("fabscope {}", command_line(&words))
        });
        self.emit(Event::Failure(Failure { kind, title, detail, repeat, point }));
    }
}

pub fn with_output(message: &str, output: &[String]) -> String {
    let last = &output[output.len().saturating_sub(OUTPUT_LINES_SHOWN)..];
    last.iter().fold(message.into(), |text, line| format!("{text}\n  | {line}"))
}
