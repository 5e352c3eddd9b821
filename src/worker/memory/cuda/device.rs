//! A rank's GPU: the choice of it, its context and its kernels.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::sys::{self, CUcontext, CUdevice, CUdevice_attribute, CUfunction, CUmodule};
use strum::VariantArray;

use super::call;
use super::kernels::Kernel;
use crate::model::gpu::{GpuChoice, GpuInfo};

const PTX: &str = concat!(include_str!("../../../../assets/kernels.ptx"), "\0");

/// It holds the primary context, which is the one that MPI, libfabric and UCX expect.
pub struct Device {
    pub info: GpuInfo,
    pub(super) handle: CUdevice,
    context: CUcontext,
    module: CUmodule,
    functions: Vec<CUfunction>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

fn with_visibility(message: String) -> String {
    match std::env::var("CUDA_VISIBLE_DEVICES") {
        Ok(visible) => format!("{message}, with CUDA_VISIBLE_DEVICES={visible:?}"),
        Err(_) => message,
    }
}

/// Starts the driver, and counts the devices that this process can see.
fn start_driver() -> Result<u32> {
    // SAFETY: the driver's initialisers may run at any time.
    ensure!(unsafe { sys::is_culib_present() }, "no CUDA driver: libcuda.so.1 cannot be loaded");
    let (mut count, none) = (0, || with_visibility("no usable CUDA device".into()));
    // SAFETY: the library is there, and `cuInit` comes first.
    unsafe { call!(cuInit(0)).and_then(|()| call!(cuDeviceGetCount(&mut count))) }
        .with_context(none)?;
    ensure!(count > 0, none());
    Ok(count as u32)
}

fn describe(ordinal: u32) -> Result<(CUdevice, GpuInfo)> {
    let text = |ask: &dyn Fn(*mut c_char, c_int) -> Result<()>| -> Result<String> {
        let mut text = [0u8; 256];
        ask(text.as_mut_ptr().cast(), text.len() as c_int - 1)?;
        Ok(CStr::from_bytes_until_nul(&text)?.to_string_lossy().into())
    };
    let (mut handle, mut version, mut uuid) = (0, 0, sys::CUuuid { bytes: [0; 16] });
    // SAFETY: the driver has started, and each text has the room that is stated.
    unsafe {
        call!(cuDeviceGet(&mut handle, ordinal as c_int))?;
        call!(cuDeviceGetUuid_v2(&mut uuid, handle))?;
        call!(cuDriverGetVersion(&mut version))?;
        let name = text(&|to, room| call!(cuDeviceGetName(to, room, handle)))?;
        let pci_address = text(&|to, room| call!(cuDeviceGetPCIBusId(to, room, handle)))?;
        let cuda_version = format!("{}.{}", version / 1000, version % 1000 / 10);
        let uuid = hex::encode(uuid.bytes.map(|byte| byte as u8));
        let pci_address = pci_address.to_lowercase();
        Ok((handle, GpuInfo { ordinal, name, pci_address, uuid, cuda_version }))
    }
}

impl Device {
    /// Those that this process can see. It takes none of them.
    pub fn list() -> Result<Vec<GpuInfo>> {
        (0..start_driver()?).map(|ordinal| Ok(describe(ordinal)?.1)).collect()
    }

    /// Also makes it the calling thread's.
    pub fn open(choice: GpuChoice) -> Result<Arc<Device>> {
        let count = start_driver()?;
        let ordinal = match choice {
            GpuChoice::ByLocalRank(rank) => rank % count,
            GpuChoice::Named(ordinal) => ordinal,
        };
        let beyond = format!("`gpus` names device {ordinal}, but the rank sees {count}");
        ensure!(ordinal < count, with_visibility(beyond));
        let ((handle, info), mut context) = (describe(ordinal)?, null_mut());
        let which = format!("cannot use GPU {ordinal}, {}", info.name);
        // SAFETY: the handle is the driver's, and `drop` releases the context.
        unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, handle)) }.context(which.clone())?;
        let mut device = Device { info, handle, context, module: null_mut(), functions: vec![] };
        device.load_kernels().context(which)?;
        Ok(Arc::new(device))
    }

    fn load_kernels(&mut self) -> Result<()> {
        self.bind()?;
        // SAFETY: the context is current, and the PTX and the names are C strings.
        unsafe {
            call!(cuModuleLoadData(&mut self.module, PTX.as_ptr().cast()))?;
            for kernel in Kernel::VARIANTS {
                let mut function = null_mut();
                call!(cuModuleGetFunction(&mut function, self.module, kernel.name().as_ptr()))?;
                self.functions.push(function);
            }
        }
        Ok(())
    }

    /// Each thread does so before any other call.
    pub(super) fn bind(&self) -> Result<()> {
        // SAFETY: the context is retained.
        unsafe { call!(cuCtxSetCurrent(self.context)) }
    }

    pub(super) fn function(&self, kernel: Kernel) -> CUfunction {
        self.functions[kernel as usize]
    }

    pub fn attribute(&self, which: CUdevice_attribute) -> Result<u64> {
        let mut value = 0;
        // SAFETY: the handle is the driver's.
        unsafe { call!(cuDeviceGetAttribute(&mut value, which, self.handle)) }?;
        Ok(value as u64)
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let (mut free, mut total) = (0, 0);
        self.bind()?;
        // SAFETY: the context is current.
        unsafe { call!(cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(free as u64)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: whatever was made in the context held this device, and so is gone. After a fault
        // on the GPU every call fails, and the end of the process cleans up.
        unsafe {
            if !self.module.is_null() && self.bind().is_ok() {
                sys::cuModuleUnload(self.module);
            }
            sys::cuDevicePrimaryCtxRelease_v2(self.handle);
        }
    }
}
