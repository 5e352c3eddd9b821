//! With the `mpi` feature: compiles the shim, and ties `fabscope-mpi` to the MPI that built it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "mpi")]
    mpi::configure();
}

#[cfg(feature = "mpi")]
mod mpi {
    use std::path::PathBuf;
    use std::process::Command;

    const SHIM: &str = "src/bin/fabscope-mpi/shim.c";

    pub fn configure() {
        println!("cargo::rerun-if-changed={SHIM}");
        let mpicc = std::env::var("MPICC").unwrap_or("mpicc".into());
        let mpicc = which::which(&mpicc).unwrap_or_else(|_| panic!("`{mpicc}` is not on PATH"));

        // Linked by argument, since a `rustc-link-lib` would reach `fabscope` too.
        for object in cc::Build::new().compiler(&mpicc).file(SHIM).compile_intermediates() {
            link_arg(&object.to_string_lossy());
        }
        // Without a run path, the loader takes the system's MPI of the same name.
        let shown = Command::new(&mpicc).arg("-show").output().expect("mpicc ran a moment ago");
        for word in String::from_utf8_lossy(&shown.stdout).split_whitespace() {
            if let Some(folder) = word.strip_prefix("-L") {
                link_arg(&format!("-Wl,-rpath,{folder}"));
            }
        }
        let bin = mpicc.parent().map(PathBuf::from).unwrap_or_default();
        println!("cargo::rustc-env=FABSCOPE_MPI_BIN={}", bin.display());
    }

    fn link_arg(argument: &str) {
        println!("cargo::rustc-link-arg-bin=fabscope-mpi={argument}");
    }
}
