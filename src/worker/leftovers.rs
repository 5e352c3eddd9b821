//! Files that a library would leave behind if the rank ended abruptly.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

static FILES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Has `file` removed when the rank ends itself.
pub fn register(file: PathBuf) {
    FILES.lock().unwrap_or_else(PoisonError::into_inner).push(file);
}

pub fn remove_all() {
    for file in FILES.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
        // The library may have removed it already.
        let _ = std::fs::remove_file(file);
    }
}
