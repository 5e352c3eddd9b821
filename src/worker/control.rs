//! The rank's end of the control link, and the guard that ends the rank when the link is lost.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::{host, leftovers};
use crate::model::VERSION;
use crate::model::protocol::{
    ADDRESS_VARIABLE, Down, Greeting, Hello, Pulse, Setup, TOKEN_VARIABLE, Up,
};
use crate::model::result::FailureKind;

const CONNECT_LIMIT: Duration = Duration::from_secs(2);
/// The console pings every second from the moment it accepts a rank.
const SILENCE_BEFORE_SETUP: Duration = Duration::from_secs(30);

pub type Inbox = Receiver<Arc<Down>>;

pub struct Control {
    stream: Mutex<TcpStream>,
    pulse: Mutex<Pulse>,
}

impl Control {
    /// Dials the console, waits for its orders and starts the guard. Gives an inbox per thread.
    pub fn connect(hello: &Hello) -> Result<(Arc<Control>, Setup, Vec<Inbox>)> {
        let variable = |name| {
            std::env::var(name)
                .with_context(|| format!("{name} is not set: `fabscope run` starts this"))
        };
        let address = variable(ADDRESS_VARIABLE)?;
        let stream = TcpStream::connect_timeout(&address.parse()?, CONNECT_LIMIT)
            .with_context(|| format!("{} cannot reach the console at {address}", hello.host))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(SILENCE_BEFORE_SETUP))?;
        let mut reader = BufReader::new(stream.try_clone()?);
        let control = Arc::new(Control { stream: Mutex::new(stream), pulse: Mutex::default() });
        control.write(&Greeting { token: variable(TOKEN_VARIABLE)?, version: VERSION.into() });
        control.write(hello);

        let Down::Setup(setup) = control.next(&mut reader) else {
            bail!("expected the setup first")
        };
        reader.get_ref().set_read_timeout(Some(setup.silence_limit))?;
        let (senders, inboxes) = (0..setup.threads).map(|_| channel()).unzip();
        let (guard, spare_cpus) = (control.clone(), setup.spare_cpus.clone());
        std::thread::Builder::new().name("control".into()).spawn(move || {
            // Failing that, it only wakes on a measuring core now and then.
            let _ = host::bind_thread(&spare_cpus);
            guard.forward(reader, senders)
        })?;
        Ok((control, *setup, inboxes))
    }

    fn forward(&self, mut reader: BufReader<TcpStream>, inboxes: Vec<Sender<Arc<Down>>>) -> ! {
        loop {
            let message = Arc::new(self.next(&mut reader));
            // A thread that has finished needs no more orders.
            inboxes.iter().for_each(|inbox| drop(inbox.send(message.clone())));
        }
    }

    /// The next message that is not a ping.
    fn next(&self, reader: &mut BufReader<TcpStream>) -> Down {
        loop {
            let mut line = String::new();
            match reader.read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok()) {
                Some(Down::Ping) => self.send(&Up::Pulse(self.pulse())),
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

    /// Notes progress for the console's watchdog.
    pub fn step(&self, point: Option<usize>, expected: Duration) {
        let mut pulse = self.pulse.lock().unwrap_or_else(PoisonError::into_inner);
        *pulse = Pulse { steps: pulse.steps + 1, point, expected };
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
    leftovers::remove_all();
    // SAFETY: `_exit` may be called at any time, from any thread.
    unsafe { libc::_exit(1) }
}
