//! On a GPU: the check beside the memory's peak, `copy` beside a bare driver loop, and direct
//! transfers beside ucx_perftest.
#![allow(unsafe_code)]

use std::time::Instant;

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
};
use cudarc::driver::sys::{self, CUdeviceptr};
use fabscope::model::case::{Memory, MemoryKind};
use fabscope::model::gpu::GpuChoice;
use fabscope::worker::memory::cuda::{Device, Gpu};
use fabscope::worker::memory::filling::{AS_IS, Filling};
use itertools::Itertools;

use crate::programs::{View, all_on_path, fabscope, mean_us, megabytes_per_s};
use crate::tally::{Figures, compare, median};
use crate::ucx::{millions_per_s, peer_rates};

const CHECKED_BYTES: usize = 64 << 20;
/// Together they are larger than any GPU's cache.
const CHECKED_BUFFERS: usize = 8;
const COPY_SIZES: [u64; 3] = [4096, 1 << 20, 64 << 20];
const DIRECT_SIZES: [u64; 4] = [8, 4096, 65_536, 4 << 20];
/// For each size.
const PEER_BYTES: u64 = 2 << 30;
const BARE_SECONDS: f64 = 0.05;

pub fn figures(launches: usize) {
    match Device::open(GpuChoice::default()) {
        Ok(device) => {
            println!("{}, CUDA {}", device.info.name, device.info.cuda_version);
            check(&Gpu::new(&device).unwrap(), launches);
            copies(launches);
        }
        // The GPU suite must not pass with nothing compared.
        Err(error) if std::env::var_os("FABSCOPE_TEST_GPU").is_some() => {
            eprintln!("the GPU suite needs a GPU: {error:#}");
            std::process::exit(1);
        }
        Err(error) => return println!("skipped: {error:#}"),
    }
    direct(launches);
}

/// From the launch to the verdict on the host.
fn check(gpu: &Gpu, rounds: usize) {
    let block = gpu.allocate(MemoryKind::Cuda, CHECKED_BUFFERS * CHECKED_BYTES).unwrap();
    let buffer = |nth| gpu.bytes_of(&block).part(nth * CHECKED_BYTES..(nth + 1) * CHECKED_BYTES);
    let buffers = (0..CHECKED_BUFFERS).map(buffer).collect_vec();
    let filling = Filling::Counting(7);
    buffers.iter().for_each(|bytes| bytes.write(filling, AS_IS));
    let rates = buffers.iter().cycle().take(rounds * CHECKED_BUFFERS).map(|bytes| {
        let start = Instant::now();
        assert!(bytes.holds(filling));
        CHECKED_BYTES as f64 / start.elapsed().as_secs_f64() / 1e9
    });
    let rate = median(&rates.collect_vec());
    let [kilohertz, bits] =
        [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH]
            .map(|which| gpu.device().attribute(which).unwrap() as f64);
    // Two transfers in each cycle.
    let peak = 2.0 * kilohertz * bits / 8.0 / 1e6;
    println!("= check of 64 MiB: {rate:.0} GB/s against a peak of {peak:.0}, {:.2}x", rate / peak);
}

fn copies(launches: usize) {
    for way in Memory::COPIES {
        let sizes = COPY_SIZES.iter().join(",");
        let flags = format!("--benchmark copy --backend tcp --memory {way} --sizes {sizes}");
        let ours = || fabscope(&flags, View::Headless).figures("copy", megabytes_per_s);
        let title = format!("copy {way} against a bare driver loop, MB/s");
        // On the core that rank 0 gets, and so on its NUMA node.
        compare(&title, launches, &|| on_first_core(|| bare_copies(way)), &[("headless", &ours)]);
    }
}

fn on_first_core(work: impl FnOnce() -> Figures + Send) -> Figures {
    use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
    let pinned = || {
        let (this, mut first) = (nix::unistd::Pid::from_raw(0), CpuSet::new());
        let allowed = sched_getaffinity(this).unwrap();
        first.set((0..).find(|cpu| allowed.is_set(*cpu).unwrap()).unwrap()).unwrap();
        sched_setaffinity(this, &first).unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(pinned).join().unwrap())
}

/// A copy and a wait, again and again, with nothing of fabscope's in between.
fn bare_copies(Memory(source, target): Memory) -> Figures {
    let _context = Device::open(GpuChoice::default()).unwrap();
    let (mut stream, largest) = (std::ptr::null_mut(), COPY_SIZES[2] as usize);
    // SAFETY: the context is current, and both buffers hold the largest size until they are freed.
    unsafe {
        sys::cuStreamCreate(&mut stream, 0).result().unwrap();
        let [from, to] = [source, target].map(|kind| {
            let mut start: CUdeviceptr = 0;
            match kind.is_on_gpu() {
                true => sys::cuMemAlloc_v2(&mut start, largest),
                false => sys::cuMemHostAlloc((&raw mut start).cast(), largest, 0),
            }
            .result()
            .unwrap();
            start
        });
        let rate = |size: u64| {
            let (start, mut bytes) = (Instant::now(), 0);
            while start.elapsed().as_secs_f64() < BARE_SECONDS {
                sys::cuMemcpyAsync(to, from, size as usize, stream).result().unwrap();
                sys::cuStreamSynchronize(stream).result().unwrap();
                bytes += size;
            }
            bytes as f64 / start.elapsed().as_secs_f64() / 1e6
        };
        // The first of each two warms up.
        let figures = COPY_SIZES.map(|size| (size, [rate(size), rate(size)][1]));
        for (kind, start) in [(source, from), (target, to)] {
            match kind.is_on_gpu() {
                true => sys::cuMemFree_v2(start),
                false => sys::cuMemFreeHost(start as *mut _),
            };
        }
        sys::cuStreamDestroy_v2(stream);
        figures.into()
    }
}

/// `PEER_MEMORY=host` is for the stand-in driver, which ucx_perftest cannot use.
fn direct(launches: usize) {
    if !all_on_path(&["ucx_perftest"]) {
        return;
    }
    let memory = std::env::var("PEER_MEMORY").unwrap_or("cuda".into());
    let counts = DIRECT_SIZES.map(|size| (size, (PEER_BYTES / size).min(10_000)));
    for (test, window, benchmark) in [("tag_lat", 1, "pingpong"), ("tag_bw", 64, "bandwidth")] {
        let (test, is_time) = (format!("-t {test} -O {window} -m {memory}"), window == 1);
        let theirs = || {
            let figure = |rate: f64| if is_time { 1e6 / rate } else { rate / 1e6 };
            let rates = peer_rates(&test, "all", &counts).into_iter();
            rates.map(|(size, rate)| (size, figure(rate))).collect()
        };
        let flags = format!(
            "--benchmark {benchmark} --backend ucx --memory cuda --window {window} --sizes {}",
            DIRECT_SIZES.iter().join(",")
        );
        let figure = if is_time { mean_us } else { millions_per_s };
        let ours = || fabscope(&flags, View::Headless).figures(benchmark, figure);
        let unit = if is_time { "us" } else { "M messages/s" };
        compare(
            &format!("{benchmark} against {test}, {unit}"),
            launches,
            &theirs,
            &[("headless", &ours)],
        );
    }
}
