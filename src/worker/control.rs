//! The rank's end of the control link, and the guard that ends the rank when the link is lost.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use nix::time::ClockId;
use serde::Serialize;

use super::{crash, dial, host, leftovers};
use crate::model::protocol::{DOWN_FRAME_BYTES, Down, Hello, Job, Pulse, Setup, Up};
use crate::model::result::FailureKind;

/// A rank that spins, even among many on one core, runs for more than one part in this many.
const ASLEEP_BELOW: u32 = 200;
/// The console pings from the moment it accepts a rank.
const SILENCE_BEFORE_SETUP: Duration = Duration::from_secs(30);

pub type Inbox = Receiver<Arc<Down>>;

pub struct Control {
    stream: Mutex<TcpStream>,
    pulse: Mutex<Pulse>,
    /// The link's own end, to tell it from the sockets of the fabric.
    pub address: SocketAddr,
}

struct Listener {
    reader: BufReader<TcpStream>,
    /// The wall time and the process's CPU time.
    last_pulse: (Instant, Duration),
}

impl Listener {
    fn has_slept(&mut self) -> bool {
        let cpu = ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from);
        let (then, cpu_then) = std::mem::replace(&mut self.last_pulse, (Instant::now(), cpu));
        cpu.saturating_sub(cpu_then) * ASLEEP_BELOW < then.elapsed()
    }
}

impl Control {
    /// Reaches the console, waits for its orders and starts the guard. Gives an inbox per thread.
    /// `prepare` runs while the rank still has only one thread.
    pub fn connect(
        hello: &Hello,
        prepare: impl FnOnce(&Setup),
    ) -> Result<(Arc<Control>, Setup, Vec<Inbox>)> {
        let stream = dial::console(hello)?;
        stream.set_read_timeout(Some(SILENCE_BEFORE_SETUP))?;
        let (reader, address) = (BufReader::new(stream.try_clone()?), stream.local_addr()?);
        let mut listener = Listener { reader, last_pulse: (Instant::now(), Duration::ZERO) };
        crash::report_to(stream.try_clone()?);
        let control =
            Arc::new(Control { stream: Mutex::new(stream), pulse: Mutex::default(), address });
        control.write(hello);

        let Down::Setup(setup) = control.next(&mut listener) else {
            bail!("expected the setup first")
        };
        prepare(&setup);
        listener.reader.get_ref().set_read_timeout(Some(setup.silence_limit))?;
        let (senders, inboxes) = (0..setup.threads).map(|_| channel()).unzip();
        let (guard, spare_cpus) = (control.clone(), setup.spare_cpus.clone());
        std::thread::Builder::new().name("control".into()).spawn(move || {
            // Failing that, it only wakes on a measuring core now and then.
            let _ = host::bind_thread(&spare_cpus);
            guard.forward(listener, senders)
        })?;
        Ok((control, *setup, inboxes))
    }

    fn forward(&self, mut listener: Listener, inboxes: Vec<Sender<Arc<Down>>>) -> ! {
        loop {
            let message = Arc::new(self.next(&mut listener));
            match &*message {
                Down::Run(job) => self.begin(job),
                Down::Finish => crash::dismiss(),
                _ => {}
            }
            // A thread that has finished needs no more orders.
            inboxes.iter().for_each(|inbox| drop(inbox.send(message.clone())));
        }
    }

    /// The next message that is not a ping.
    fn next(&self, listener: &mut Listener) -> Down {
        loop {
            let mut line = String::new();
            let read = (&mut listener.reader).take(DOWN_FRAME_BYTES as u64).read_line(&mut line);
            match read.ok().and_then(|_| serde_json::from_str(&line).ok()) {
                Some(Down::Ping) => {
                    self.send(&Up::Pulse(Pulse { asleep: listener.has_slept(), ..self.pulse() }))
                }
                Some(Down::RollCall) => self.send(&Up::Present),
                Some(message) => return message,
                None => end_now(),
            }
        }
    }

    pub fn send(&self, message: &Up) {
        self.write(message);
    }

    fn write(&self, message: &impl Serialize) {
        let line = serde_json::to_string(message).expect("messages are plain data") + "\n";
        let mut stream = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        if stream.write_all(line.as_bytes()).is_err() {
            end_now();
        }
    }

    fn pulse(&self) -> Pulse {
        self.pulse.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What goes wrong before the job's first batch belongs to its first point.
    fn begin(&self, job: &Job) {
        let mut pulse = self.pulse.lock().unwrap_or_else(PoisonError::into_inner);
        let point = job.points.first().map(|point| point.id);
        *pulse = Pulse { jobs: pulse.jobs + 1, point, ..Pulse::default() };
        crash::now_in(point);
    }

    /// Notes progress for the console's watchdog.
    pub fn step(&self, point: Option<usize>, expected: Duration) {
        let mut pulse = self.pulse.lock().unwrap_or_else(PoisonError::into_inner);
        *pulse = Pulse { steps: pulse.steps + 1, point, expected, ..*pulse };
        crash::now_in(pulse.point);
    }

    /// Reports a fatal error and waits for the guard to end the rank.
    pub fn fail(&self, kind: FailureKind, message: String) -> ! {
        self.send(&Up::Failed { kind, point: self.pulse().point, message });
        loop {
            std::thread::park();
        }
    }
}

/// Ends the process without exit handlers, which could wait for a peer that is gone.
#[allow(unsafe_code)]
fn end_now() -> ! {
    // One thread does it: the other could be stopped halfway through.
    static ENDING: Mutex<()> = Mutex::new(());
    let _alone = ENDING.lock();
    leftovers::stop_the_main_thread();
    leftovers::remove_all();
    // SAFETY: `_exit` may be called at any time, from any thread.
    unsafe { libc::_exit(1) }
}
