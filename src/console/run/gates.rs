//! Holds a finished case against its `require`.

use itertools::Itertools;

use super::SKIPPED_BY_USER;
use crate::console::profile::plan::PlannedCase;
use crate::console::profile::require::Require;
use crate::model::Member;
use crate::model::case::Case;
use crate::model::names::first_of;
use crate::model::result::{Point, PointStatus, RunResult};
use crate::model::setup::Launch;
use crate::model::units::size_text;

const SHOWN: usize = 8;
const OFF_THE_PATH: &str =
    "the transport is known between the hosts, but every pair of this case is within one";

/// A launch's transport is that from its first rank to its last.
fn is_off_the_probed_path(case: &Case, launch: &Launch) -> bool {
    let host = |member: Member| {
        launch.ranks.get((member / case.threads_per_rank()) as usize).map(|rank| &rank.host)
    };
    let stays = |member| case.role(member).targets.iter().all(|peer| host(*peer) == host(member));
    case.pairing.is_some() && host(0) != host(case.members() - 1) && (0..case.members()).all(stays)
}

/// The place in `points` of the first that misses a gate, and an account of all that do.
pub fn missed(
    planned: &PlannedCase,
    points: &[Point],
    result: &RunResult,
) -> Option<(usize, String)> {
    let require = &planned.require;
    if *require == Require::default() {
        return None;
    }
    let of_point = |point: &Point| {
        let at = |text: &str| format!("at {}: {text}", size_text(point.size));
        match point.status {
            PointStatus::Ok => {
                let launches = point.by_launch.iter().map(|figure| &result.launches[figure.launch]);
                let fabrics = launches.filter_map(|launch| {
                    let unseen = || {
                        (require.transport.is_some() && is_off_the_probed_path(&point.case, launch))
                            .then(|| OFF_THE_PATH.into())
                    };
                    require.missed_by_fabric(&launch.fabric).or_else(unseen)
                });
                fabrics.chain(require.missed_by_point(point).iter().map(|text| at(text))).collect()
            }
            PointStatus::Skipped
                if !planned.optional || point.reason.as_deref() == Some(SKIPPED_BY_USER) =>
            {
                vec![at("it was skipped, so no gate was tested")]
            }
            // Any other has failed the run already.
            _ => Vec::new(),
        }
    };
    let missed = points.iter().map(of_point).collect_vec();
    let first = missed.iter().position(|texts| !texts.is_empty())?;
    Some((first, first_of(missed.concat().into_iter().unique(), SHOWN, "\n")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::case::{Backend, Pairing};
    use crate::model::setup::RankInfo;

    #[test]
    fn pairs_within_their_hosts_say_nothing_of_the_transport_between_them() {
        let saved = include_str!("../../../tests/product/results/format-1.json");
        let mut launch = serde_json::from_str::<RunResult>(saved).unwrap().launches.remove(0);
        launch.ranks = ["a", "a", "b", "b"]
            .map(|host| RankInfo { host: host.into(), ..RankInfo::default() })
            .into();
        let block = Case { ranks: 4, ..Case::new("message-rate".parse().unwrap(), Backend::Mpi) };
        let cyclic = Case { pairing: Some(Pairing::Cyclic), ..block.clone() };
        assert_eq!(
            [block, cyclic].map(|case| is_off_the_probed_path(&case, &launch)),
            [false, true]
        );
    }
}
