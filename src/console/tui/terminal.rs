//! The terminal: taking it, waiting on it, and giving it back.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use crossterm::cursor::Show;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::execute;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg, raise};
use nix::sys::termios::{SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use signal_hook::consts::SIGWINCH;

use super::job_control::JobControl;
use super::update::Input;

/// With a timeout of zero, crossterm does not look for input at all.
const READ_TIME: Duration = Duration::from_millis(2);
/// Enough for a frame to go out in one write.
const FRAME_BYTES: usize = 64 << 10;
/// How often a job in the background looks whether it has the terminal again.
const IN_BACKGROUND: Duration = Duration::from_millis(200);

/// Whether the terminal has to be restored. The panic hook reads it too.
static TAKEN: AtomicBool = AtomicBool::new(false);

/// The bytes sent since the last frame was counted.
static SENT: AtomicUsize = AtomicUsize::new(0);

struct Counted;

impl Write for Counted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect(|count| _ = SENT.fetch_add(*count, Ordering::Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Ends a wait from another thread.
#[derive(Clone)]
pub struct Bell(Arc<UnixStream>);

impl Bell {
    pub fn ring(&self) {
        // If its socket is full it is ringing already, and if that is closed nobody waits.
        let _ = (&*self.0).write(&[0]);
    }
}

pub struct Terminal {
    keyboard: File,
    bell: Bell,
    rung: UnixStream,
    job_control: JobControl,
    /// `None` from Ctrl-Z until the job is in the foreground again.
    canvas: Option<ratatui::Terminal<CrosstermBackend<BufWriter<Counted>>>>,
    size: (u16, u16),
}

impl Terminal {
    pub fn open() -> io::Result<Terminal> {
        let (bell, rung) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        rung.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(SIGWINCH, bell.try_clone()?)?;
        let job_control = JobControl::new(&bell)?;
        let bell = Bell(Arc::new(bell));
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let (report, bell) = (std::panic::take_hook(), bell.clone());
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
                bell.ring();
            }));
        });
        // The same choice as crossterm's.
        let keyboard = match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open("/dev/tty")?,
        };
        Ok(Terminal { keyboard, bell, rung, job_control, canvas: None, size: (0, 0) })
    }

    pub fn bell(&self) -> Bell {
        self.bell.clone()
    }

    fn take(&mut self) -> io::Result<()> {
        TAKEN.store(true, Ordering::SeqCst);
        self.job_control.catch();
        terminal::enable_raw_mode()?;
        // Otherwise half an escape sequence blocks the read until the next key.
        let mut modes = tcgetattr(&self.keyboard)?;
        modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 0;
        tcsetattr(&self.keyboard, SetArg::TCSANOW, &modes)?;
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        let output = BufWriter::with_capacity(FRAME_BYTES, Counted);
        self.canvas = Some(ratatui::Terminal::new(CrosstermBackend::new(output))?);
        self.size = terminal::size()?;
        Ok(())
    }

    fn give_back(&mut self) {
        if let Some(mut canvas) = self.canvas.take()
            && canvas.show_cursor().is_err()
        {
            // Its `drop` would report the error with `eprintln!`, which panics on a dead terminal.
            std::mem::forget(canvas);
        }
        restore();
        self.job_control.release();
    }

    /// Stops the whole job, as Ctrl-Z does outside raw mode.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.give_back();
        Ok(killpg(getpgrp(), Signal::SIGTSTP)?)
    }

    /// Gives the bytes that the frame took.
    pub fn draw(&mut self, view: impl FnOnce(&mut Frame)) -> io::Result<usize> {
        if let Some(canvas) = &mut self.canvas {
            canvas.draw(view)?;
        }
        Ok(SENT.swap(0, Ordering::Relaxed))
    }

    /// Sleeps until a key, a resize, the bell or the timeout. A terminal that has hung up is an error.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<Vec<Input>> {
        if self.canvas.is_none() {
            if tcgetpgrp(&self.keyboard).is_ok_and(|foreground| foreground != getpgrp()) {
                std::thread::sleep(IN_BACKGROUND);
                return Ok(Vec::new());
            }
            self.take()?;
            return Ok(vec![Input::Exposed]);
        }
        let mut inputs = Vec::new();
        let has_keys = self.keys_arrive_within(timeout)?;
        if !TAKEN.load(Ordering::SeqCst) {
            return Err(io::Error::other("another thread has panicked"));
        }
        if self.job_control.must_stop() {
            self.give_back();
            raise(Signal::SIGTSTP)?;
            return Ok(inputs);
        }
        // After SIGSTOP a shell has set its own modes, so the next wait takes the terminal anew.
        if self.job_control.was_continued() {
            self.give_back();
            return Ok(inputs);
        }
        if has_keys {
            while event::poll(READ_TIME)? {
                if let Event::Key(mut key) = event::read()? {
                    // Over a slow link, Esc and the next key arrive together and look like this.
                    if key.modifiers.contains(KeyModifiers::ALT) {
                        key.modifiers.remove(KeyModifiers::ALT);
                        inputs.push(Input::Key(KeyCode::Esc.into()));
                    }
                    inputs.push(Input::Key(key));
                }
            }
        }
        let size = terminal::size()?;
        if std::mem::replace(&mut self.size, size) != size {
            inputs.push(Input::Exposed);
        }
        Ok(inputs)
    }

    /// crossterm's own wait does not report a hang-up, and spins through its last millisecond.
    fn keys_arrive_within(&self, timeout: Option<Duration>) -> io::Result<bool> {
        let millis =
            |time: Duration| u16::try_from(time.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
        let mut watched =
            [self.keyboard.as_fd(), self.rung.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut watched, PollTimeout::from(timeout.map(millis))) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(error) => return Err(error.into()),
        }
        if watched[1].any() == Some(true) {
            let _ = (&self.rung).read(&mut [0; 64]);
        }
        match watched[0].revents() {
            Some(PollFlags::POLLIN) => Ok(true),
            Some(none) if none.is_empty() => Ok(false),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.give_back();
    }
}

fn restore() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // These fail only on a terminal that is gone.
        let _ = execute!(io::stdout(), LeaveAlternateScreen, Show);
        let _ = terminal::disable_raw_mode();
    }
}
