//! Works out from a system call's number and arguments which files it is about to use.

use std::ffi::OsStr;
use std::fs;
use std::io::IoSliceMut;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::libc::{self, c_int, c_long};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use self::Effect::{Change, Create, CreateOrChange, Execute, Open, OpenWithStruct, Read};
use self::PathArgument::{At, Name};
use super::access::Access;
use crate::sys::cargo::real_path;

/// The kernel's `AUDIT_ARCH_*` value for this machine. A 32-bit program numbers its system calls differently.
pub(super) const OWN_ARCHITECTURE: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// The `libc` crate does not name these calls on every architecture that has them.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const SYS_FCHMODAT2: c_long = 452;
/// The C library asks this cache of user names first, whether or not the machine has one.
const NAME_CACHE_SOCKET: &str = "/var/run/nscd/socket";
/// Marshal's hook passes these in place of a folder's descriptor, to report what takes no system call with a path.
const VARIABLE_DESCRIPTOR: c_int = -7001;
const WORKING_FOLDER_DESCRIPTOR: c_int = -7002;
/// Most paths are shorter than this, and reading less of another process's memory is quicker.
const USUAL_PATH_BYTES: usize = 256;

/// Which arguments of a call give a path.
#[derive(Clone, Copy)]
enum PathArgument {
    /// The argument with this index is a name, which is relative to the working folder.
    Name(usize),
    /// The argument with this index is a folder's descriptor, and the next is a name in it.
    At(usize),
}

/// What a call does to a path.
#[derive(Clone, Copy)]
enum Effect {
    Read,
    Execute,
    /// The call fails if the path exists.
    Create,
    /// The call fails unless the path exists.
    Change,
    CreateOrChange,
    /// The argument after the path has the flags of `open`.
    Open,
    /// The argument after the path points to those flags.
    OpenWithStruct,
}

#[derive(Clone, Copy)]
enum Call {
    Paths(&'static [(PathArgument, Effect)]),
    ListFolder,
    Connect,
    Trace,
    /// After this call, the process can use files without the tracer seeing which.
    Opaque,
}

/// The source of a link counts as changed, since it can be changed through its new name.
const CALLS: &[(&[c_long], Call)] = &[
    (&[libc::SYS_openat], Call::Paths(&[(At(0), Open)])),
    (&[libc::SYS_openat2], Call::Paths(&[(At(0), OpenWithStruct)])),
    (&[libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_readlinkat], Call::Paths(&[(At(0), Read)])),
    (&[libc::SYS_faccessat, libc::SYS_faccessat2], Call::Paths(&[(At(0), Read)])),
    (&[libc::SYS_chdir], Call::Paths(&[(Name(0), Read)])),
    (&[libc::SYS_execve], Call::Paths(&[(Name(0), Execute)])),
    (&[libc::SYS_mkdirat, libc::SYS_mknodat], Call::Paths(&[(At(0), Create)])),
    (&[libc::SYS_symlinkat], Call::Paths(&[(At(1), Create)])),
    (&[libc::SYS_unlinkat, libc::SYS_fchownat, libc::SYS_utimensat], Call::Paths(&[(At(0), Change)])),
    (&[libc::SYS_fchmodat, SYS_FCHMODAT2], Call::Paths(&[(At(0), Change)])),
    (&[libc::SYS_truncate], Call::Paths(&[(Name(0), Change)])),
    (
        &[SYS_RENAMEAT, libc::SYS_renameat2, libc::SYS_linkat],
        Call::Paths(&[(At(0), Change), (At(2), CreateOrChange)]),
    ),
    (&[libc::SYS_getdents64], Call::ListFolder),
    (&[libc::SYS_ptrace], Call::Trace),
    (&[libc::SYS_connect, libc::SYS_bind], Call::Connect),
    (&[libc::SYS_execveat, libc::SYS_io_uring_setup, libc::SYS_mount, libc::SYS_chroot], Call::Opaque),
];

/// The calls that newer architectures have replaced with those whose names end in `at`.
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: &[(&[c_long], Call)] = &[
    (&[libc::SYS_open], Call::Paths(&[(Name(0), Open)])),
    (&[libc::SYS_creat], Call::Paths(&[(Name(0), CreateOrChange)])),
    (
        &[libc::SYS_stat, libc::SYS_lstat, libc::SYS_access, libc::SYS_readlink],
        Call::Paths(&[(Name(0), Read)]),
    ),
    (&[libc::SYS_mkdir, libc::SYS_mknod], Call::Paths(&[(Name(0), Create)])),
    (&[libc::SYS_symlink], Call::Paths(&[(Name(1), Create)])),
    (
        &[libc::SYS_rmdir, libc::SYS_unlink, libc::SYS_utime, libc::SYS_utimes],
        Call::Paths(&[(Name(0), Change)]),
    ),
    (&[libc::SYS_chmod, libc::SYS_chown, libc::SYS_lchown], Call::Paths(&[(Name(0), Change)])),
    (&[libc::SYS_rename, libc::SYS_link], Call::Paths(&[(Name(0), Change), (Name(1), CreateOrChange)])),
    (&[libc::SYS_getdents], Call::ListFolder),
];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: &[(&[c_long], Call)] = &[];

/// The start of the kernel's `struct ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
pub(super) struct SystemCallInfo {
    stage: u8,
    architecture: u32,
    pointers: [u64; 2],
    number: c_long,
    args: [u64; 6],
}

/// A thread that is stopped at the start of a system call.
struct Caller {
    thread: Pid,
    args: [u64; 6],
}

/// A call that cannot be followed, or whose arguments cannot be read.
struct Unreadable;

/// Returns the numbers of the calls that `decode` needs to see.
pub(super) fn numbers() -> impl Iterator<Item = c_long> {
    CALLS.iter().chain(OLD_CALLS).flat_map(|(numbers, _)| numbers.iter().copied())
}

pub(super) fn decode(thread: Pid, info: &SystemCallInfo) -> Vec<Access> {
    let known = CALLS.iter().chain(OLD_CALLS).find(|(numbers, _)| numbers.contains(&info.number));
    let call =
        known.filter(|_| info.architecture == OWN_ARCHITECTURE).map_or(Call::Opaque, |(_, call)| *call);
    Caller { thread, args: info.args }.accesses(call).unwrap_or_else(|Unreadable| vec![Access::Unknown])
}

impl Caller {
    fn accesses(&self, call: Call) -> Result<Vec<Access>, Unreadable> {
        match call {
            Call::Paths(paths) => paths
                .iter()
                .filter_map(|&(argument, effect)| self.access(argument, effect).transpose())
                .collect(),
            Call::ListFolder => Ok(vec![Access::List(self.descriptor(self.args[0] as c_int)?)]),
            Call::Connect => {
                let address = self.memory(self.args[1], USUAL_PATH_BYTES)?;
                let is_name_cache =
                    address.get(2..).is_some_and(|path| path.starts_with(NAME_CACHE_SOCKET.as_bytes()));
                Ok(if is_name_cache { Vec::new() } else { vec![Access::Network] })
            }
            Call::Trace => Ok(vec![Access::NeedsNoTracer]),
            Call::Opaque => Err(Unreadable),
        }
    }

