//! Bytes on the GPU, and the calls of assets/kernels.cu that work on them.

use std::ffi::CStr;
use std::ops::Range;

use anyhow::anyhow;
use cudarc::driver::sys::CUdevice;
use strum::VariantArray;

use super::stream::Verdict;
use super::{Address, Gpu, call};
use crate::model::case::MemoryKind;
use crate::model::element::{Datatype, Op};
use crate::model::footprint::PAGE;
use crate::model::gpu::Toucher;
use crate::worker::memory::filling::Filling;

/// What a thread loads at once.
const CHUNK: usize = 16;
/// Holds `CHUNK` periods of any filling.
pub const TABLE_BYTES: usize = 1 << 20;
const CU_DEVICE_CPU: CUdevice = -1;

const DATATYPES: [Datatype; 10] = {
    use Datatype::*;
    [Int8, Uint8, Int16, Uint16, Int32, Uint32, Int64, Uint64, Float, Double]
};
const OPS: [Op; 10] = {
    use Op::*;
    [Min, Max, Sum, Prod, Bor, Band, Bxor, Lor, Land, Lxor]
};

#[derive(Clone, Copy, VariantArray)]
pub enum Kernel {
    Fill,
    Check,
    Combine,
    Touch,
    Spin,
}

impl Kernel {
    pub fn name(self) -> &'static CStr {
        [c"fill", c"check", c"combine", c"touch", c"spin"][self as usize]
    }
}

/// A call is over when it returns, unless its name starts with `queue`.
#[derive(Clone, Copy)]
pub struct GpuBytes<'a> {
    gpu: &'a Gpu,
    at: Address<'a>,
    kind: MemoryKind,
}

impl<'a> GpuBytes<'a> {
    pub(super) fn new(gpu: &'a Gpu, at: Address<'a>, kind: MemoryKind) -> Self {
        GpuBytes { gpu, at, kind }
    }

