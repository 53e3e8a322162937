//! Works out from a system call's number and arguments which files it uses.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::libc::{self, c_int, c_long};
use nix::unistd::Pid;

use super::access::Access;
use crate::sys::cargo::real_path;

/// The kernel's `AUDIT_ARCH_*` value for this machine. A 32-bit program numbers its system calls differently.
const OWN_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
const EXIT_STAGE: u8 = 2;
/// The C library asks this cache of user names first, whether or not the machine has one.
const NAME_CACHE_SOCKET: &str = "/var/run/nscd/socket";
const WORKING_FOLDER: u64 = libc::AT_FDCWD as u64;
/// The `libc` crate does not name this call on every architecture that has it.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The kernel's `struct ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
pub(super) struct SystemCallInfo {
    stage: u8,
    architecture: u32,
    pointers: [u64; 2],
    /// This is the call's number on entry, and its result on exit.
    number_or_result: i64,
    args: [u64; 6],
}

/// A system call that has begun. Its paths are read before it runs, since it may change what they mean.
pub(super) enum PendingCall {
    Read(PathBuf),
    Execute(PathBuf),
    /// Each path, and whether it existed before the call.
    Write(Vec<(PathBuf, bool)>),
    /// What the call does, whatever its result.
    Certain(Access),
}

/// A call that cannot be followed, or whose arguments cannot be read.
struct Opaque;

type Decoded<T> = Result<T, Opaque>;

/// A thread that is stopped at the start of a system call.
struct Caller(Pid);

impl SystemCallInfo {
    /// Returns `None` at the start of a call.
    pub(super) fn result(&self) -> Option<Result<(), Errno>> {
        match self.number_or_result {
            _ if self.stage != EXIT_STAGE => None,
            error @ -4095..0 => Some(Err(Errno::from_raw(-error as i32))),
            _ => Some(Ok(())),
        }
    }
}

impl PendingCall {
    /// Returns `None` for a call that uses no path and no server.
    pub(super) fn decode(thread: Pid, info: &SystemCallInfo) -> Option<Self> {
        if info.architecture != OWN_ARCHITECTURE {
            return Some(Self::Certain(Access::Unknown));
        }
        Caller(thread)
            .decode(info.number_or_result, info.args)
            .unwrap_or(Some(Self::Certain(Access::Unknown)))
    }

    pub(super) fn finish(self, result: Result<(), Errno>) -> Vec<Access> {
        let exists = !matches!(result, Err(Errno::ENOENT | Errno::ENOTDIR));
        match self {
            Self::Execute(path) if result.is_ok() => vec![Access::Execute(path)],
            Self::Read(path) | Self::Execute(path) => vec![Access::Read { path, exists }],
            Self::Write(paths) => {
                // A write that fails, such as making a folder that is there already, only asks about its path.
                let access = |(path, existed)| match result {
                    Ok(()) => Access::Write { path, existed },
                    Err(_) => Access::Read { path, exists: existed },
                };
                paths.into_iter().map(access).collect()
            }
            Self::Certain(access) => vec![access],
        }
    }
}

impl Caller {
    fn decode(&self, number: c_long, args: [u64; 6]) -> Decoded<Option<PendingCall>> {
        let [first, second, third, fourth, ..] = args;
        let call = match number {
            libc::SYS_openat => self.open(first, second, third)?,
            libc::SYS_openat2 => {
                let flags = u64::from_ne_bytes(*self.memory(third)?.first_chunk().ok_or(Opaque)?);
                self.open(first, second, flags)?
            }
            libc::SYS_newfstatat
            | libc::SYS_statx
            | libc::SYS_faccessat
            | libc::SYS_faccessat2
            | libc::SYS_readlinkat => self.path(first, second)?.map(PendingCall::Read),
            libc::SYS_chdir => self.path(WORKING_FOLDER, first)?.map(PendingCall::Read),
            libc::SYS_getdents64 => Some(PendingCall::Certain(Access::List(self.descriptor(first)?))),
            libc::SYS_execve => self.path(WORKING_FOLDER, first)?.map(PendingCall::Execute),
            libc::SYS_mkdirat
            | libc::SYS_mknodat
            | libc::SYS_unlinkat
            | libc::SYS_fchmodat
            | libc::SYS_fchownat
            | libc::SYS_utimensat => self.write(&[(first, second)])?,
            libc::SYS_truncate => self.write(&[(WORKING_FOLDER, first)])?,
            libc::SYS_symlinkat => self.write(&[(second, third)])?,
            // The source of a link counts as written, since it can be changed through the new name.
            SYS_RENAMEAT | libc::SYS_renameat2 | libc::SYS_linkat => {
                self.write(&[(first, second), (third, fourth)])?
            }
            libc::SYS_connect | libc::SYS_bind => {
                let address = self.memory(second)?;
                let is_name_cache =
                    address.get(2..).unwrap_or_default().starts_with(NAME_CACHE_SOCKET.as_bytes());
                if is_name_cache { None } else { Some(PendingCall::Certain(Access::Network)) }
            }
            libc::SYS_execveat | libc::SYS_io_uring_setup | libc::SYS_mount | libc::SYS_chroot => {
                return Err(Opaque);
            }
            _ => self.decode_old_call(number, args)?,
        };
        Ok(call)
    }

