//! The Slurm job that serves the whole run: one that exists, or one from `salloc`.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};

use super::layout::Layout;
use super::output::Folded;
use super::{Site, probe};
use crate::console::profile::hostlist;
use crate::console::profile::plan::Plan;

const GRANTED: &str = "fabscope-holds-the-allocation";
const ENDED: [&str; 8] = [
    "CANCELLED",
    "COMPLETING",
    "COMPLETED",
    "FAILED",
    "NODE_FAIL",
    "PREEMPTED",
    "SUSPENDED",
    "TIMEOUT",
];
const QUEUE_NEWS: Duration = Duration::from_secs(1);
/// Each question is a load on the scheduler.
const ASK_WHY_EVERY: Duration = Duration::from_secs(30);
const TO_RELEASE: Duration = Duration::from_secs(3);

pub struct Job {
    pub id: String,
    pub hosts: Vec<String>,
    /// What puts a launcher inside the job, if the console is not.
    pub env: Vec<(String, String)>,
}

impl Job {
    pub fn from_variables(variable: &dyn Fn(&str) -> Option<String>) -> Option<Job> {
        let hosts = variable("SLURM_JOB_NODELIST").and_then(|list| hostlist::expand(&list).ok());
        Some(Job {
            id: variable("SLURM_JOB_ID")?,
            hosts: hosts.unwrap_or_default(),
            env: Vec::new(),
        })
    }

    /// Slurm's word for how the job ended, if it has.
    pub fn ended_as(&self) -> Option<String> {
        squeue(&self.id, "%T").filter(|state| ENDED.contains(&state.as_str()))
    }
}

fn squeue(job: &str, format: &str) -> Option<String> {
    let mut squeue = std::process::Command::new("squeue");
    squeue.args(["--noheader", "--states=all", "--jobs", job, "--format", format]);
    probe::output_within(&mut squeue, Duration::from_secs(2)).ok().filter(|text| !text.is_empty())
}

/// The nodes that Slurm gives to no job, each with its state and the reason.
pub fn nodes_out_of_service() -> Vec<(String, String)> {
    let mut sinfo = std::process::Command::new("sinfo");
    sinfo.args([
        "--noheader",
        "--Node",
        "--states=down,drain,fail,no_respond",
        "--format=%N %T (%E)",
    ]);
    let listed = probe::output_of(&mut sinfo).unwrap_or_default();
    let nodes = listed.lines().filter_map(|line| line.split_once(' '));
    nodes.map(|(node, state)| (node.into(), state.into())).collect()
}

/// The `salloc` that is large enough for every launch, if the plan asks for one and has none.
pub fn request(plan: &Plan, site: &Site) -> Result<Option<Vec<String>>> {
    let launches = plan.launches();
    let launches = launches.iter().map(|(key, _)| (key, plan.settings(key)));
    let launches = Vec::from_iter(launches.filter(|(_, settings)| settings.asks_for_slurm()));
    let Some((_, settings)) = launches.first().filter(|_| site.job.is_none()) else {
        return Ok(None);
    };
    let (mut nodes, mut per_host, mut threads, mut named) = (1, 1, 1, Vec::new());
    for (key, own) in &launches {
        ensure!(
            own.slurm == settings.slurm,
            "variants share one allocation: set `slurm` under [launch]"
        );
        let layout = Layout::new(own, site, key.ranks)?;
        nodes = nodes.max(layout.counts.len());
        named.extend(own.hosts.get(..layout.counts.len()).unwrap_or_default());
        (per_host, threads) = (per_host.max(layout.most_per_host()), threads.max(key.threads));
    }
    let named = named.into_iter().unique().collect_vec();
    let nodes = nodes.max(named.len());
    let mut words = vec!["salloc".into(), "--job-name=fabscope".into(), format!("--nodes={nodes}")];
    // Slurm refuses more tasks on a node than it has CPUs, even with `--overcommit`.
    if !settings.slurm.as_ref().is_some_and(|slurm| slurm.overcommits()) {
        words.extend([
            format!("--ntasks-per-node={per_host}"),
            format!("--cpus-per-task={threads}"),
            // Or two ranks get the two threads of one core.
            "--threads-per-core=1".into(),
        ]);
    }
    words.extend((!named.is_empty()).then(|| format!("--nodelist={}", named.iter().join(","))));
    words.extend(settings.slurm.iter().flat_map(|slurm| slurm.salloc_options()));
    Ok(Some(words))
}

