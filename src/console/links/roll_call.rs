//! Finds the hosts that keep a launch from starting.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use crate::console::launch::layout::same_name;
use crate::console::profile::launch_keys::{LaunchSettings, Launcher};
use crate::console::profile::plan::PlannedCase;
use crate::console::run::launch::{Session, with_session};
use crate::console::run::{Run, Trouble};
use crate::model::case::Backend;
use crate::model::catalogue::Benchmark;
use crate::model::protocol::Hello;

/// Each halving takes two calls for each dead host, so this finds four at least.
const CALLS_PER_HALVING: u32 = 8;
/// Calls that nobody answers cost a timeout each, and point at the launcher.
const MOST_UNANSWERED: usize = 3;
/// A late login would name a healthy host.
const TO_LOG_IN: Duration = Duration::from_secs(3);

/// Who came to a launch that failed to gather.
#[derive(Default)]
pub struct Attendance {
    absent: Vec<String>,
    /// None of them was held up by another.
    is_conclusive: bool,
    is_unanswered: bool,
    launcher: &'static str,
}

/// For each rank, its place in `hosts`. Slurm numbers them in its own order.
pub fn places(hosts: &[String], ranks: &[&Hello], launcher: &str) -> Vec<usize> {
    let by_name = |hello: &&Hello| {
        let goes_by = |place: &usize| {
            hello.aliases.contains(&hosts[*place]) || same_name(&hosts[*place], &hello.host)
        };
        let likeliest = (hello.rank as usize..hosts.len()).take(1);
        likeliest.chain(0..hosts.len()).find(goes_by)
    };
    // To ssh, a name may stand for any host.
    let found: Option<Vec<usize>> =
        if launcher == "ssh" { None } else { ranks.iter().map(by_name).collect() };
    let in_order = || ranks.iter().map(|hello| hello.rank as usize).collect();
    found.filter(|places| places.iter().all_unique()).unwrap_or_else(in_order)
}

impl Attendance {
    pub async fn take(session: &mut Session<'_>, hosts: &[String]) -> Attendance {
        let (has_waited, launcher) =
            (session.ranks.await_the_rest().await, session.recipe.launcher);
        let present = places(hosts, &session.ranks.hellos().collect_vec(), launcher);
        let absent = (0..hosts.len()).filter(|place| !present.contains(place));
        Attendance {
            absent: absent.map(|place| hosts[place].clone()).collect(),
            is_conclusive: hosts.len() == 1
                || session.recipe.invocations.len() > 1
                || has_waited && !present.is_empty(),
            is_unanswered: has_waited && present.is_empty() && hosts.len() > 1,
            launcher,
        }
    }

    /// The hosts to blame, with what the launcher said of each. A launcher that starts all or none
    /// names nobody, so then plain workers are started, on halves of the hosts if need be.
    pub async fn absentees(
        self,
        run: &Run<'_>,
        output: Vec<String>,
    ) -> Result<BTreeMap<String, String>, Trouble> {
        let settings = plain(run, self.launcher);
        self.search(output, async |hosts| call(run, &settings, hosts).await).await
    }

    /// If the calls run out, the next launch goes without those found so far, and finds more.
    async fn search(
        self,
        output: Vec<String>,
        mut call: impl AsyncFnMut(&[String]) -> Result<(Attendance, Vec<String>), Trouble>,
    ) -> Result<BTreeMap<String, String>, Trouble> {
        let mut found = BTreeMap::new();
        let calls = CALLS_PER_HALVING * (self.absent.len().next_power_of_two().ilog2() + 1);
        let (mut open, mut unanswered) = (Vec::new(), 0);
        match self.is_conclusive {
            true => found.extend(self.reasons(&output)),
            false => open.push(self.absent),
        }
        for _ in 0..calls {
            let Some(hosts) = open.pop().filter(|hosts| !hosts.is_empty()) else { break };
            let (attendance, output) = call(&hosts).await?;
            unanswered += usize::from(attendance.is_unanswered);
            if unanswered == MOST_UNANSWERED {
                break;
            }
            if attendance.is_conclusive {
                found.extend(attendance.reasons(&output));
                continue;
            }
            let mut absent = attendance.absent;
            if absent.len() == hosts.len() {
                open.push(absent.split_off(hosts.len() / 2));
            }
            open.extend(Some(absent).filter(|absent| !absent.is_empty()));
        }
        Ok(found)
    }

    fn reasons(&self, output: &[String]) -> impl Iterator<Item = (String, String)> {
        self.absent.iter().map(|host| {
            let is_name = |c: char| c.is_alphanumeric() || "-._".contains(c);
            let names_it = |line: &&String| line.split(|c| !is_name(c)).any(|word| word == host);
            let said = output.iter().find(names_it).map(|line| format!(": {line}"));
            (host.clone(), format!("no worker came up on it{}", said.unwrap_or_default()))
        })
    }
}

/// The launcher that mpirun itself rests on.
fn plain(run: &Run, launcher: &str) -> LaunchSettings {
    let mut settings = run.plan.launch.clone();
    if !["ssh", "srun"].contains(&launcher) {
        let has_job = run.site.borrow().job.is_some();
        settings.launcher = if has_job { Launcher::Srun } else { Launcher::Ssh };
        (settings.program, settings.args) = (None, Vec::new());
    }
    // No library has to start.
    let stall_timeout = (settings.stall_timeout / 2).max(settings.stall_timeout.min(TO_LOG_IN));
    LaunchSettings { stall_timeout, ..settings }
}

async fn call(
    run: &Run<'_>,
    settings: &LaunchSettings,
    hosts: &[String],
) -> Result<(Attendance, Vec<String>), Trouble> {
    let settings = LaunchSettings { hosts: hosts.to_vec(), ..settings.clone() };
    let mut key = PlannedCase::new(Benchmark::all()[0], Backend::Tcp).launch_key();
    key.ranks = hosts.len() as u32;
    let mut attendance = Attendance::default();
    let gather = async |session: &mut Session| {
        let gathered = session.gather().await;
        attendance = Attendance::take(session, hosts).await;
        gathered.map(drop)
    };
    match with_session(run, &settings, &key, gather).await {
        _ if run.stop.is_requested() => Err(Trouble::Interrupted),
        outcome => Ok((attendance, outcome.err().map(|(_, output)| output).unwrap_or_default())),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Among 1,024 hosts, with a launcher that starts all or none.
    fn found(dead: &[String]) -> Vec<String> {
        let attend = |hosts: &[String]| {
            let fails = hosts.iter().any(|host| dead.contains(host));
            let absent = if fails { hosts.to_vec() } else { Vec::new() };
            Attendance { absent, is_conclusive: !fails || hosts.len() == 1, ..Default::default() }
        };
        let all = (0..1024).map(|n| format!("cn{n:04}")).collect_vec();
        let search = attend(&all).search(Vec::new(), async |hosts| Ok((attend(hosts), Vec::new())));
        search.now_or_never().unwrap().ok().unwrap().into_keys().collect()
    }

    #[test]
    fn a_few_dead_hosts_are_all_found_and_of_many_some() {
        let every = |step| (5..1024).step_by(step).map(|n| format!("cn{n:04}")).collect_vec();
        assert_eq!(found(&every(256)), every(256));
        let some = found(&every(16));
        assert!(some.len() >= 4 && some.iter().all(|host| every(16).contains(host)));
    }
}
