//! The macOS side of `platform`: processes, memory and file systems, from `libproc`, Mach and `sysctl`.
//!
//! The sandboxes of coding agents allow only a short list of `sysctl` names, so the clock's rate and the free
//! memory come from Mach.

use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::unistd::{Pid, getpgrp, getsid, tcgetpgrp};

use super::process_info::{
    self, CpuTicks, Environment, LoadedFile, ProcessInfo, ProcessLoad, ProcessState, ProcessUsage,
};

/// The unit of `ru_maxrss`.
pub(crate) const RUSAGE_BYTES: u64 = 1;
const MAX_CHILDREN: usize = 1024;
/// Pids on macOS have five digits at most.
const MAX_PROCESSES: usize = 100_000;
/// `ARG_MAX`, which bounds the arguments and the environment together.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// The terminal of a process that has none.
const NO_DEVICE: u32 = u32::MAX;
/// Descriptors are listed from the lowest, and those that a process has inherited are among the first.
const MAX_DESCRIPTORS: usize = 4096;
/// The flavour of `proc_pidfdinfo` that fills an [`OpenFile`].
const PROC_PIDFDVNODEPATHINFO: libc::c_int = 2;

/// The kernel's `vnode_fdinfowithpath`, which the `libc` crate lacks.
#[repr(C)]
struct OpenFile {
    /// The descriptor's flags, offset and type.
    _descriptor: [u64; 3],
    file: libc::vnode_info_path,
}

/// The length of a tick of Mach's clock, as a fraction of nanoseconds.
#[repr(C)]
struct Timebase {
    numerator: u32,
    denominator: u32,
}

// The `libc` crate has deprecated its declarations of these.
unsafe extern "C" {
    safe fn mach_timebase_info(timebase: &mut Timebase) -> libc::kern_return_t;
    safe fn mach_host_self() -> libc::mach_port_t;
}

pub(crate) fn pids() -> impl Iterator<Item = Pid> {
    let mut pids: Vec<libc::pid_t> = vec![0; MAX_PROCESSES];
    // SAFETY: the buffer is as many bytes long as the call is told.
    let count = unsafe {
        libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(pids.as_slice()) as libc::c_int)
    };
    pids.into_iter().take(usize::try_from(count).unwrap_or(0)).map(Pid::from_raw)
}

pub(crate) fn process(pid: Pid) -> Option<ProcessInfo> {
    let info = bsd_info(pid)?;
    Some(ProcessInfo {
        pid,
        parent: Pid::from_raw(info.pbi_ppid.cast_signed()),
        group: Pid::from_raw(info.pbi_pgid.cast_signed()),
        session: getsid(Some(pid)).ok()?,
        state: match info.pbi_status {
            libc::SZOMB => ProcessState::Ended,
            libc::SSTOP => ProcessState::Stopped,
            _ => ProcessState::Running,
        },
        // macOS does not report either of these, so each gets the value that is safer to assume.
        ignores_interrupt: false,
        follows_window_size: true,
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
    })
}

fn bsd_info(pid: Pid) -> Option<libc::proc_bsdinfo> {
    // SAFETY: that is the flavour's type, and all zeros is valid for it.
    unsafe { info(pid, libc::PROC_PIDTBSDINFO) }
}

/// # Safety
///
/// `T` is the type that the kernel fills for this flavour, and all zeros is a valid `T`.
unsafe fn info<T>(pid: Pid, flavour: libc::c_int) -> Option<T> {
    let mut info = MaybeUninit::<T>::zeroed();
    let size = size_of::<T>() as libc::c_int;
    // SAFETY: the buffer is `size` bytes long, and the caller vouches for its contents.
    let (written, info) = unsafe {
        (libc::proc_pidinfo(pid.as_raw(), flavour, 0, info.as_mut_ptr().cast(), size), info.assume_init())
    };
    (written == size).then_some(info)
}

fn resource_usage(pid: Pid) -> Option<libc::rusage_info_v2> {
    let mut used = MaybeUninit::<libc::rusage_info_v2>::zeroed();
    // SAFETY: the buffer is of the version that is asked for, and all zeros is valid for it.
    let (result, used) = unsafe {
        (
            libc::proc_pid_rusage(pid.as_raw(), libc::RUSAGE_INFO_V2, used.as_mut_ptr().cast()),
            used.assume_init(),
        )
    };
    if result == 0 { Some(used) } else { None }
}

