//! The real programs, as real processes, over the real libraries.

#[path = "../fake_fabric/mod.rs"]
mod fake_fabric;
#[macro_use]
mod support;

mod live_view;
mod measuring;
mod profiles;
mod saving;
mod supervision;
mod validation;
