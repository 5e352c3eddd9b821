//! MPI's C interface: rsmpi's declarations, the shim's, and error codes as errors.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;

use anyhow::{Error, Result, anyhow};
pub use mpi::ffi::*;

unsafe extern "C" {
    fn fabscope_datatype(name: *const c_char) -> MPI_Datatype;
    fn fabscope_op(name: *const c_char) -> MPI_Op;
    pub safe fn fabscope_in_place() -> *mut c_void;
    pub safe fn fabscope_unweighted() -> *const c_int;
    pub safe fn fabscope_no_info() -> MPI_Info;
    pub fn fabscope_return_window_errors(window: MPI_Win) -> c_int;
    pub fn fabscope_return_errors(comm: MPI_Comm) -> c_int;
}

pub fn world() -> MPI_Comm {
    // SAFETY: a constant.
    unsafe { RSMPI_COMM_WORLD }
}

/// The predefined type of that name, or the null one, which any call refuses.
pub fn named_datatype(name: impl ToString) -> MPI_Datatype {
    // SAFETY: the name is a C string, and is only read.
    unsafe { fabscope_datatype(CString::new(name.to_string()).expect("a plain name").as_ptr()) }
}

pub fn named_op(name: impl ToString) -> MPI_Op {
    // SAFETY: as above.
    unsafe { fabscope_op(CString::new(name.to_string()).expect("a plain name").as_ptr()) }
}

/// The handle or number that `make` stores.
#[inline(always)]
pub fn made<T: Copy>(make: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = MaybeUninit::zeroed();
    make(value.as_mut_ptr())?;
    // SAFETY: MPI's handles are integers or pointers, for which any bits will do.
    Ok(unsafe { value.assume_init() })
}

#[inline(always)]
pub fn count(number: impl TryInto<c_int>) -> Result<c_int> {
    number.try_into().map_err(|_| anyhow!("a count is over MPI's limit of 2^31 - 1"))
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
