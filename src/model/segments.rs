//! The files in which MPI and UCX keep one job's shared memory.

use std::path::Path;

pub const FOLDER: &str = "/dev/shm";
pub const MPICH_5: &str = "mpich_shm_";
const PREFIXES: [&str; 7] = [
    "vader_segment.",
    "sm_segment.",
    "osc_rdma.",
    "osc_sm.",
    "mpich_shar_tmp",
    MPICH_5,
    "ucx_shm_posix_",
];

pub fn is_segment(file: &Path) -> bool {
    PREFIXES.iter().any(|prefix| has_prefix(file, prefix))
}

pub fn has_prefix(file: &Path, prefix: &str) -> bool {
    let name = file.strip_prefix(FOLDER).ok().and_then(Path::to_str);
    name.is_some_and(|name| name.starts_with(prefix))
}
