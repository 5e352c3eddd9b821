//! A rank: it opens a backend and runs the cases that the console sends.

pub mod arena;
pub mod backend;
pub mod leftovers;
