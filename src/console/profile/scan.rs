//! What `fabscope links` makes of a profile: a plan of one latency and one bandwidth point.

use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Profile;
use super::launch_keys::LaunchSettings;
use super::plan::Plan;
use crate::model::case::Backend;

/// A narrow window, so that even a very slow pair is done in a moment.
const USUAL: &str = r#"
[defaults]
sizes = ["8", "1MiB"]
window = 8
[[case]]
benchmark = ["pingpong", "bandwidth"]
"#;
const LATENCY_SIZE: u64 = 8;
/// A scan expects dead hosts, and waits for each. Many hosts take longer to start.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
const STALL_PER_HOST: Duration = Duration::from_millis(20);

impl Profile {
    pub fn sets_ranks(&self) -> bool {
        let cases = self.cases.iter().map(|(_, settings)| settings);
        cases
            .chain([&self.defaults, &self.overrides])
            .any(|settings| settings.contains_key("ranks"))
    }

    /// The first case is `pingpong` and the second `bandwidth`, each at one size.
    pub fn scan_plan(
        mut self,
        default_backend: &dyn Fn(&LaunchSettings) -> Backend,
    ) -> Result<Plan> {
        let usual = Profile::parse("links", USUAL)?;
        usual
            .defaults
            .into_iter()
            .for_each(|(key, node)| _ = self.defaults.entry(key).or_insert(node));
        let shares_sizes = self.cases.is_empty() || self.overrides.contains_key("sizes");
        if self.cases.is_empty() {
            self.cases = usual.cases;
        }
        let mut plan = self.plan(default_backend)?;
        ensure!(
            plan.variants.is_empty() && plan.launch.launches.unwrap_or(1) == 1,
            "a scan takes no variants or `launches`: scan twice, and `compare` the maps"
        );
        plan.cases.sort_by_key(|planned| planned.case.window);
        let cases = || plan.cases.iter().map(|planned| &planned.case);
        ensure!(
            cases().map(|case| case.benchmark.to_string()).eq(["pingpong", "bandwidth"])
                && plan.launches().len() == 1
                && cases().all(|case| case.threads_per_rank() == 1),
            "a scan runs one pingpong and one bandwidth case, on one backend and thread, not: {}",
            cases().take(6).join("; ")
        );
        let [latency, bandwidth] = &mut plan.cases[..] else { unreachable!("there are two") };
        latency.sizes = match latency.sizes[..] {
            [_] if shares_sizes => vec![LATENCY_SIZE.next_multiple_of(latency.case.grain())],
            _ => Vec::from_iter(latency.sizes.iter().copied().min()),
        };
        bandwidth.sizes = Vec::from_iter(bandwidth.sizes.iter().copied().max());
        ensure!(bandwidth.sizes != [0], "a bandwidth needs a size above 0");
        ensure!(
            (latency.require.max_time.is_some() || bandwidth.require.max_time.is_none())
                && (bandwidth.require.min_bandwidth.is_some()
                    || latency.require.min_bandwidth.is_none()),
            "in a scan, `max_time` belongs to the pingpong case and `min_bandwidth` to bandwidth"
        );
        Ok(plan)
    }

    /// A timeout that the user has set stays as it is.
    pub fn expect_dead_hosts(&mut self, hosts: usize) {
        if !self.sets_stall_timeout {
            let more = STALL_PER_HOST * hosts as u32;
            self.launch.stall_timeout = STALL_TIMEOUT + Duration::from_secs(more.as_secs());
        }
    }
}