    /// Returns `None` if the call names no path, and is about a file that is already open.
    fn access(&self, argument: PathArgument, effect: Effect) -> Result<Option<Access>, Unreadable> {
        let (folder, name_index) = match argument {
            Name(index) => (libc::AT_FDCWD, index),
            At(index) => (self.args[index] as c_int, index + 1),
        };
        let name = self.string(self.args[name_index])?;
        match folder {
            _ if name.as_os_str().is_empty() => return Ok(None),
            VARIABLE_DESCRIPTOR => {
                return Ok(Some(Access::Variable(name.to_str().ok_or(Unreadable)?.to_owned())));
            }
            WORKING_FOLDER_DESCRIPTOR => {
                return Ok(Some(Access::WorkingFolder(self.descriptor(libc::AT_FDCWD)?)));
            }
            _ => {}
        }
        let start = if name.is_absolute() { PathBuf::new() } else { self.descriptor(folder)? };
        let path: PathBuf = start.join(name).components().collect();
        let next_argument = self.args[name_index + 1];
        let effect = match effect {
            Open => effect_of_open(next_argument as c_int),
            OpenWithStruct => {
                let flags = self.memory(next_argument, size_of::<u64>())?.try_into().or(Err(Unreadable))?;
                effect_of_open(u64::from_ne_bytes(flags) as c_int)
            }
            other => other,
        };
        let exists = path.symlink_metadata().is_ok();
        Ok(Some(match (effect, exists) {
            (Execute, true) if path.metadata().is_ok_and(|file| file.mode() & libc::S_ISUID != 0) => {
                Access::NeedsNoTracer
            }
            (Execute, true) => Access::Execute(path),
            (Create, false) | (Change, true) | (CreateOrChange, _) => {
                // Links such as `/dev/stderr` lead somewhere else for the tracer than for the caller.
                let is_per_process = path.starts_with("/dev") || path.starts_with("/proc");
                Access::Write { path: if is_per_process { path } else { real_path(&path) }, existed: exists }
            }
            // A write that must fail, such as making a folder that is there already, only asks about its path.
            _ => Access::Read { path, exists },
        }))
    }

    fn descriptor(&self, number: c_int) -> Result<PathBuf, Unreadable> {
        let link = match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread),
            number => format!("/proc/{}/fd/{number}", self.thread),
        };
        fs::read_link(link).or(Err(Unreadable))
    }

    /// A null pointer counts as an empty string.
    fn string(&self, address: u64) -> Result<PathBuf, Unreadable> {
        if address == 0 {
            return Ok(PathBuf::new());
        }
        for length in [USUAL_PATH_BYTES, libc::PATH_MAX as usize] {
            let bytes = self.memory(address, length)?;
            if let Some(end) = memchr::memchr(0, &bytes) {
                return Ok(Path::new(OsStr::from_bytes(&bytes[..end])).to_owned());
            }
        }
        Err(Unreadable)
    }

    /// The result is shorter than `length` if the caller's memory ends first.
    fn memory(&self, address: u64, length: usize) -> Result<Vec<u8>, Unreadable> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let read =
            process_vm_readv(self.thread, &mut [IoSliceMut::new(&mut bytes)], &remote).or(Err(Unreadable))?;
        bytes.truncate(read);
        Ok(bytes)
    }
}

fn effect_of_open(flags: c_int) -> Effect {
    let has = |wanted| flags & wanted == wanted;
    match flags {
        // Such a file has no name, and its path is only that of a folder.
        _ if has(libc::O_TMPFILE) => Read,
        _ if has(libc::O_CREAT | libc::O_EXCL) => Create,
        _ if has(libc::O_CREAT) => CreateOrChange,
        _ if flags & (libc::O_ACCMODE | libc::O_TRUNC) == libc::O_RDONLY => Read,
        _ => Change,
    }
}