/// What a process uses. Its memory is its physical footprint, which counts compressed pages.
pub(crate) fn usage(pid: Pid) -> Option<ProcessUsage> {
    let used = resource_usage(pid)?;
    // SAFETY: that is the flavour's type, and all zeros is valid for it.
    let task: libc::proc_taskinfo = unsafe { info(pid, libc::PROC_PIDTASKINFO) }?;
    let ticks = used.ri_user_time + used.ri_system_time + used.ri_child_user_time + used.ri_child_system_time;
    Some(ProcessUsage {
        cpu: duration_of(ticks),
        bytes: used.ri_phys_footprint,
        // A fork's footprint leaves out the pages that it shares, so it needs no correction.
        is_fork: false,
        is_runnable: task.pti_numrunning > 0,
        children: children(pid),
    })
}

/// This is `None` for another user's process.
pub(crate) fn load(pid: Pid) -> Option<ProcessLoad> {
    let (info, used) = (bsd_info(pid)?, resource_usage(pid)?);
    let name: Vec<u8> = info.pbi_comm.iter().take_while(|&&byte| byte != 0).map(|&byte| byte as u8).collect();
    Some(ProcessLoad {
        parent: Pid::from_raw(info.pbi_ppid.cast_signed()),
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        name: String::from_utf8_lossy(&name).into_owned(),
        own_cpu: duration_of(used.ri_user_time + used.ri_system_time),
        children_cpu: duration_of(used.ri_child_user_time + used.ri_child_system_time),
    })
}

/// A process's physical footprint, which leaves out the files that it has mapped.
pub(crate) fn private_bytes(pid: Pid) -> Option<u64> {
    Some(resource_usage(pid)?.ri_phys_footprint)
}

/// How much a process has read from disks and written to them. macOS does not add that of its children.
pub(crate) fn disk_bytes(pid: Pid) -> Option<u64> {
    let used = resource_usage(pid)?;
    Some(used.ri_diskio_bytesread.saturating_add(used.ri_diskio_byteswritten))
}

pub(crate) fn cpu_ticks() -> Option<CpuTicks> {
    let mut ticks = [0_u32; libc::CPU_STATE_MAX as usize];
    let mut count = libc::HOST_CPU_LOAD_INFO_COUNT;
    // SAFETY: the flavour's type is an array of that many integers. `sysconf` only reads its argument.
    let (result, cpus) = unsafe {
        (
            libc::host_statistics(
                host(),
                libc::HOST_CPU_LOAD_INFO,
                ticks.as_mut_ptr().cast(),
                &raw mut count,
            ),
            libc::sysconf(libc::_SC_NPROCESSORS_ONLN),
        )
    };
    if result != libc::KERN_SUCCESS {
        return None;
    }
    let [user, system, idle, nice] = ticks.map(u64::from);
    Some(CpuTicks { busy: user + system + nice, idle, cpus: u32::try_from(cpus).ok()? })
}

fn host() -> libc::mach_port_t {
    // Each call would add a reference to the port, so it is made once.
    static HOST: OnceLock<libc::mach_port_t> = OnceLock::new();
    *HOST.get_or_init(|| mach_host_self())
}

fn duration_of(ticks: u64) -> Duration {
    // If the call fails, a tick stays one nanosecond, as it is on Intel.
    let mut timebase = Timebase { numerator: 1, denominator: 1 };
    mach_timebase_info(&mut timebase);
    let whole_units = ticks / u64::from(timebase.denominator.max(1));
    Duration::from_nanos(whole_units.saturating_mul(timebase.numerator.into()))
}

/// macOS has no proportional size.
pub(crate) fn proportional_bytes(_: Pid) -> Option<u64> {
    None
}

pub(crate) fn lists_children() -> bool {
    true
}

