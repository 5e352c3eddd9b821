//! A rank's life: connect, pin, open the links, run each job, finish.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::backend::capabilities::{Capabilities, StrayCompletion, Unsupported};
use super::backend::{Unavailable, Wiring};
use super::clock::Calibration;
use super::control::{Control, Inbox};
use super::driver::{self, Seat};
use super::group::Garbled;
use super::memory::cuda::Device;
use super::transport::{self, TcpWatch};
use super::workload::saboteur::Saboteur;
use super::{crash, gpu_check, host, nic};
use crate::model::case::Backend;
use crate::model::protocol::{Down, ENV_VARIABLE, Hello, Ready, Setup, Up};
use crate::model::result::FailureKind;
use crate::model::setup::{Fabric, RankInfo, UNKNOWN_TRANSPORT};
use crate::net::nics::Devices;

pub struct RankProcess {
    pub hello: Hello,
    pub setup: Setup,
    control: Arc<Control>,
    inboxes: Mutex<Vec<Inbox>>,
    calibration: Calibration,
    /// If it is to use a GPU: that, or why it has none.
    gpu: Option<Result<Arc<Device>>>,
    set_up_at: Instant,
}

/// Runs `body` on the main thread of a connected, guarded and pinned rank.
pub fn main(body: impl FnOnce(&RankProcess) -> Result<()>) -> ExitCode {
    match RankProcess::start() {
        Ok(rank) => {
            rank.or_fail(body(&rank));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("fabscope worker: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Starts this program again with the profile's `env`, so that `LD_LIBRARY_PATH` works too.
fn apply_profile_env() -> Result<()> {
    let Ok(json) = std::env::var(ENV_VARIABLE) else { return Ok(()) };
    let env: BTreeMap<String, String> = serde_json::from_str(&json)?;
    let mut again = Command::new(std::env::current_exe()?);
    again.args(std::env::args_os().skip(1)).envs(env).env_remove(ENV_VARIABLE);
    Err(again.exec()).context("cannot restart with the profile's `env`")
}

fn prepare_libraries(setup: &Setup) {
    let mut variables = setup.nic.as_deref().map(nic::variables).unwrap_or_default();
    // Open MPI counts ranks against the host's slots, not threads against the allowed cores.
    if setup.oversubscribed && std::env::var_os("OMPI_MCA_mpi_yield_when_idle").is_none() {
        let is_mpi = setup.backend == Backend::Mpi;
        variables.extend(is_mpi.then(|| ("OMPI_MCA_mpi_yield_when_idle", "1".into())));
    }
    host::set_for_libraries(&variables);
}

impl RankProcess {
    fn start() -> Result<RankProcess> {
        apply_profile_env()?;
        let calibration = Calibration::start();
        let hello = host::hello()?;
        let (control, setup, inboxes) = Control::connect(&hello, prepare_libraries)?;
        crash::catch();
        let reporter = control.clone();
        std::panic::set_hook(Box::new(move |panic| {
            reporter.fail(FailureKind::Error, format!("internal error: {panic}"))
        }));
        let mut rank = RankProcess {
            hello,
            setup,
            control,
            inboxes: Mutex::new(inboxes),
            calibration,
            gpu: None,
            set_up_at: Instant::now(),
        };
        // Before any library starts, so that its memory is near the core.
        rank.or_fail(rank.pin(0));
        rank.or_fail(rank.setup.nic.as_deref().map_or(Ok(()), nic::check));
        // A library takes the context that is current when it starts.
        rank.gpu = rank.setup.gpu.as_ref().map(|gpu| Device::open(gpu.choice));
        Ok(rank)
    }

    fn pin(&self, thread: usize) -> Result<()> {
        host::bind_thread(self.setup.pins.get(thread..=thread).unwrap_or_default())
    }

    fn or_fail<T>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            let kind = if error.is::<Unavailable>() {
                FailureKind::Unavailable
            } else if error.is::<Unsupported>() {
                FailureKind::Unsupported
            } else if error.is::<Garbled>() || error.is::<StrayCompletion>() {
                FailureKind::WrongData
            } else {
                FailureKind::Error
            };
            self.control.fail(kind, format!("{error:#}"))
        })
    }

    /// Opens a link on each measuring thread and runs jobs until the console says to finish.
    /// The first thread is the caller, since MPI wants the main one.
    pub fn serve<L: Capabilities + 'static>(
        &self,
        open: impl Fn(&Wiring) -> Result<(L, Fabric)> + Sync,
    ) -> Result<()> {
        let mut inboxes = std::mem::take(&mut *self.inboxes.lock().expect("held only here"));
        let (cpus, all_pinned) = (Mutex::new(Vec::new()), Barrier::new(inboxes.len()));
        let member = |thread: usize, inbox: Inbox| {
            self.or_fail(self.pin(thread));
            let allowed = self.or_fail(host::allowed_cpus());
            cpus.lock().expect("a panic never returns").push(allowed);
            all_pinned.wait();
            let info = self.info(&cpus.lock().expect("a panic never returns"));
            self.or_fail(self.serve_member(thread as u32, &inbox, info, &open));
        };
        std::thread::scope(|scope| {
            for (thread, inbox) in (1..).zip(inboxes.split_off(1)) {
                let member = &member;
                scope.spawn(move || member(thread, inbox));
            }
            member(0, inboxes.remove(0));
        });
        Ok(())
    }

    fn info(&self, cpus_by_thread: &[Vec<usize>]) -> RankInfo {
        let cpus: Vec<usize> = cpus_by_thread.concat().into_iter().sorted().dedup().collect();
        RankInfo {
            rank: self.hello.rank,
            host: self.hello.host.clone(),
            pid: self.hello.pid,
            numa_node: host::numa_node_of(&cpus),
            nic: None,
            gpu: self.gpu.iter().flatten().next().map(|device| device.info.clone()),
            kernel: host::kernel(),
            cpus,
            pinned: cpus_by_thread.iter().all(|cpus| cpus.len() == 1),
        }
    }

    fn serve_member<L: Capabilities + 'static>(
        &self,
        thread: u32,
        inbox: &Inbox,
        mut rank: RankInfo,
        open: &impl Fn(&Wiring) -> Result<(L, Fabric)>,
    ) -> Result<()> {
        let Setup { ranks, threads, one_host, oversubscribed, first_pair, .. } = self.setup;
        let me = self.hello.rank * threads + thread;
        let exchange = |bytes| {
            self.control.send(&Up::Share { member: me, bytes });
            match &*inbox.recv()? {
                Down::Shared(all) => Ok(all.clone()),
                other => bail!("expected addresses, got {other:?}"),
            }
        };
        let members = ranks * threads;
        let gpu = gpu_check::for_this_thread(self.gpu.as_ref());
        let (mut link, mut fabric) = open(&Wiring {
            me,
            members,
            one_host,
            yielding: oversubscribed,
            first_pair,
            exchange: &exchange,
        })?;
        let init_time = self.set_up_at.elapsed();
        // The libraries have set handlers of their own by now.
        crash::catch();
        let mut device = None;
        if fabric.transport == UNKNOWN_TRANSPORT {
            let ends = first_pair.unwrap_or([0, members - threads]);
            device = transport::find(&mut link, &mut fabric, me, ends, one_host, &self.control)?;
        }
        rank.nic = nic::in_use(&fabric, device, &self.setup, &self.control, rank.numa_node);
        let (gpu, gpu_readiness) = gpu_check::try_out(&mut link, gpu, &self.setup)?;
        let tcp = TcpWatch::start(&self.control, thread == 0 && !fabric.uses_tcp());
        let clock = self.calibration.finish();
        self.control.send(&Up::Ready(Box::new(Ready {
            rank,
            init_time,
            fabric,
            env: host::fabric_settings(),
            clock: clock.info(),
            host_memory: host::available_memory(),
            gpu: gpu_readiness,
            rdma_devices: Devices::of_this_host().active_rdma(),
        })));
        let seat = Seat { me, clock, control: &self.control, oversubscribed, gpu };
        let injection = self.setup.injection.clone().filter(|fault| fault.rank == self.hello.rank);
        run_jobs(link, &seat, injection.map(Saboteur::new), inbox, tcp)
    }
}

fn run_jobs<L: Capabilities + 'static>(
    mut link: L,
    seat: &Seat,
    mut saboteur: Option<Saboteur>,
    inbox: &Inbox,
    mut tcp: TcpWatch,
) -> Result<()> {
    loop {
        let outcome = match &*inbox.recv()? {
            Down::Run(job) => driver::run(&mut link, seat, saboteur.as_mut(), job),
            Down::TryMemory(ends) => gpu_check::trade(&mut link, seat.gpu.as_ref(), seat.me, *ends),
            Down::Finish => return Ok(()),
            other => bail!("expected a job, got {other:?}"),
        };
        if let Err(error) = outcome.and_then(|()| link.attach(None)) {
            // Closing a link that has failed can hang or crash, and hide the cause.
            std::mem::forget(link);
            return Err(error);
        }
        tcp.report();
        seat.control.send(&Up::Done);
    }
}