/// `salloc` around a command that ends with its stdin, so that even a killed console gives the
/// nodes back.
pub struct Allocation {
    salloc: Child,
    output: tokio::io::Lines<BufReader<pipe::Receiver>>,
    is_granted: bool,
}

impl Allocation {
    #[allow(unsafe_code)]
    pub fn ask(words: &[String]) -> Result<Allocation> {
        let (output, input) = std::io::pipe()?;
        let mut salloc = Command::new(&words[0]);
        let holder = format!("env | grep ^SLURM_; echo {GRANTED}; exec cat");
        salloc.args(&words[1..]).args(["sh", "-c", &holder]).process_group(0);
        salloc.stdin(Stdio::piped()).stdout(input.try_clone()?).stderr(input);
        // A request that is still queued has no command yet to notice the console's end.
        // SAFETY: `prctl` is a plain system call, which may be made between fork and exec.
        unsafe { salloc.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGHUP)?)) };
        let salloc = salloc.spawn().context("cannot start salloc: is Slurm on PATH?")?;
        let output = BufReader::new(pipe::Receiver::from_owned_fd(output.into())?).lines();
        Ok(Allocation { salloc, output, is_granted: false })
    }

    /// Waits for as long as it takes, and tells how it goes.
    pub async fn granted(&mut self, tell: impl Fn(String)) -> Result<Job> {
        let (mut env, mut said, start) =
            (Vec::<(String, String)>::new(), Folded::default(), Instant::now());
        let (mut pending, mut why) = (None::<String>, None::<(Instant, String)>);
        loop {
            let Ok(line) = tokio::time::timeout(QUEUE_NEWS, self.output.next_line()).await else {
                let Some(job) = &pending else { continue };
                why.take_if(|(asked, _)| asked.elapsed() > ASK_WHY_EVERY);
                let (_, why) = why.get_or_insert_with(|| {
                    (Instant::now(), squeue(job, "%r").unwrap_or("no reason known".into()))
                });
                let waited =
                    humantime::format_duration(Duration::from_secs(start.elapsed().as_secs()));
                tell(format!("Slurm job {job} is queued ({why}) for {waited}"));
                continue;
            };
            let Some(line) = line? else {
                bail!("Slurm gave no allocation\n{}", said.lines().join("\n"))
            };
            if line == GRANTED {
                break;
            } else if let Some((name, value)) =
                line.split_once('=').filter(|_| line.starts_with("SLURM_"))
            {
                env.push((name.into(), value.into()));
            } else {
                pending = line.split_once("job allocation ").map(|(_, job)| job.into()).or(pending);
                said.add(line);
            }
        }
        self.is_granted = true;
        let variable = |wanted: &str| Some(env.iter().find(|(name, _)| name == wanted)?.1.clone());
        let job = Job::from_variables(&variable).context("salloc set no SLURM_JOB_ID")?;
        Ok(Job { env, ..job })
    }

    pub async fn release(mut self) {
        if let Some(pid) = self.salloc.id().filter(|_| !self.is_granted) {
            // It may have ended just now.
            let _ = kill(Pid::from_raw(pid as i32), Signal::SIGHUP);
        }
        // Waiting closes its stdin. If it is slow, it still ends by itself.
        let _ = tokio::time::timeout(TO_RELEASE, self.salloc.wait()).await;
    }
}
