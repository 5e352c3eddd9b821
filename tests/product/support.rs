//! Runs `fabscope` with a deadline, and checks that it leaves nothing behind.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fabscope::model::fault::Fault;
use fabscope::model::result::{Point, PointStatus, RunResult};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

pub const UCX_SHM: &str = "--backend ucx";
pub const UCX_TCP: &str = "--backend ucx --set launch.env.UCX_TLS=tcp";
const DEADLINE: Duration = Duration::from_secs(120);

/// The GPU suite and the one on other libraries have a copy elsewhere.
pub fn program() -> String {
    std::env::var("FABSCOPE_PROGRAM").unwrap_or(env!("CARGO_BIN_EXE_fabscope").into())
}

/// Makes a module with one test per backend for each function, which takes the backend's flags.
macro_rules! on_each_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[cfg(feature = "mpi")]
            #[test]
            fn open_mpi() { super::$test("--backend mpi") }
            #[cfg(feature = "mpi")]
            #[test]
            fn mpich() { super::$test(&$crate::support::mpich()) }
            #[test]
            fn libfabric_shm() { super::$test("--provider shm") }
            #[test]
            fn libfabric_tcp() { super::$test("--provider tcp") }
            #[test]
            fn ucx_shm() { super::$test($crate::support::UCX_SHM) }
            #[test]
            fn ucx_tcp() { super::$test($crate::support::UCX_TCP) }
            #[test]
            fn tcp() { super::$test("--backend tcp") }
        }
    )*};
}

/// The flags that select MPICH. Its worker needs a build of its own.
#[cfg(feature = "mpi")]
pub fn mpich() -> String {
    static WORKER: std::sync::LazyLock<PathBuf> = std::sync::LazyLock::new(|| {
        if let Some(built) = std::env::var_os("FABSCOPE_TEST_MPICH") {
            return built.into();
        }
        let _turn = take_turn();
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mpich");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "build",
            "--quiet",
            "--features",
            "mpi",
            "--bin",
            "fabscope-mpi",
            "--target-dir",
        ]);
        assert!(cargo.arg(&target).env("MPICC", "mpicc.mpich").status().unwrap().success());
        target.join("debug/fabscope-mpi")
    });
    format!("--backend mpi --set 'launch.mpi_worker={}'", WORKER.display())
}

/// The flags that select one personality of the strict fake provider.
pub fn fake(provider: &str) -> String {
    let library = crate::fake_fabric::library();
    format!("--provider {provider} --set 'launch.env.FABSCOPE_LIBFABRIC={}'", library.display())
}

/// Ranks spin on pinned cores, so runs take turns.
fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < DEADLINE, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A folder to run in, which is also where results go by default.
pub struct Scene {
    folder: TempDir,
    shared_memory: BTreeSet<PathBuf>,
    _turn: MutexGuard<'static, ()>,
}

pub fn files_in(folder: impl AsRef<Path>) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

