//! A real PostgreSQL in a temporary folder. `cargo xtask` uses this file too.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid};
use tempfile::TempDir;

pub const USER: &str = "team";
const START_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Postgres {
    folder: TempDir,
    /// The user that runs the server if the tests run as root, which PostgreSQL refuses to be.
    owner: Option<User>,
    pub port: u16,
    /// Each server has its own password, so that a leftover process of another test cannot use it.
    pub password: String,
    settings: Vec<String>,
    process: Option<Child>,
}

/// Finds one of the server's programs, which neither Debian nor Homebrew puts on `PATH`.
pub fn program(name: &str) -> Option<PathBuf> {
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|version| version.path().join("bin"));
    let brew = ["/opt/homebrew", "/usr/local"].map(|prefix| Path::new(prefix).join("opt/postgresql@17/bin"));
    let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH")?).collect();
    debian
        .chain(brew)
        .chain(on_path)
        .find(|folder| folder.join("initdb").exists())
        .map(|folder| folder.join(name))
}

/// Finds PgBouncer, which Debian puts in a folder that is only on root's `PATH`.
pub fn pgbouncer() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    folders.map(|folder| folder.join("pgbouncer")).find(|file| file.is_file())
}

/// Picks a port for a server. The kernel hands out only higher ones, so no other socket gets it during a restart.
pub fn random_port() -> u16 {
    fastrand::u16(12_000..32_000)
}

impl Postgres {
    /// Creates a server, but does not start it. `login` is an authentication method of `pg_hba.conf`.
    pub fn new(login: &str) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let owner = if geteuid().is_root() { User::from_name("nobody")? } else { None };
        chown(folder.path(), owner.as_ref().map(|user| user.uid.as_raw()), None)?;
        let password = format!("secret{}", fastrand::u64(..));
        let server = Self { folder, owner, port: 0, password, settings: Vec::new(), process: None };
        server.add_file("password", server.password.as_bytes())?;
        let mut initdb = server.command_as_owner(&installed("initdb")?);
        initdb.args([
            "--no-sync",
            "--no-locale",
            "--encoding=UTF8",
            "--pwfile=password",
            "-U",
            USER,
            "-A",
            login,
            "data",
        ]);
        output_of(&mut initdb)?;
        Ok(server)
    }

    /// The folder that holds the server's files and its socket.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Adds a setting, which applies from the next start.
    pub fn set(&mut self, setting: &str) {
        self.settings.push(format!("--{setting}"));
    }

    /// Writes a file that only the server can read, and returns its path.
    pub fn add_file(&self, name: &str, contents: &[u8]) -> io::Result<PathBuf> {
        let path = self.folder.path().join(name);
        fs::write(&path, contents)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        chown(&path, self.owner.as_ref().map(|user| user.uid.as_raw()), None)?;
        Ok(path)
    }

    /// Starts the server, and returns once it accepts connections. A restart keeps the same port.
    pub fn start(&mut self) -> io::Result<()> {
        let is_first_start = self.port == 0;
        let began = Instant::now();
        while began.elapsed() < START_TIMEOUT {
            let is_running = match &mut self.process {
                Some(child) => child.try_wait()?.is_none(),
                None => false,
            };
            if !is_running {
                if is_first_start {
                    self.port = random_port();
                }
                self.process = Some(self.spawn()?);
            }
            std::thread::sleep(Duration::from_millis(20));
            let state =
                fs::read_to_string(self.folder.path().join("data/postmaster.pid")).unwrap_or_default();
            if state.contains("\nready") {
                return Ok(());
            }
        }
        Err(io::Error::other(format!("PostgreSQL does not start:\n{}", self.log())))
    }

    /// Stops the server as a crash would. It recovers from its log at the next start.
    pub fn stop(&mut self) {
        if let Some(mut child) = self.process.take()
            && let Ok(None) = child.try_wait()
        {
            let _ = kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGQUIT);
            let _ = child.wait();
        }
    }

    /// Returns the URL that reaches the server through `port`, which is its own or a proxy's.
    pub fn url(&self, port: u16) -> String {
        format!("postgres://{USER}:{}@127.0.0.1:{port}/postgres", self.password)
    }

    pub fn psql(&self, statements: &str) -> io::Result<Command> {
        let mut psql = Command::new(installed("psql")?);
        psql.args(["-XAtq", &self.url(self.port), "-c", statements]).stdin(Stdio::null());
        Ok(psql)
    }

    pub fn sql(&self, statements: &str) -> io::Result<String> {
        output_of(&mut self.psql(statements)?)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// Prepares a command that runs in the server's folder, and as the server's user.
    pub fn command_as_owner(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env("LC_ALL", "C");
        if let Some(user) = &self.owner {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    fn spawn(&self) -> io::Result<Child> {
        let log = File::options().create(true).append(true).open(self.folder.path().join("log"))?;
        let mut postgres = self.command_as_owner(&installed("postgres")?);
        postgres
            .args(["-D", "data", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-k"])
            .arg(self.folder.path());
        postgres
            .arg("--shared_buffers=16MB")
            .args(&self.settings)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn installed(name: &str) -> io::Result<PathBuf> {
    program(name).ok_or_else(|| io::Error::other("there is no PostgreSQL: run `cargo xtask programs`"))
}

fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
