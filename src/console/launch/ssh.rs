//! One `ssh` per host, which runs `fabscope start` there.
//!
//! What to start goes over stdin, so that neither the token nor a setting meets a shell or `ps`.

use std::io::BufRead;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::processes::Children;
use super::{Invocation, Recipe, command_line, forwarded, numbered, own_program};
use crate::console::profile::launch_keys::LaunchSettings;
use crate::net;

const ADVICE: &str = "Check that ssh reaches each host without a prompt: `fabscope doctor --hosts`";
/// After one rank has failed, the console ends the others. This is for when it cannot.
const GRACE: Duration = Duration::from_secs(1);

/// The line on the stdin of `fabscope start`.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub folder: Option<PathBuf>,
    pub env: Vec<(String, String)>,
    pub programs: Vec<Invocation>,
}

impl Order {
    pub fn line(programs: &[Invocation], link_env: &[(String, String)]) -> Result<String> {
        let folder = std::env::current_dir().ok().filter(|folder| folder.to_str().is_some());
        let env = [&forwarded(), link_env].concat();
        Ok(serde_json::to_string(&Order { folder, env, programs: programs.into() })? + "\n")
    }
}

/// Runs the `remote` words on `host`. Other users can see them.
pub fn command(settings: &LaunchSettings, host: &str, remote: &[String]) -> Result<Vec<String>> {
    let mut words = vec![super::program(settings.program.as_deref(), "ssh")?];
    // Of two values for an option, ssh takes the first.
    words.extend(settings.args.iter().cloned());
    let timeout = format!("-oConnectTimeout={}", settings.stall_timeout.as_secs().max(1));
    words.extend(["-T", "-x", "-oBatchMode=yes", &timeout, host].map(String::from));
    words.push(command_line(remote));
    Ok(words)
}

pub fn each_rank(settings: &LaunchSettings, layout: Layout, rank: &Invocation) -> Result<Recipe> {
    let mut ranks = (0..).map(|number| numbered(rank, number));
    let starts = layout.counts.iter().map(|count| ranks.by_ref().take(*count as usize).collect());
    recipe(settings, starts.collect(), layout)
}

/// `mpirun` then has no need to reach the console's host.
pub fn from_first_host(settings: &LaunchSettings, mpirun: Recipe) -> Result<Recipe> {
    recipe(settings, vec![mpirun.invocations], mpirun.layout)
}

fn recipe(
    settings: &LaunchSettings,
    by_host: Vec<Vec<Invocation>>,
    layout: Layout,
) -> Result<Recipe> {
    ensure!(!layout.hosts.is_empty(), "ssh needs `hosts`");
    let invocation = |(host, starts): (&String, _)| {
        Ok(Invocation {
            words: command(settings, host, &[own_program()?, "start".into()])?,
            env: Vec::new(),
            starts,
        })
    };
    let invocations = layout.hosts.iter().zip(by_host).map(invocation).collect::<Result<_>>()?;
    let stays_here = layout.names_only_this_host();
    Ok(Recipe {
        launcher: "ssh",
        invocations,
        layout,
        stays_here,
        advice: Some(ADVICE),
        ..Recipe::default()
    })
}

/// `fabscope start`. When stdin closes it ends what it started, even a rank that is stopped.
pub fn start() -> Result<ExitCode> {
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line)?;
    let order: Order = serde_json::from_str(&line).with_context(|| {
        format!("fabscope {} on {} cannot read its order", crate::model::VERSION, net::host_name())
    })?;
    // Without that folder here, the home folder will do.
    let _ = order.folder.map(std::env::set_current_dir);
    let (open, closed) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        drop(open);
    });
    net::runtime()?.block_on(async {
        let mut children = Children::default();
        for program in &order.programs {
            children.start(program, &order.env, Stdio::inherit(), Stdio::inherit())?;
        }
        let all_succeed = async {
            while let Some(exit) = children.next_exit().await {
                if !exit.succeeded {
                    eprintln!("{}: {}", net::host_name(), exit.text);
                    children.wait(GRACE).await;
                    return false;
                }
            }
            true
        };
        let succeeded =
            tokio::select! { succeeded = all_succeed => succeeded, _ = closed => false };
        children.end(std::future::pending()).await;
        Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}
