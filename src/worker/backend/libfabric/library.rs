//! Loads libfabric, once, and puts its error codes into words.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};

use super::sys::{fi_fabric_attr, fi_info, fid_fabric};
use crate::model::protocol::LIBFABRIC_VARIABLE;
use crate::worker::backend::Unavailable;
use crate::worker::backend::loading::{keeping_signal_handlers, library_file, text};

const DEFAULT_FILE: &str = "libfabric.so.1";

/// From 1.19 on, the library uses struct fields that the bindings lack.
const NEWEST_API: u32 = 1 << 16 | 18;

type GetInfo = unsafe extern "C" fn(
    version: u32,
    node: *const c_char,
    service: *const c_char,
    flags: u64,
    hints: *const fi_info,
    found: *mut *mut fi_info,
) -> c_int;

/// The exported functions. Every other call goes through the ops table of an object.
pub struct Library {
    version: u32,
    pub getinfo: GetInfo,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fabric:
        unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, *mut c_void) -> c_int,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

impl Library {
    /// The library is never unloaded: providers leave threads and signal handlers in it.
    pub fn get() -> Result<&'static Library> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        LOADED.get_or_init(load).as_ref().map_err(|cause| {
            let advice = format!("install libfabric, or set {LIBFABRIC_VARIABLE} to its file");
            Unavailable(format!("cannot load libfabric: {cause}; {advice}")).into()
        })
    }

    /// `libfabric 1.17`
    pub fn name(&self) -> String {
        format!("libfabric {}.{}", self.version >> 16, self.version & 0xffff)
    }

    pub fn is_version_1(&self) -> bool {
        self.version >> 16 == 1
    }

    pub fn api_version(&self) -> u32 {
        self.version.min(NEWEST_API)
    }

    pub fn check(&self, call: &str, code: c_int) -> Result<()> {
        if code < 0 { Err(self.error(call, code as isize)) } else { Ok(()) }
    }

    /// Takes a code of either sign, as providers disagree on it in completions.
    #[cold]
    pub fn error(&self, call: &str, code: isize) -> anyhow::Error {
        let code = code.unsigned_abs() as c_int;
        // SAFETY: `fi_strerror` takes any number and returns a string.
        let words = unsafe { text((self.strerror)(code)) };
        anyhow!("{call}: {words} (libfabric error {code})")
    }
}

fn load() -> Result<Library, String> {
    let file = library_file(LIBFABRIC_VARIABLE, DEFAULT_FILE);
    let file = CString::new(file.into_vec()).map_err(|error| error.to_string())?;
    // SAFETY: the file is the user's libfabric, and each type is that of its symbol's version.
    // The default version of a symbol would change the structs with the library's release.
    unsafe {
        let handle = keeping_signal_handlers(|| libc::dlopen(file.as_ptr(), libc::RTLD_NOW));
        if handle.is_null() {
            return Err(text(libc::dlerror()));
        }
        let version: unsafe extern "C" fn() -> u32 = symbol(handle, c"fi_version", c"FABRIC_1.0")?;
        Ok(Library {
            version: version(),
            getinfo: symbol(handle, c"fi_getinfo", c"FABRIC_1.3")?,
            dupinfo: symbol(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
            freeinfo: symbol(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
            fabric: symbol(handle, c"fi_fabric", c"FABRIC_1.1")?,
            strerror: symbol(handle, c"fi_strerror", c"FABRIC_1.0")?,
        })
    }
}

/// # Safety
/// `handle` is from `dlopen`, and `F` is the function pointer type of the symbol.
unsafe fn symbol<F>(handle: *mut c_void, name: &CStr, version: &CStr) -> Result<F, String> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        if address.is_null() {
            Err(text(libc::dlerror()))
        } else {
            Ok(mem::transmute_copy(&address))
        }
    }
}
