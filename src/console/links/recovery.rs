//! After a launch has ended badly: lays the trouble on hosts or pairs, so that the next gets further.

use itertools::Itertools;

use super::roll_call::Attendance;
use super::scan::Scan;
use crate::console::run::launch::Session;
use crate::console::run::{Trouble, with_output};
use crate::model::Rank;
use crate::model::links::{Edge, Metric, Pair};
use crate::model::result::FailureKind;

/// With so many launches in a row that measure nothing, it is not a matter of a few hosts.
const MOST_FRUITLESS: usize = 6;
/// Pairs that take turns meet the hosts of a dead chassis one after another.
const MOST_FRUITLESS_IF_SERIAL: usize = 40;

pub enum Setback {
    Gathering(Attendance),
    /// With the one pair that talks while the links are opened.
    Opening(Culprits, Edge),
    Measuring(Culprits),
    Other,
}

/// By their places in the map.
pub struct Culprits {
    /// In the order in which they failed, crashed or went.
    troubled: Vec<(FailureKind, usize)>,
    silent: Vec<usize>,
    /// They have answered fewer of the console's questions than the others.
    behind: Vec<usize>,
}

impl Culprits {
    fn of(session: &Session, hosts: &[usize]) -> Culprits {
        let (ranks, host) = (&session.ranks, |rank: &Rank| hosts[*rank as usize]);
        Culprits {
            troubled: ranks.troubled.iter().map(|(kind, rank)| (*kind, host(rank))).collect(),
            silent: ranks.silent.iter().map(host).collect(),
            behind: ranks.behind().iter().map(host).sorted().collect(),
        }
    }

    fn with(&self, wanted: FailureKind) -> Vec<usize> {
        self.troubled.iter().filter(|(kind, _)| *kind == wanted).map(|(_, host)| *host).collect()
    }
}

impl Setback {
    pub fn opening(session: &Session, hosts: &[usize], (a, b): Edge) -> Setback {
        Setback::Opening(Culprits::of(session, hosts), (a.min(b), a.max(b)))
    }

    pub fn measuring(session: &Session, hosts: &[usize]) -> Setback {
        Setback::Measuring(Culprits::of(session, hosts))
    }
}

