//! Running a command in a test, and checking its output and exit status.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::{eventually, until};

/// A running command. It has a process group of its own, which is killed when this value is dropped.
pub struct Process {
    child: Child,
    stdout: File,
    stderr: File,
}

/// A command that has ended. Each check returns it again, so that checks can be chained.
#[derive(Debug)]
pub struct Done {
    pub status: ExitStatus,
    /// The raw stdout.
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

/// Starts a `Command` with its output captured.
pub trait Finish {
    fn start(&mut self) -> Process;

    #[track_caller]
    fn finish(&mut self) -> Done {
        self.start().finish()
    }
}

impl Finish for Command {
    fn start(&mut self) -> Process {
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        Process { child: self.process_group(0).spawn().unwrap(), stdout, stderr }
    }
}

impl Process {
    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn signal(&self, sent: Signal) {
        signal(self.pid(), sent);
    }

    pub fn signal_group(&self, sent: Signal) {
        killpg(Pid::from_raw(self.pid()), sent).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits until stdout or stderr contains the words.
    #[track_caller]
    pub fn until_it_says(&self, words: &str) {
        until(words, || {
            [&self.stdout, &self.stderr].iter().any(|file| text(&contents(file)).contains(words))
        });
    }

    /// Waits for the command to end, and checks that it did not panic.
    #[track_caller]
    pub fn finish(&mut self) -> Done {
        let status = eventually("the command ends", || self.child.try_wait().unwrap());
        let bytes = contents(&self.stdout);
        let done = Done { status, stdout: text(&bytes), bytes, stderr: text(&contents(&self.stderr)) };
        assert!(!done.stderr.contains("panicked"), "{done:#?}");
        done
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = killpg(Pid::from_raw(self.pid()), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}", self.transcript());
        self
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn dies_by(self, signal: Signal) -> Self {
        assert_eq!(self.status.signal(), Some(signal as i32), "{}", self.transcript());
        self
    }

    /// Checks that stderr contains the words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "stderr lacks {words:?}\n{}", self.transcript());
        self
    }

    /// Checks that stdout contains the words.
    #[track_caller]
    pub fn shows(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "stdout lacks {words:?}\n{}", self.transcript());
        self
    }

    /// Checks the whole of stdout.
    #[track_caller]
    pub fn prints(self, exactly: &str) -> Self {
        assert_eq!(self.stdout, exactly, "{}", self.transcript());
        self
    }

    /// Checks that neither stdout nor stderr contains the words.
    #[track_caller]
    pub fn never_mentions(self, words: &str) -> Self {
        assert!(
            !self.stdout.contains(words) && !self.stderr.contains(words),
            "{words:?} is in\n{}",
            self.transcript()
        );
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|cause| panic!("{cause}\n{}", self.transcript()))
    }

    fn transcript(&self) -> String {
        format!("{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

pub fn signal(pid: i32, sent: Signal) {
    kill(Pid::from_raw(pid), sent).unwrap();
}

/// Counts a zombie as dead, since the process that adopts an orphan may be slow to reap it.
pub fn is_alive(pid: i32) -> bool {
    state(pid).is_some_and(|state| state != b'Z')
}

/// Returns the letter that `ps` shows for the process, such as `T` if it is stopped.
pub fn state(pid: i32) -> Option<u8> {
    ps_field(pid, "stat=").bytes().next()
}

pub fn parent(pid: i32) -> i32 {
    ps_field(pid, "ppid=").parse().unwrap()
}

/// Returns the CPU time of a process that has used less than a minute.
pub fn cpu_seconds(pid: i32) -> u64 {
    ps_field(pid, "time=").rsplit(':').next().unwrap().parse::<f64>().unwrap() as u64
}

fn ps_field(pid: i32, field: &str) -> String {
    text(Command::new("ps").args(["-o", field, "-p", &pid.to_string()]).output().unwrap().stdout.trim_ascii())
}

fn contents(file: &File) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    bytes
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
