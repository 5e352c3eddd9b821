//! Alternates fabscope with each peer on PATH, and prints ratios.
//!
//! Arguments pick comparisons by name. `LAUNCHES` sets how often each side runs.

mod console;
mod gate;
mod gpu;
mod growth;
mod import;
mod launch;
mod libfabric;
mod links;
mod mpi;
mod programs;
mod results;
mod screen;
mod simulated;
mod steady;
mod tally;
mod ucx;

type Comparison = fn(usize);

const COMPARISONS: &[(&str, Comparison)] = &[
    ("mpi", mpi::figures),
    ("collectives", mpi::collectives),
    ("one-sided", mpi::one_sided),
    ("overhead", mpi::overhead),
    ("checked", mpi::checked),
    ("libfabric", libfabric::figures),
    ("rma", libfabric::one_sided),
    ("atomics", libfabric::atomic_matrix),
    ("ucx", ucx::figures),
    ("unusual-mpi", mpi::unusual),
    ("unusual-libfabric", libfabric::unusual),
    ("unusual-ucx", ucx::unusual),
    ("gpu", gpu::figures),
    ("console", console::cost),
    ("soak", console::soak),
    ("screen", screen::answers),
    ("watching", console::disturbance),
    ("gate", gate::error_rates),
    ("results", results::commands),
    ("import", import::time),
    ("growth", growth::commands),
    ("scale", launch::scale),
    ("start", launch::start),
    ("links", links::faults),
    ("links-healthy", links::healthy),
    ("links-scale", links::scale),
];

fn main() {
    if std::env::var_os(simulated::VARIABLE).is_some() {
        return simulated::main();
    }
    let launches =
        std::env::var("LAUNCHES").map_or(11, |n| n.parse().expect("LAUNCHES is a count"));
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    for (name, compare) in COMPARISONS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n## {name}");
            compare(launches);
        }
    }
}