    /// Decodes the calls that newer architectures have replaced with those whose names end in `at`.
    #[cfg(target_arch = "x86_64")]
    fn decode_old_call(&self, number: c_long, args: [u64; 6]) -> Decoded<Option<PendingCall>> {
        let [first, second, ..] = args;
        match number {
            libc::SYS_open => self.open(WORKING_FOLDER, first, second),
            libc::SYS_stat | libc::SYS_lstat | libc::SYS_access | libc::SYS_readlink => {
                Ok(self.path(WORKING_FOLDER, first)?.map(PendingCall::Read))
            }
            libc::SYS_getdents => self.decode(libc::SYS_getdents64, args),
            libc::SYS_creat
            | libc::SYS_mkdir
            | libc::SYS_mknod
            | libc::SYS_rmdir
            | libc::SYS_unlink
            | libc::SYS_chmod
            | libc::SYS_chown
            | libc::SYS_lchown
            | libc::SYS_utime
            | libc::SYS_utimes => self.write(&[(WORKING_FOLDER, first)]),
            libc::SYS_symlink => self.write(&[(WORKING_FOLDER, second)]),
            libc::SYS_rename | libc::SYS_link => {
                self.write(&[(WORKING_FOLDER, first), (WORKING_FOLDER, second)])
            }
            _ => Ok(None),
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn decode_old_call(&self, _: c_long, _: [u64; 6]) -> Decoded<Option<PendingCall>> {
        Ok(None)
    }

    fn open(&self, folder: u64, name: u64, flags: u64) -> Decoded<Option<PendingCall>> {
        let flags = flags as c_int;
        // A file that is made with `O_TMPFILE` has no name, and its path is only that of a folder.
        let is_nameless = flags & libc::O_TMPFILE == libc::O_TMPFILE;
        if flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) == libc::O_RDONLY || is_nameless {
            Ok(self.path(folder, name)?.map(PendingCall::Read))
        } else {
            self.write(&[(folder, name)])
        }
    }

    fn write(&self, targets: &[(u64, u64)]) -> Decoded<Option<PendingCall>> {
        let mut paths = Vec::new();
        for &(folder, name) in targets {
            if let Some(path) = self.path(folder, name)? {
                let existed = path.symlink_metadata().is_ok();
                // Links such as `/dev/stderr` lead somewhere else for the tracer than for the caller.
                let is_per_process = path.starts_with("/dev") || path.starts_with("/proc");
                paths.push((if is_per_process { path } else { real_path(&path) }, existed));
            }
        }
        Ok(Some(PendingCall::Write(paths)))
    }

    /// Returns `None` if the call names no path, and is about a file that is already open.
    fn path(&self, folder: u64, address: u64) -> Decoded<Option<PathBuf>> {
        if address == 0 {
            return Ok(None);
        }
        let memory = self.memory(address)?;
        let name = Path::new(OsStr::from_bytes(&memory[..memchr::memchr(0, &memory).ok_or(Opaque)?]));
        if name.as_os_str().is_empty() {
            return Ok(None);
        }
        let start = if name.is_absolute() { PathBuf::new() } else { self.descriptor(folder)? };
        Ok(Some(start.join(name).components().collect()))
    }

    fn descriptor(&self, number: u64) -> Decoded<PathBuf> {
        let link = match number as c_int {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            number => format!("/proc/{}/fd/{number}", self.0),
        };
        fs::read_link(link).or(Err(Opaque))
    }

    /// Reads as much as the longest path. The result is shorter if the caller's memory ends first.
    fn memory(&self, address: u64) -> Decoded<Vec<u8>> {
        let mut bytes = vec![0; libc::PATH_MAX as usize];
        let memory = File::open(format!("/proc/{}/mem", self.0));
        let length = memory.and_then(|memory| memory.read_at(&mut bytes, address)).or(Err(Opaque))?;
        bytes.truncate(length);
        Ok(bytes)
    }
}
