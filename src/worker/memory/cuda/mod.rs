//! The CUDA driver, loaded at run time. No other code calls it.
#![allow(unsafe_code)]

mod block;
mod device;
mod kernels;
mod stream;

use std::ffi::CStr;

use anyhow::{Error, Result, anyhow};
use cudarc::driver::DriverError;
use cudarc::driver::sys::CUresult;

pub use self::block::{Block, HostMemory, Pinned};
pub use self::device::Device;
pub use self::kernels::GpuBytes;
pub use self::stream::{Address, Gpu};
use crate::worker::backend::Unavailable;

#[inline]
fn check(call: &'static str, code: CUresult) -> Result<()> {
    if code == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(explain(call, code)) }
}

#[cold]
fn explain(call: &str, code: CUresult) -> Error {
    let error = DriverError(code);
    let text = |text: Result<&CStr, _>| text.unwrap_or(c"unknown").to_string_lossy().into_owned();
    let (name, words) = (text(error.error_name()), text(error.error_string()));
    let message = format!("{call} failed with {name} ({}): {words}", code as u32);
    match code {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Unavailable(message).into(),
        _ => anyhow!(message),
    }
}

/// Calls the driver and turns its code into a `Result`. Needs an `unsafe` block around it.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::worker::memory::cuda::check(
            stringify!($function),
            cudarc::driver::sys::$function($($argument),*),
        )
    };
}
use call;
