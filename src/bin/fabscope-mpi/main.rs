//! The rank for MPI, and the only code that links to it. `fabscope run` starts it.

mod collective;
mod datatype;
mod link;
mod packer;
mod rma_window;
mod sys;
mod world;

use std::process::ExitCode;

use fabscope::model::protocol::Probe;
use fabscope::worker::{print_probe, rank};

use crate::world::World;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("probe") {
        let mpi_bin = world::programs_folder().or(Some(env!("FABSCOPE_MPI_BIN").into()));
        return print_probe(Ok(Probe { library: world::library(), mpi_bin, ..Probe::default() }));
    }
    rank::main(|rank| {
        let world = World::start(rank.hello.rank, &rank.setup)?;
        rank.serve(|wiring| world.open(wiring))?;
        world.finalize()
    })
}
