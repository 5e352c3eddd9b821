//! MPI's C interface: rsmpi's declarations, the shim's, and error codes as errors.
#![allow(unsafe_code)]

use std::ffi::c_int;

use anyhow::{Error, Result, anyhow};
pub use mpi::ffi::*;

unsafe extern "C" {
    pub safe fn fabscope_char() -> MPI_Datatype;
    pub fn fabscope_return_errors(comm: MPI_Comm) -> c_int;
}

#[inline(always)]
pub fn check(call: &'static str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(explain(call, code)) }
}

#[cold]
fn explain(call: &str, code: c_int) -> Error {
    let (mut text, mut len) = (vec![0u8; MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: the buffer has the length that the standard asks for.
    unsafe { MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    anyhow!("{call} failed with code {code}: {}", String::from_utf8_lossy(&text[..len as usize]))
}

/// Calls an MPI function and turns its code into a `Result`. Needs an `unsafe` block around it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::sys::check(stringify!($function), $crate::sys::$function($($argument),*))
    };
}
pub(crate) use call;