impl Scene {
    pub fn new() -> Scene {
        let turn = take_turn();
        Scene { folder: TempDir::new().unwrap(), shared_memory: files_in("/dev/shm"), _turn: turn }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Scene {
        fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Builds a library to preload into MPI ranks, and gives the flag that does so.
    #[cfg(feature = "mpi")]
    pub fn preload(&self, source: &str) -> String {
        self.write("preload.c", format!("#include <mpi.h>\n{source}"));
        self.run("mpicc.openmpi -shared -fPIC -o preload.so preload.c").exits(0);
        format!("--backend mpi --set 'launch.env.LD_PRELOAD={}'", self.path("preload.so").display())
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("XDG_DATA_HOME", self.folder.path());
        command.env("XDG_CONFIG_HOME", self.path("config")).stdin(Stdio::null());
        command
    }

    /// `line` is a command line, in which `fabscope` stands for the program under test.
    pub fn start(&self, line: &str) -> Running<'_> {
        let _ = fs::remove_dir_all(self.path("fabscope"));
        let words = shell_words::split(line).unwrap();
        let program = program();
        let mut words = words.iter().map(|word| if word == "fabscope" { &program } else { word });
        let mut command = self.command(words.next().unwrap());
        command.args(words).stdout(File::create(self.path("stdout")).unwrap());
        Running {
            scene: self,
            child: command.stderr(File::create(self.path("stderr")).unwrap()).spawn().unwrap(),
        }
    }

    pub fn run(&self, line: &str) -> Finished {
        self.start(line).finish()
    }

    /// The result in the default place, if there is one yet.
    pub fn saved(&self) -> Option<RunResult> {
        let files = files_in(self.path("fabscope"));
        let file = files.iter().find(|file| file.extension().is_some_and(|end| end == "json"))?;
        Some(
            serde_json::from_slice(&fs::read(file).unwrap()).expect("a saved file is always valid"),
        )
    }

    /// The processes that descend from a command of this scene.
    pub fn processes(&self) -> Vec<Pid> {
        let mark = format!("XDG_DATA_HOME={}\0", self.folder.path().display());
        let marked = files_in("/proc").into_iter().filter(|process| {
            fs::read(process.join("environ"))
                .is_ok_and(|env| String::from_utf8_lossy(&env).contains(&mark))
        });
        marked
            .filter_map(|process| process.file_name()?.to_str()?.parse().ok())
            .map(Pid::from_raw)
            .collect()
    }

    pub fn assert_nothing_is_left(&self) {
        eventually("no process is left", || self.processes().is_empty().then_some(()));
        let left: Vec<_> = files_in("/dev/shm").difference(&self.shared_memory).cloned().collect();
        assert!(left.is_empty(), "left in shared memory: {left:?}");
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        for process in self.processes() {
            let _ = kill(process, Signal::SIGKILL);
        }
    }
}

pub struct Running<'a> {
    scene: &'a Scene,
    child: Child,
}

impl Running<'_> {
    pub fn signal(&self, signal: Signal) {
        send(self.child.id(), signal);
    }

    pub fn finish(mut self) -> Finished {
        let status = eventually("fabscope exits", || self.child.try_wait().unwrap());
        self.scene.assert_nothing_is_left();
        Finished {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: self.scene.read("stdout"),
            stderr: self.scene.read("stderr"),
            saved: self.scene.saved(),
        }
    }
}

pub fn send(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

pub struct Finished {
    /// Negative for a signal that the program did not handle.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub saved: Option<RunResult>,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Finished {
        assert_eq!(self.code, code, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Finished {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Finished {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn statuses(&self) -> Vec<PointStatus> {
        self.result().points.iter().map(|point| point.status).collect()
    }

    #[track_caller]
    pub fn result(&self) -> &RunResult {
        self.saved.as_ref().expect("a result was saved")
    }
}

/// The flags that make Open MPI use TCP within one host.
#[cfg(feature = "mpi")]
pub const OPEN_MPI_OVER_TCP: &str = "--backend mpi --set launch.env.OMPI_MCA_pml=ob1 \
    --set launch.env.OMPI_MCA_btl=self,tcp --set launch.env.OMPI_MCA_btl_tcp_if_include=lo";

/// Flags for a short run that checks all it moves.
pub const CHECK_ALL: &str = "--validate all --iterations 4 --set warmup=0";

impl Finished {
    /// As the first launch reports it.
    pub fn library(&self) -> &str {
        &self.result().launches[0].fabric.library
    }

    /// Of the run's only point.
    #[track_caller]
    pub fn fault(&self) -> &Fault {
        &self.result().points[0].validation.faults[0]
    }

    /// What `name` gives for each point that failed. All others must have passed or been skipped.
    #[track_caller]
    pub fn failed(&self, name: impl Fn(&Point) -> String) -> BTreeSet<String> {
        let points =
            self.result().points.iter().filter(|point| point.status != PointStatus::Skipped);
        let (failed, others): (Vec<_>, Vec<_>) =
            points.partition(|point| point.status == PointStatus::Failed);
        for point in others {
            assert_eq!(point.status, PointStatus::Ok, "{}: {}", point.case, self.stderr);
            assert_eq!(
                point.validation.checked > 0,
                point.case.is_checked_at(point.size),
                "{}",
                point.case
            );
        }
        failed.into_iter().map(name).collect()
    }
}

pub fn set_of(names: &str) -> BTreeSet<String> {
    names.split_whitespace().map(String::from).collect()
}

pub fn run(line: &str) -> Finished {
    Scene::new().run(line)
}
