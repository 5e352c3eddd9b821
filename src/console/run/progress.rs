//! Which points are still to be measured, and how a point or a case ends.

use itertools::Itertools;

use super::{Run, SKIPPED_BY_USER, gates};
use crate::model::event::Event;
use crate::model::result::{FailureKind, PointStatus};

impl Run<'_> {
    pub(super) fn unfinished(&self, case: usize) -> Vec<usize> {
        self.cases[case].clone().filter(|id| !self.result().points[*id].is_finished()).collect()
    }

    pub(super) fn is_dropped(&self, point: usize) -> bool {
        matches!(self.result().points[point].status, PointStatus::Skipped | PointStatus::Failed)
    }

    pub(super) fn set_due(&self, points: impl IntoIterator<Item = usize>) {
        self.due.replace(points.into_iter().collect());
    }

    /// The place and size of each point of the case that this pass has yet to measure.
    pub(super) fn open_points(&self, case: usize) -> Vec<(usize, u64)> {
        let open = self.cases[case].clone().filter(|id| self.due.borrow().contains(id));
        let open = open.filter(|id| !self.is_dropped(*id) && !self.has_ended(case));
        open.map(|id| (id, self.result().points[id].size)).collect()
    }

    pub(super) fn has_ended(&self, case: usize) -> bool {
        self.ended.borrow()[case]
    }

    /// Ends a case that no later launch can come back to.
    pub(super) fn leave_case(&self, case: usize) {
        if self.options.baseline.is_none() && self.unfinished(case).is_empty() {
            self.end_case(case);
        }
    }

    fn end_case(&self, case: usize) {
        if !std::mem::replace(&mut self.ended.borrow_mut()[case], true) {
            let points = self.cases[case].clone();
            let missed = gates::missed(
                &self.plan.cases[case],
                &self.result().points[points.clone()],
                &self.result(),
            );
            if let Some((first, detail)) = missed {
                self.report(FailureKind::Requirement, Some(points.start + first), detail);
            }
            let transports =
                self.result().transports_of(&self.result().points[points.clone()]).join(", ");
            if transports.contains(", ") {
                self.warn(format!(
                    "figures of launches on different transports are pooled: {transports}"
                ));
            }
            self.emit(Event::CaseEnded { points });
        }
    }

    /// What an earlier launch could measure cannot be skipped: something has broken since.
    pub(super) fn drop_point(&self, point: usize, mut status: PointStatus, reason: &str) {
        let by_user =
            self.skipped_by_user.borrow().contains(&self.result().points[point].case_index);
        if status == PointStatus::Skipped && !by_user && !self.tallies.borrow()[point].is_fresh() {
            status = PointStatus::Failed;
            self.report_once(format!("it ran in an earlier launch, but now {reason}"));
        }
        self.due.borrow_mut().remove(&point);
        self.emit(Event::Dropped { point, status, reason: reason.into() });
    }

    /// Ends a case. Without a `status`, its open points stay partial or not run.
    pub(super) fn drop_case(&self, case: usize, status: Option<PointStatus>, reason: &str) {
        if self.has_ended(case) {
            return;
        }
        let suspects = self.open_points(case).into_iter().map(|(point, _)| point);
        for point in self.unfinished(case).into_iter().chain(suspects).unique() {
            let status = status.unwrap_or(self.result().points[point].status);
            self.drop_point(point, status, reason);
        }
        self.end_case(case);
    }

    pub(super) fn skip_as_asked(&self) {
        for case in self.stop.take_skips().into_iter().filter(|case| !self.has_ended(*case)) {
            self.skipped_by_user.borrow_mut().insert(case);
            self.drop_case(case, Some(PointStatus::Skipped), SKIPPED_BY_USER);
        }
    }
}
