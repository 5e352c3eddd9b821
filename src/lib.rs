//! The shared code of the `fabscope` and `fabscope-mpi` programs. It is not a stable API.
//!
//! `console` and `worker` do not import each other. Both import `model`, `net` and `stats`.

pub mod console;
pub mod model;
pub mod net;
pub mod stats;
pub mod worker;
