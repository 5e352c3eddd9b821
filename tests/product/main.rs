//! The real programs, as real processes, over the real libraries.

#[path = "../fake_fabric/mod.rs"]
mod fake_fabric;
#[macro_use]
mod support;

mod cluster;
mod collectives;
mod comparing;
#[cfg(feature = "mpi")]
mod conformance;
mod console;
mod crashes;
#[cfg(feature = "mpi")]
mod datatypes;
mod endurance;
mod export;
mod gating;
mod gpu;
mod installing;
mod launching;
mod layers;
mod libfabric;
mod limits;
mod links;
#[cfg(feature = "mpi")]
mod manual;
mod many_ranks;
mod measuring;
#[cfg(feature = "mpi")]
mod one_sided;
mod profiles;
mod repeating;
mod requirements;
mod saving;
mod schemas;
mod serving;
mod supervision;
mod ucx;
mod validation;
