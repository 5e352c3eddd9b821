//! `fabscope doctor`: what can run on each host, in a form to paste into a support ticket.

mod checks;

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::command::{Exit, print};
use super::launch::{Site, own_program, probe, ssh};
use super::profile::hostlist;
use super::profile::launch_keys::{LaunchSettings, Launcher};
use crate::model::VERSION;
use crate::model::names::{named_enum, printable};
use crate::model::protocol::PATH_VARIABLES;
use crate::net::host_name;

const HOSTS_AT_ONCE: usize = 32;
const TIME_PER_HOST: Duration = Duration::from_secs(60);

named_enum! {
    enum Status: "status" { Ok, Warning, Missing }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Finding {
    name: String,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Host {
    host: String,
    /// False if it could not be examined.
    reached: bool,
    findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
struct Report {
    version: String,
    hosts: Vec<Host>,
}

pub fn main(hosts: Option<&str>, launcher: Launcher, json: bool) -> Result<Exit> {
    let others =
        hosts.map(hostlist::read).transpose().map_err(anyhow::Error::msg).context("--hosts")?;
    let by_srun = match launcher {
        Launcher::Auto => Site::current().job.is_some(),
        Launcher::Srun => true,
        Launcher::Ssh => false,
        _ => bail!("--launcher {launcher}: doctor reaches hosts by ssh or srun"),
    };
    let mut hosts = vec![Host { host: host_name(), reached: true, findings: checks::all() }];
    for some in others.unwrap_or_default().chunks(HOSTS_AT_ONCE) {
        std::thread::scope(|scope| {
            let visits =
                some.iter().map(|host| scope.spawn(move || visit(host, by_srun))).collect_vec();
            hosts.extend(
                visits.into_iter().map(|visit| visit.join().expect("a visit does not panic")),
            );
        });
    }
    let report = Report { version: VERSION.into(), hosts };
    let printed =
        print(&if json { serde_json::to_string(&report)? + "\n" } else { text(&report) })?;
    Ok(if report.hosts.iter().all(|host| host.reached) { printed } else { Exit::CouldNotFinish })
}

fn visit(host: &str, by_srun: bool) -> Host {
    let examine = || {
        let doctor = vec![own_program()?, "doctor".into(), "--json".into()];
        let words = if by_srun {
            let srun = ["srun", "-N1", "-n1", "--overlap", "--immediate=30", "-w", host];
            [srun.map(String::from).to_vec(), doctor].concat()
        } else {
            // Environment modules set these, and a run would find its libraries through them.
            let paths = PATH_VARIABLES.into_iter();
            let paths =
                paths.filter_map(|name| Some(format!("{name}={}", std::env::var(name).ok()?)));
            let remote = ["env".to_string()].into_iter().chain(paths).chain(doctor).collect_vec();
            ssh::command(&LaunchSettings::default(), host, &remote)?
        };
        let answer =
            probe::output_within(Command::new(&words[0]).args(&words[1..]), TIME_PER_HOST)?;
        // Login scripts print too.
        let report =
            answer.lines().rev().find_map(|line| serde_json::from_str::<Report>(line).ok());
        report.and_then(|mut report| report.hosts.pop()).context("its answer is not fabscope's")
    };
    let remedy = "check that the host is up, lets you in without a prompt, and has fabscope at the same path";
    match examine() {
        Ok(found) => Host { host: host.into(), ..found },
        Err(error) => Host {
            host: host.into(),
            reached: false,
            findings: vec![checks::needed("access", Err(error), remedy)],
        },
    }
}

/// Hosts with the same findings share a block, so that the odd one stands out.
fn text(report: &Report) -> String {
    let alike = report.hosts.iter().into_group_map_by(|host| &host.findings);
    let mut lines = vec![format!("fabscope {} doctor", report.version)];
    for findings in report.hosts.iter().map(|host| &host.findings).unique() {
        lines.push(format!(
            "\n{}",
            alike[findings].iter().map(|host| &host.host).unique().join(", ")
        ));
        for Finding { name, status, detail, remedy } in findings {
            lines.push(format!("  {status:<8} {name:<15} {}", detail.split_whitespace().join(" ")));
            lines.extend(remedy.iter().map(|remedy| format!("{:27}remedy: {remedy}", "")));
        }
    }
    printable(&lines.join("\n")) + "\n"
}
