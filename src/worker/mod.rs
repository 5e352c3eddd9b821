//! A rank: it opens a backend and runs the cases that the console sends.

pub mod arena;
pub mod backend;
mod clock;
mod control;
mod crash;
mod dial;
mod driver;
mod gpu_check;
mod group;
mod host;
pub mod leftovers;
pub mod memory;
mod nic;
pub mod rank;
mod sockets;
mod transport;
mod verify;
mod workload;

use std::process::ExitCode;

use anyhow::{Result, bail};

use self::backend::libfabric::Hmem;
use crate::model::case::Backend;
use crate::model::protocol::{Probe, Setup};

/// `fabscope worker`: the rank for every backend but MPI.
pub fn main() -> ExitCode {
    rank::main(|rank| match rank.setup.backend {
        Backend::Tcp => rank.serve(backend::tcp::open),
        Backend::Libfabric => {
            let Setup { provider, fabric: options, needs, .. } = rank.setup.clone();
            let hmem = match rank.setup.direct_memory().next() {
                Some(_) => Hmem::Needed,
                None if rank.setup.any_direct => Hmem::AsPeers,
                None => Hmem::Unused,
            };
            let request = backend::libfabric::Request { provider, options, needs, hmem };
            rank.serve(|wiring| backend::libfabric::open(&request, wiring))
        }
        Backend::Ucx => rank.serve(|wiring| backend::ucx::open(&rank.setup, wiring)),
        Backend::Nccl => bail!("nccl is only in imported results"),
        Backend::Mpi => bail!("`mpi_worker` must name a build of fabscope-mpi"),
    })
}

/// `fabscope probe`: what a backend's library offers on this host.
pub fn probe(backend: Backend) -> Result<Probe> {
    match backend {
        Backend::Libfabric => backend::libfabric::probe(),
        Backend::Ucx => backend::ucx::probe(),
        other => bail!("fabscope loads no library for {other}"),
    }
}

/// `fabscope probe-gpus`: the driver, and the devices that a rank here could take.
pub fn probe_gpus() -> Result<Probe> {
    let devices = memory::cuda::Device::list()?;
    let providers = devices.iter().map(|gpu| format!("{} ({})", gpu.name, gpu.pci_address));
    let library = format!("CUDA {}", devices[0].cuda_version);
    Ok(Probe { library, providers: providers.collect(), ..Probe::default() })
}

/// Answers the console's probe: JSON on stdout, or the cause on stderr.
pub fn print_probe(probe: Result<Probe>) -> ExitCode {
    match probe {
        Ok(probe) => {
            println!("{}", serde_json::to_string(&probe).expect("plain data"));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