impl Scan<'_> {
    /// An error ends the scan. `launched` is the number of hosts that the launch had.
    pub async fn recover(
        &mut self,
        trouble: Trouble,
        setback: Setback,
        output: Vec<String>,
        launched: usize,
    ) -> Result<(), Trouble> {
        let (kind, message) = match trouble {
            Trouble::StartOver => return Ok(()),
            Trouble::Interrupted => return Err(trouble),
            Trouble::Failed { kind, message, .. } => (kind, message),
        };
        if let Some(message) = self.run.with_the_jobs_end(&message) {
            return Err(Trouble::failed(FailureKind::RankLost, message));
        }
        let fatal = Trouble::failed(kind, with_output(&message, &output));
        let reason = message.lines().next().unwrap_or_default();
        let is_few = |hosts: &[usize]| !hosts.is_empty() && 2 * hosts.len() <= launched;
        self.fruitless += 1;
        self.run.site.borrow_mut().has_lost_a_step = true;
        let is_explained = match setback {
            Setback::Other => false,
            Setback::Gathering(attendance) => {
                let absent = attendance.absentees(self.run, output).await?;
                let is_explained = (1..launched).contains(&absent.len());
                if is_explained {
                    self.leave_out_by_name(&absent);
                }
                is_explained
            }
            Setback::Opening(culprits, _) | Setback::Measuring(culprits)
                if kind == FailureKind::RankLost =>
            {
                self.lose_ranks(&culprits, reason, is_few)
            }
            Setback::Opening(culprits, (a, b)) if culprits.behind == [a, b] && launched > 2 => {
                self.fail_pairs(&[(a, b)], reason)
            }
            Setback::Opening(culprits, _) => {
                let hosts =
                    if kind == FailureKind::Stall { culprits.behind } else { culprits.with(kind) };
                let is_explained = is_few(&hosts) && launched > 2;
                for host in hosts.into_iter().filter(|_| is_explained) {
                    self.leave_out(host, format!("it cannot open the fabric: {reason}"));
                }
                is_explained
            }
            Setback::Measuring(culprits) => self.lose_pairs(&culprits, kind, reason),
        };
        let has_worked_in_turns =
            self.read(|map| map.serial && map.figures(Metric::Bandwidth).next().is_some());
        let most = if has_worked_in_turns { MOST_FRUITLESS_IF_SERIAL } else { MOST_FRUITLESS };
        if is_explained && self.fruitless < most {
            return Ok(());
        }
        if !self.has_figures() {
            self.forgive_all();
        }
        Err(fatal)
    }

    fn lose_ranks(
        &mut self,
        culprits: &Culprits,
        reason: &str,
        is_few: impl Fn(&[usize]) -> bool,
    ) -> bool {
        match &culprits.with(FailureKind::RankLost)[..] {
            [] if is_few(&culprits.silent) => {
                let reason = "its worker stopped answering: it hangs or is cut off";
                culprits.silent.iter().for_each(|host| self.leave_out(*host, reason.into()));
            }
            [] => return false,
            [host] => self.leave_out(*host, reason.into()),
            // A launcher ends all the ranks with one, and also when it is ended itself.
            [first, ..] => self.strike(*first, reason),
        }
        true
    }

    fn strike(&mut self, host: usize, reason: &str) {
        match self.losses.is_second_strike(host) {
            true => self.leave_out(host, format!("for the second time, {reason}")),
            false => self.run.warn(format!("{reason}. The scan goes on in a new launch")),
        }
    }

    fn lose_pairs(&mut self, culprits: &Culprits, kind: FailureKind, reason: &str) -> bool {
        let hosts = match kind {
            FailureKind::Stall => self.under_way.keys().copied().collect(),
            _ => culprits.with(kind),
        };
        let pairs = hosts.iter().filter_map(|host| self.under_way.get(host).copied());
        match (&pairs.unique().collect_vec()[..], kind) {
            ([], _) => hosts.first().map(|host| self.strike(*host, reason)).is_some(),
            (pairs, FailureKind::WrongData) => {
                pairs.iter().for_each(|edge| self.wrong_data(*edge, reason.into(), None));
                true
            }
            (pairs, FailureKind::Stall) => {
                let waited = self.run.plan.launch.stall_timeout;
                self.fail_pairs(pairs, &format!("no progress for {waited:.1?}"))
            }
            (pairs, _) => self.fail_pairs(pairs, reason),
        }
    }

    /// In both directions, since each needs the other for its answers.
    fn fail_pairs(&mut self, pairs: &[Edge], reason: &str) -> bool {
        let both_ways = pairs.iter().flat_map(|(a, b)| [(*a, *b), (*b, *a)]);
        both_ways.clone().for_each(|edge| _ = self.failed_earlier.remove(&edge));
        self.replace(both_ways, &Pair::failed(reason));
        pairs.iter().for_each(|edge| self.losses.failed(*edge));
        let names = pairs.iter().map(|edge| self.read(|map| map.pairs.name(*edge)));
        let names = crate::model::names::some_of(names);
        self.run.warn(format!("{names} failed: {reason}. The scan goes on in a new launch"));
        true
    }

    /// If nothing works anywhere, the hosts that failed first are no worse than the others.
    fn forgive_all(&mut self) {
        self.losses.out.clear();
        let edges = self.read(|map| map.pairs.iter().map(|(edge, _)| edge).collect_vec());
        let edges = edges.into_iter().filter(|edge| !self.failed_earlier.contains(edge));
        self.replace(edges, &Pair::NOT_RUN);
        self.found(Default::default());
    }
}
