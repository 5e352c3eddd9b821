//! Histograms, intervals and verdicts. Pure.

pub mod batch_means;
pub mod change;
pub mod histogram;
pub mod intervals;
pub mod pool;
pub mod steps;
pub mod suspects;
