//! Histograms, intervals and the stopping rule. Pure.

pub mod batch_means;
pub mod histogram;
