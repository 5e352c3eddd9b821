//! The side that users see. It never opens a fabric library.

pub mod tui;
