//! The terminal: taking it, waiting on it, and giving it back.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout};
use std::os::fd::AsFd;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crossterm::cursor::Show;
use crossterm::event::{self, Event};
use crossterm::execute;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::sys::termios::{SetArg, SpecialCharacterIndices, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

use super::update::Input;

/// With a timeout of zero, crossterm does not look for input at all.
const READ_TIME: Duration = Duration::from_millis(2);
/// Enough for a frame to go out in one write.
const FRAME_BYTES: usize = 64 << 10;

/// Whether the terminal has to be restored. The panic hook reads it too.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    keyboard: File,
    /// `None` from Ctrl-Z until the job is in the foreground again.
    canvas: Option<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    size: (u16, u16),
}

impl Screen {
    pub fn open() -> io::Result<Screen> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        // The same choice as crossterm's.
        let keyboard = match io::stdin().is_terminal() {
            true => io::stdin().as_fd().try_clone_to_owned()?.into(),
            false => File::open("/dev/tty")?,
        };
        Ok(Screen { keyboard, canvas: None, size: (0, 0) })
    }

    fn take(&mut self) -> io::Result<()> {
        TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        // Otherwise half an escape sequence blocks the read until the next key.
        let mut modes = tcgetattr(&self.keyboard)?;
        modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 0;
        tcsetattr(&self.keyboard, SetArg::TCSANOW, &modes)?;
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        let output = BufWriter::with_capacity(FRAME_BYTES, io::stdout());
        self.canvas = Some(Terminal::new(CrosstermBackend::new(output))?);
        self.size = terminal::size()?;
        // The first call installs the handler through which a resize ends a wait.
        event::poll(Duration::ZERO).map(drop)
    }

    fn give_back(&mut self) {
        if let Some(mut canvas) = self.canvas.take()
            && canvas.show_cursor().is_err()
        {
            // Its `drop` would report the error with `eprintln!`, which panics on a dead terminal.
            std::mem::forget(canvas);
        }
        restore();
    }

    /// Stops the whole job, as Ctrl-Z does outside raw mode.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.give_back();
        Ok(killpg(getpgrp(), Signal::SIGTSTP)?)
    }

    pub fn draw(&mut self, view: impl FnOnce(&mut Frame)) -> io::Result<()> {
        match &mut self.canvas {
            // A frame would garble the report of a panic on another thread.
            Some(canvas) if TAKEN.load(Ordering::SeqCst) => canvas.draw(view).map(drop),
            _ => Ok(()),
        }
    }

    /// Sleeps until a key, a resize or the timeout. A terminal that has hung up is an error.
    pub fn wait(&mut self, timeout: Duration) -> io::Result<Vec<Input>> {
        if self.canvas.is_none() {
            if tcgetpgrp(&self.keyboard).is_ok_and(|foreground| foreground != getpgrp()) {
                std::thread::sleep(timeout);
                return Ok(Vec::new());
            }
            self.take()?;
            return Ok(vec![Input::Exposed]);
        }
        let mut inputs = Vec::new();
        if self.keys_arrive_within(timeout)? {
            while event::poll(READ_TIME)? {
                if let Event::Key(key) = event::read()? {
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
    fn keys_arrive_within(&self, timeout: Duration) -> io::Result<bool> {
        let millis = u16::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
        let mut keyboard = [PollFd::new(self.keyboard.as_fd(), PollFlags::POLLIN)];
        match poll(&mut keyboard, PollTimeout::from(millis)) {
            Ok(0) | Err(Errno::EINTR) => Ok(false),
            Ok(_) if keyboard[0].revents() == Some(PollFlags::POLLIN) => Ok(true),
            Ok(_) => Err(io::ErrorKind::BrokenPipe.into()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Drop for Screen {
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
