//! The real programs, as real processes, over the real libraries.

#[path = "../fake_fabric/mod.rs"]
mod fake_fabric;
#[macro_use]
mod support;

mod collectives;
#[cfg(feature = "mpi")]
mod datatypes;
mod live_view;
mod many_ranks;
mod measuring;
#[cfg(feature = "mpi")]
mod one_sided;
mod profiles;
mod saving;
mod supervision;
mod validation;
