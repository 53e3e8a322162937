//! Runs `cargo marshal top` on a pseudo-terminal, and reads what it shows.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, ensure};
use nix::pty::{Winsize, openpty};
use nix::unistd::Pid;

use crate::sandbox::{Sandbox, pid};

/// The escape sequence with which `top` gives the screen back.
const LEAVE_SCREEN: &str = "\x1b[?1049l";

pub struct TopScreen {
    top: Child,
    keyboard: File,
    window: Winsize,
    reader: JoinHandle<Vec<u8>>,
}

impl TopScreen {
    pub fn open(sandbox: &Sandbox, window: Winsize) -> Result<Self> {
        let pair = openpty(&window, None)?;
        let mut command = sandbox.command("setsid");
        command.arg("--ctty").arg(sandbox.marshal("").get_program()).arg("top");
        command.env("TERM", "xterm").env("HOME", sandbox.join("")).env_remove("NO_COLOR");
        let top = command
            .stdin(pair.slave.try_clone()?)
            .stdout(pair.slave)
            .spawn()
            .context("cannot start `top`")?;
        let keyboard = File::from(pair.master);
        let mut screen = keyboard.try_clone()?;
        let reader = std::thread::spawn(move || {
            let mut written = Vec::new();
            // The read ends in an error when `top` has closed the terminal.
            let _ = screen.read_to_end(&mut written);
            written
        });
        Ok(Self { top, keyboard, window, reader })
    }

    pub fn pid(&self) -> Pid {
        pid(&self.top)
    }

    /// Quits `top`, and returns the last screen that it drew.
    pub fn close(mut self) -> Result<vt100::Screen> {
        self.keyboard.write_all(b"q")?;
        ensure!(self.top.wait()?.success(), "`top` failed");
        let written = self.reader.join().map_err(|_| anyhow!("the screen could not be read"))?;
        let written = String::from_utf8_lossy(&written);
        let (drawn, _) = written.split_once(LEAVE_SCREEN).context("`top` did not give the screen back")?;
        let (rows, columns) = (self.window.ws_row.try_into()?, self.window.ws_col.try_into()?);
        let mut terminal = vt100::Parser::new(rows, columns, 0);
        terminal.process(drawn.as_bytes());
        Ok(terminal.screen().clone())
    }
}