pub(crate) fn children(pid: Pid) -> Vec<Pid> {
    let mut pids: Vec<libc::pid_t> = vec![0; MAX_CHILDREN];
    let size = size_of_val(pids.as_slice()) as libc::c_int;
    // SAFETY: the buffer is as many bytes long as the call is told.
    let count = unsafe { libc::proc_listchildpids(pid.as_raw(), pids.as_mut_ptr().cast(), size) };
    pids.into_iter().take(usize::try_from(count).unwrap_or(0)).map(Pid::from_raw).collect()
}

pub(crate) fn folder_of(pid: Pid) -> Option<PathBuf> {
    // SAFETY: that is the flavour's type, and all zeros is valid for it.
    let paths: libc::proc_vnodepathinfo = unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    Some(path_in(&paths.pvi_cdir))
}

/// The paths of the files that a process has open.
pub(crate) fn open_files(pid: Pid) -> Vec<PathBuf> {
    let mut listed = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; MAX_DESCRIPTORS];
    let size = size_of_val(listed.as_slice()) as libc::c_int;
    // SAFETY: the buffer is `size` bytes long, and any bytes are a valid `proc_fdinfo`.
    let written = unsafe {
        libc::proc_pidinfo(pid.as_raw(), libc::PROC_PIDLISTFDS, 0, listed.as_mut_ptr().cast(), size)
    };
    listed.truncate(usize::try_from(written).unwrap_or(0) / size_of::<libc::proc_fdinfo>());
    listed.retain(|entry| entry.proc_fdtype.cast_signed() == libc::PROX_FDTYPE_VNODE);
    listed.iter().filter_map(|entry| open_file(pid, entry.proc_fd)).collect()
}

fn open_file(pid: Pid, descriptor: libc::c_int) -> Option<PathBuf> {
    let mut open = MaybeUninit::<OpenFile>::zeroed();
    let size = size_of::<OpenFile>() as libc::c_int;
    // SAFETY: the buffer is `size` bytes long, and holds only integers, for which any bytes are valid.
    let (written, open) = unsafe {
        (
            libc::proc_pidfdinfo(
                pid.as_raw(),
                descriptor,
                PROC_PIDFDVNODEPATHINFO,
                open.as_mut_ptr().cast(),
                size,
            ),
            open.assume_init(),
        )
    };
    (written == size).then(|| path_in(&open.file))
}

fn path_in(file: &libc::vnode_info_path) -> PathBuf {
    let bytes = file.vip_path.as_flattened().iter().map(|byte| byte.cast_unsigned());
    OsString::from_vec(bytes.take_while(|&byte| byte != 0).collect()).into()
}

/// A process's environment, which is empty if the process is gone or is another user's. The kernel also hides
/// that of a system program, such as `sh` or `sleep`.
pub(crate) fn environment(pid: Pid) -> Environment {
    Environment(arguments_and_environment(pid).1)
}

/// A process's arguments, with the program's name first.
pub(crate) fn arguments(pid: Pid) -> Vec<OsString> {
    process_info::words(&arguments_and_environment(pid).0)
}

fn arguments_and_environment(pid: Pid) -> (Vec<u8>, Vec<u8>) {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.as_raw()];
    let (mut bytes, mut length) = (vec![0_u8; MAX_ARGUMENT_BYTES], MAX_ARGUMENT_BYTES);
    // SAFETY: the name has three parts, the buffer is `length` bytes long, and nothing is set.
    let result = unsafe {
        libc::sysctl(
            name.as_mut_ptr(),
            3,
            bytes.as_mut_ptr().cast(),
            &raw mut length,
            std::ptr::null_mut(),
            0,
        )
    };
    let Some((count, rest)) = bytes[..length].split_first_chunk().filter(|_| result == 0) else {
        return Default::default();
    };
    // The count of arguments comes first, then the program's path, padding and the arguments.
    let mut words = rest.split_inclusive(|&byte| byte == 0).skip(1).skip_while(|word| *word == [0]);
    let arguments = words.by_ref().take(u32::from_ne_bytes(*count) as usize).flatten().copied().collect();
    (arguments, words.flatten().copied().collect())
}

/// macOS has no namespaces.
pub(crate) fn pid_namespace() -> Option<u64> {
    None
}

pub(crate) fn is_in_passing_namespace() -> bool {
    false
}

