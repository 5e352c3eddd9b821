//! Starting and ending MPI.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fabscope::model::Rank;
use fabscope::model::protocol::{Setup, ThreadLevel};
use fabscope::model::segments;
use fabscope::model::setup::Fabric;
use fabscope::worker::backend::Wiring;
use fabscope::worker::leftovers::files_in_use;
use mpi::Threading;
use mpi::environment::Universe;
use mpi::traits::Communicator;

use crate::link::Link;
use crate::sys::{self, MPI_Comm, call};

const LEVELS: [(ThreadLevel, Threading); 4] = [
    (ThreadLevel::Single, Threading::Single),
    (ThreadLevel::Funneled, Threading::Funneled),
    (ThreadLevel::Serialized, Threading::Serialized),
    (ThreadLevel::Multiple, Threading::Multiple),
];

/// `Open MPI v4.1.4`, `MPICH 4.0.2`. Needs no `MPI_Init`.
pub fn library() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let name = text.split([',', '\n', '\0']).next().unwrap_or_default();
    name.split_whitespace().filter(|word| *word != "Version:").collect::<Vec<_>>().join(" ")
}

/// MPICH 5 keeps its shared memory's name until `MPI_Finalize`, and so leaves it after any other end.
fn unlink_mpichs_memory() -> Result<()> {
    // SAFETY: MPI is initialised, and every rank calls this. After it, all have mapped the memory.
    unsafe { call!(MPI_Barrier(sys::world())) }?;
    let is_it = |file: &PathBuf| segments::has_prefix(file, segments::MPICH_5);
    // Another rank may be first.
    files_in_use().into_iter().filter(is_it).for_each(|file| _ = std::fs::remove_file(file));
    Ok(())
}

/// The `bin` beside the folder of the library that was loaded, if it has a launcher. A module can
/// put another MPI of the same ABI in place of the one that built this program.
pub fn programs_folder() -> Option<String> {
    let mut files = files_in_use().into_iter();
    let library = files.find(|file| file.file_prefix().is_some_and(|name| name == "libmpi"))?;
    let folder = library.parent()?.parent()?.join("bin");
    folder.join("mpiexec").exists().then(|| folder.to_string_lossy().into_owned())
}

/// Why the library does not take GPU memory. It knows only after `MPI_Init`.
fn not_cuda_aware() -> Option<String> {
    // SAFETY: the name is a C string. Where the function exists, it has this type.
    let query: Option<extern "C" fn() -> c_int> = unsafe {
        std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr()))
    };
    let answer = match query.map(|query| query()) {
        Some(0) => "is not CUDA-aware, says MPIX_Query_cuda_support",
        Some(_) => return None,
        None => "has no MPIX_Query_cuda_support to say whether it is CUDA-aware",
    };
    Some(format!("{} {answer} (`assume_cuda_aware` in [launch] overrules that)", library()))
}

pub struct World {
    /// Dropping it finalizes, which after an error would wait for the other ranks forever.
    universe: ManuallyDrop<Universe>,
    level: ThreadLevel,
    /// A thread receives on its own communicator, so that threads share no matching queue.
    inboxes: Vec<MPI_Comm>,
    not_cuda_aware: Option<String>,
}

// SAFETY: the handles are only read, and several threads run only under `MPI_THREAD_MULTIPLE`.
unsafe impl Sync for World {}

impl World {
    pub fn start(rank: Rank, setup: &Setup) -> Result<World> {
        let wanted = LEVELS.iter().find(|(level, _)| *level == setup.thread_level);
        let (universe, granted) = mpi::initialize_with_threading(wanted.expect("all levels").1)
            .context("MPI is initialised already")?;
        let universe = ManuallyDrop::new(universe);
        let level =
            LEVELS.iter().find(|(_, threading)| *threading == granted).expect("all levels").0;
        let library = library();
        ensure!(
            level >= setup.thread_level,
            "{library} grants thread level `{level}`, not `{}`",
            setup.thread_level
        );
        let (seen_rank, seen_size) = (universe.world().rank(), universe.world().size());
        ensure!(
            (seen_rank as Rank, seen_size as u32) == (rank, setup.ranks),
            "wrong world size: {library} makes this rank {seen_rank} of {seen_size}, not {rank} of {}. \
             The launcher belongs to another MPI: set `program` in [launch] to this library's",
            setup.ranks,
        );
        // SAFETY: MPI is initialised, and every rank makes the same calls in the same order.
        let inboxes = unsafe {
            call!(fabscope_return_errors(sys::world()))?;
            let mut inboxes = vec![sys::world(); setup.threads as usize];
            for inbox in &mut inboxes[1..] {
                call!(MPI_Comm_dup(sys::world(), inbox))?;
            }
            inboxes
        };
        if library.starts_with("MPICH") {
            unlink_mpichs_memory()?;
        }
        let gpu = setup.gpu.as_ref().filter(|gpu| !gpu.assume_cuda_aware);
        Ok(World { universe, level, inboxes, not_cuda_aware: gpu.and_then(|_| not_cuda_aware()) })
    }

    pub fn open(&self, wiring: &Wiring) -> Result<(Link, Fabric)> {
        let fabric = Fabric {
            library: library(),
            transport: "unknown".into(),
            thread_level: Some(self.level.to_string()),
            max_message: Some(i32::MAX as u64),
            ..Fabric::default()
        };
        Ok((Link::new(wiring, &self.inboxes, self.not_cuda_aware.clone())?, fabric))
    }

    pub fn finalize(self) -> Result<()> {
        drop(ManuallyDrop::into_inner(self.universe));
        Ok(())
    }
}