    pub fn gpu(self) -> &'a Gpu {
        self.gpu
    }

    pub fn size(self) -> usize {
        self.at.len
    }

    pub fn address(self) -> Address<'a> {
        self.at
    }

    pub fn part(mut self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.size());
        self.at.start += range.start as u64;
        self.at.len = range.len();
        self
    }

    pub fn queue_copy_to(self, to: Address) {
        self.gpu.queue_copy(to, self.at);
    }

    pub fn queue_copy_from(self, from: Address) {
        self.gpu.queue_copy(self.at, from);
    }

    pub fn download(self) -> Vec<u8> {
        let mut copy = vec![0; self.size()];
        // SAFETY: the copy is over before the vector is used.
        self.queue_copy_to(unsafe { Address::new(copy.as_mut_ptr(), copy.len()) });
        self.gpu.finish();
        copy
    }

    pub fn upload(self, bytes: &[u8]) {
        // SAFETY: the bytes are only read, and the copy is over before this returns.
        self.queue_copy_from(unsafe { Address::new(bytes.as_ptr(), bytes.len()) });
        self.gpu.finish();
    }

    pub fn zero(self) {
        let GpuBytes { gpu, at, .. } = self;
        if at.len > 0 {
            // SAFETY: the address vouches for the bytes.
            gpu.queue(unsafe { call!(cuMemsetD8Async(at.start, 0, at.len, gpu.stream)) });
            gpu.finish();
        }
    }

    /// The kernels' `first`, `table` and `period`.
    fn describe(self, filling: Filling) -> [u64; 3] {
        let table = self.gpu.bytes_of(&self.gpu.table);
        let period = match filling {
            Filling::Counting(first) => return [first, table.at.start, 0],
            Filling::Repeated(period) => period,
        };
        // The table starts with the chunk before the first whole one, and ends where chunks and
        // periods end together, or with the buffer.
        let lead = CHUNK - self.at.start.wrapping_neg() as usize % CHUNK;
        let chunks = period.len().min(self.size() / CHUNK + 2);
        let bytes = period.iter().cycle().skip(CHUNK * period.len() - lead).take(CHUNK * chunks);
        table.part(0..CHUNK * chunks).upload(&Vec::from_iter(bytes.copied()));
        [0, table.at.start, chunks as u64]
    }

    pub fn write(self, filling: Filling, mask: u64) {
        let GpuBytes { gpu, at, .. } = self;
        if at.len > 0 {
            let [first, table, period] = self.describe(filling);
            let arguments = [at.start, at.len as u64, first, table, period, mask];
            // SAFETY: the bytes and the table are borrowed until it has run.
            unsafe { gpu.launch(Kernel::Fill, at.len / CHUNK, arguments) };
            gpu.finish();
        }
    }

    /// Only the verdict comes back.
    pub fn holds(self, filling: Filling) -> bool {
        let GpuBytes { gpu, at, .. } = self;
        if at.len == 0 {
            return true;
        }
        let [first, table, period] = self.describe(filling);
        gpu.checks.update(|checks| checks + 1);
        let run = gpu.checks.get();
        // SAFETY: as in `write`. The GPU uses the verdict only between the launch and `finish`.
        let Verdict { is_wrong, signature } = unsafe {
            gpu.verdict.write_volatile(Verdict::default());
            let [is_wrong, signature] =
                [&raw mut (*gpu.verdict).is_wrong, &raw mut (*gpu.verdict).signature]
                    .map(|field| field.expose_provenance() as u64);
            let arguments =
                [at.start, at.len as u64, first, table, period, is_wrong, signature, run];
            gpu.launch(Kernel::Check, at.len / CHUNK, arguments);
            gpu.finish();
            gpu.verdict.read_volatile()
        };
        if signature != run {
            gpu.keep(Err(anyhow!("the GPU's check ended without a verdict")));
        }
        signature == run && is_wrong == 0
    }

    /// Each element becomes `op` of itself and that of `incoming`.
    pub fn queue_combine(self, incoming: GpuBytes, datatype: Datatype, op: Op) {
        let GpuBytes { gpu, at, .. } = self;
        assert_eq!(at.len, incoming.size());
        let codes = DATATYPES.iter().position(|it| *it == datatype);
        let codes = codes.zip(OPS.iter().position(|it| *it == op));
        let (type_code, op_code) = codes.expect("others are refused before any launch");
        let arguments =
            [at.start, at.len as u64, incoming.at.start, type_code as u64, op_code as u64];
        // SAFETY: both have that length. Freeing a block waits for the work that is queued.
        unsafe { gpu.launch(Kernel::Combine, at.len / datatype.width() as usize, arguments) };
    }

    pub fn queue_touch(self) {
        let GpuBytes { gpu, at, .. } = self;
        assert!(at.len > 0);
        // SAFETY: as above.
        unsafe { gpu.launch(Kernel::Touch, at.len / PAGE as usize + 1, [at.start, at.len as u64]) };
    }

    /// # Safety
    /// Nothing else uses the bytes while the result exists.
    pub unsafe fn managed_on_host(self) -> &'a mut [u8] {
        assert!(self.kind == MemoryKind::CudaManaged);
        let start = std::ptr::with_exposed_provenance_mut(self.at.start as usize);
        // SAFETY: the host may use managed memory, which was zeroed when it was allocated.
        unsafe { std::slice::from_raw_parts_mut(start, self.size()) }
    }

    /// What the `touch` kernel does, once the queue is through.
    pub fn touch_from_host(self) {
        assert!(self.kind == MemoryKind::CudaManaged && self.size() > 0);
        self.gpu.finish();
        for offset in (0..self.size()).step_by(PAGE as usize).chain([self.size() - 1]) {
            let byte = std::ptr::with_exposed_provenance_mut::<u8>(self.at.start as usize + offset);
            // SAFETY: the host may use managed memory, and a send that reads it sees no change.
            unsafe { byte.write_volatile(byte.read_volatile()) };
        }
    }

    pub fn queue_prefetch(self, to: Toucher) {
        let GpuBytes { gpu, at, .. } = self;
        let device = if to == Toucher::Gpu { gpu.device.handle } else { CU_DEVICE_CPU };
        // SAFETY: it changes no byte, and the driver refuses memory that is not managed.
        gpu.queue(unsafe { call!(cuMemPrefetchAsync(at.start, at.len, device, gpu.stream)) });
    }
}