/// macOS has no subreaper, so every orphan becomes a child of launchd.
pub(crate) fn adopt_orphans() {}

pub(crate) fn executable(pid: Pid) -> Option<PathBuf> {
    let mut path = vec![0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer is as many bytes long as the call is told.
    let length = unsafe { libc::proc_pidpath(pid.as_raw(), path.as_mut_ptr().cast(), path.len() as u32) };
    path.truncate(usize::try_from(length).ok().filter(|&length| length > 0)?);
    Some(OsString::from_vec(path).into())
}

/// Only the process's program is known here, and not its libraries.
pub(crate) fn loaded_files(pid: Pid) -> Vec<LoadedFile> {
    let describe = |path: PathBuf| LoadedFile { inode: path.metadata().map_or(0, |file| file.ino()), path };
    Vec::from_iter(executable(pid).map(describe))
}

/// The processes that listen on a port are not looked up here.
pub(crate) fn listeners(_: u16) -> Vec<Pid> {
    Vec::new()
}

pub(crate) fn path_of(file: BorrowedFd) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    fcntl(file, FcntlArg::F_GETPATH(&mut path)).ok().map(|_| path)
}

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// macOS has no way to have a command killed when this process is.
pub(crate) fn kill_when_parent_dies(_: &mut std::process::Command) {}

/// Whether a signal came from the terminal, going by its `si_code` and `si_pid`.
///
/// macOS names whoever wrote the key to the terminal as the sender. A terminal emulator is outside the
/// session, and either has no terminal of its own or started ours.
pub(crate) fn is_from_terminal(_: libc::c_int, sender: Pid) -> bool {
    let is_in_foreground = std::fs::File::open("/dev/tty").is_ok_and(|tty| tcgetpgrp(tty) == Ok(getpgrp()));
    let parent = |&pid: &Pid| process(pid).map(|found| found.parent).filter(|parent| parent.as_raw() > 1);
    let is_ancestor = std::iter::successors(Some(Pid::parent()), parent).any(|pid| pid == sender);
    let is_emulator = getsid(Some(sender)) != getsid(None)
        && (is_ancestor || bsd_info(sender).is_some_and(|info| info.e_tdev == NO_DEVICE));
    sender.as_raw() == 0 || (is_in_foreground && is_emulator)
}

pub(crate) fn memory_bytes() -> Option<u64> {
    // SAFETY: `sysconf` only reads its argument.
    let (pages, page_size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages).ok()?.checked_mul(u64::try_from(page_size).ok()?)
}

/// The memory that is neither wired nor compressed, which is what the kernel's own pressure level counts as
/// available.
pub(crate) fn free_memory() -> Option<u64> {
    let mut pages = MaybeUninit::<libc::vm_statistics64>::zeroed();
    let mut count = libc::HOST_VM_INFO64_COUNT;
    // SAFETY: the buffer is of the flavour's type, which is `count` integers long, and all zeros is valid for
    // it. `sysconf` only reads its argument.
    let (result, pages, page_size) = unsafe {
        (
            libc::host_statistics64(host(), libc::HOST_VM_INFO64, pages.as_mut_ptr().cast(), &raw mut count),
            pages.assume_init(),
            libc::sysconf(libc::_SC_PAGESIZE),
        )
    };
    if result != libc::KERN_SUCCESS {
        return None;
    }
    let available =
        u64::from(pages.free_count) + u64::from(pages.active_count) + u64::from(pages.inactive_count);
    available.checked_mul(u64::try_from(page_size).ok()?)
}

/// macOS keeps no such count.
pub(crate) fn memory_kills() -> Option<u64> {
    None
}

/// macOS has no overlay file system.
pub(crate) fn is_on_overlay(_: &Path) -> bool {
    false
}

/// The kind of network file system that `path` is on, if it is on one.
pub(crate) fn network_file_system(path: &Path) -> io::Result<Option<String>> {
    let found = nix::sys::statfs::statfs(path)?;
    let is_local = found.flags().contains(nix::mount::MntFlags::MNT_LOCAL);
    Ok((!is_local).then(|| found.filesystem_type_name().to_owned()))
}
