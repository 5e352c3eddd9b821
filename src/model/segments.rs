//! The files in which MPI and UCX keep one job's shared memory.

use std::path::Path;

pub const FOLDER: &str = "/dev/shm";
const PREFIXES: [&str; 7] = [
    "vader_segment.",
    "sm_segment.",
    "osc_rdma.",
    "osc_sm.",
    "mpich_shar_tmp",
    "mpich_shm_",
    "ucx_shm_posix_",
];

pub fn is_segment(file: &Path) -> bool {
    let name = file.strip_prefix(FOLDER).ok().and_then(Path::to_str);
    name.is_some_and(|name| PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
}
