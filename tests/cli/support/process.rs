use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;

use super::{eventually, until};

/// A command in a process group of its own, which ends with the test.
pub struct Process {
    child: Child,
    stdout: File,
    stderr: File,
}

#[derive(Debug)]
pub struct Done {
    pub status: ExitStatus,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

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

    #[track_caller]
    pub fn until_it_says(&self, words: &str) {
        until(words, || {
            [&self.stdout, &self.stderr].iter().any(|file| text(&contents(file)).contains(words))
        });
    }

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
        assert_eq!(self.status.code(), Some(code), "{}", self.all());
        self
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn dies_by(self, signal: Signal) -> Self {
        assert_eq!(self.status.signal(), Some(signal as i32), "{}", self.all());
        self
    }

    /// On stderr.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "stderr lacks {words:?}\n{}", self.all());
        self
    }

    /// Somewhere on stdout.
    #[track_caller]
    pub fn shows(self, words: &str) -> Self {
        assert!(self.stdout.contains(words), "stdout lacks {words:?}\n{}", self.all());
        self
    }

    /// All of stdout.
    #[track_caller]
    pub fn prints(self, exactly: &str) -> Self {
        assert_eq!(self.stdout, exactly, "{}", self.all());
        self
    }

    #[track_caller]
    pub fn never_mentions(self, words: &str) -> Self {
        assert!(
            !self.stdout.contains(words) && !self.stderr.contains(words),
            "{words:?} is in\n{}",
            self.all()
        );
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|cause| panic!("{cause}\n{}", self.all()))
    }

    fn all(&self) -> String {
        format!("{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

pub fn signal(pid: i32, sent: Signal) {
    kill(Pid::from_raw(pid), sent).unwrap();
}

/// A zombie is not, however long an orphan's adopter takes to reap it.
pub fn is_alive(pid: i32) -> bool {
    state(pid).is_some_and(|state| state != b'Z')
}

pub fn state(pid: i32) -> Option<u8> {
    listed(pid, "stat=").bytes().next()
}

pub fn parent(pid: i32) -> i32 {
    listed(pid, "ppid=").parse().unwrap()
}

/// Of a process that has had less than a minute.
pub fn cpu_seconds(pid: i32) -> u64 {
    listed(pid, "time=").rsplit(':').next().unwrap().parse::<f64>().unwrap() as u64
}

fn listed(pid: i32, field: &str) -> String {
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
