//! Ownership of libfabric's objects, and calls through their ops tables.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::ptr;

use anyhow::{Result, ensure};

use super::library::Library;
use super::sys::{self, fid};

/// Calls `object->table->function(arguments)`, as the inline functions of libfabric's headers do.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $function:ident($($argument:expr),* $(,)?)) => {
        (*(*$object).$($table).+).$function.expect("libfabric fills its ops tables")($($argument),*)
    };
}
pub(super) use call;

/// An object that is closed when dropped. `T` is one of the `fid_*` structs.
pub struct Object<T> {
    library: &'static Library,
    raw: *mut T,
}

impl<T> Object<T> {
    /// # Safety
    /// On success, `open` stores a new object that starts with a `fid`. The owner drops the result
    /// before the object that it was opened on, and uses it only until it is closed.
    pub unsafe fn open(
        library: &'static Library,
        call: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Object<T>> {
        let mut raw = ptr::null_mut();
        library.check(call, open(&mut raw))?;
        ensure!(!raw.is_null(), "{call} returned no object");
        Ok(Object { library, raw })
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut T {
        self.raw
    }

    pub fn fid(&self) -> *mut fid {
        self.raw.cast()
    }

    pub fn bind<U>(&self, call: &str, other: &Object<U>, flags: u64) -> Result<()> {
        // SAFETY: both objects are open.
        let code = unsafe { call!(self.fid(), ops => bind(self.fid(), other.fid(), flags)) };
        self.library.check(call, code)
    }

    pub fn enable(&self, call: &str) -> Result<()> {
        let command = sys::FI_ENABLE as c_int;
        // SAFETY: the object is open, and this command takes no argument.
        let code =
            unsafe { call!(self.fid(), ops => control(self.fid(), command, ptr::null_mut())) };
        self.library.check(call, code)
    }

    /// Closes it ahead of the drop. If the provider refuses, it stays open and this is false.
    pub fn close(&mut self) -> bool {
        // SAFETY: the object is open, since its pointer is cleared when it closes.
        if !self.raw.is_null() && unsafe { call!(self.fid(), ops => close(self.fid())) } == 0 {
            self.raw = ptr::null_mut();
        }
        self.raw.is_null()
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        self.close();
    }
}
