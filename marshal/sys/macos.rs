//! What macOS does its own way.

use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::unistd::{Pid, getsid};

use super::process_info::ProcessInfo;

#[used]
#[unsafe(link_section = "__DATA,__mod_init_func")]
static BEFORE_MAIN: extern "C" fn() = super::sigpipe::note;

/// Pids on macOS have five digits at most.
const MOST_PROCESSES: usize = 100_000;

/// Every process that has not ended.
pub(crate) fn processes() -> Vec<ProcessInfo> {
    let mut pids: Vec<libc::pid_t> = vec![0; MOST_PROCESSES];
    // SAFETY: the buffer is as many bytes long as the call is told.
    let count = unsafe {
        libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(pids.as_slice()) as libc::c_int)
    };
    pids.into_iter().take(usize::try_from(count).unwrap_or(0)).filter_map(listed).collect()
}

fn listed(pid: libc::pid_t) -> Option<ProcessInfo> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: the buffer is `size` bytes long, and all zeros is a valid `proc_bsdinfo`.
    let (written, info) = unsafe {
        (
            libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size),
            info.assume_init(),
        )
    };
    let pid = Pid::from_raw(pid);
    (written == size && info.pbi_status != libc::SZOMB).then_some(ProcessInfo {
        pid,
        parent: Pid::from_raw(info.pbi_ppid.cast_signed()),
        group: Pid::from_raw(info.pbi_pgid.cast_signed()),
        session: getsid(Some(pid)).ok()?,
        // This call does not say.
        ignores_interrupt: false,
        started: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
    })
}

pub(crate) fn executable(pid: Pid) -> Option<PathBuf> {
    let mut path = vec![0_u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer is as many bytes long as the call is told.
    let length = unsafe { libc::proc_pidpath(pid.as_raw(), path.as_mut_ptr().cast(), path.len() as u32) };
    path.truncate(usize::try_from(length).ok().filter(|&length| length > 0)?);
    Some(OsString::from_vec(path).into())
}

pub(crate) fn own_executable() -> io::Result<PathBuf> {
    std::env::current_exe()
}

/// macOS has no way to have a command killed when this process is.
pub(crate) fn tie_to_this_process(_: &mut std::process::Command) {}

pub(crate) fn is_from_terminal(signal: &libc::siginfo_t) -> bool {
    signal.si_pid == 0
}

pub(crate) fn memory_bytes() -> Option<u64> {
    // SAFETY: `sysconf` only reads its argument.
    let (pages, page_size) =
        unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages).ok()?.checked_mul(u64::try_from(page_size).ok()?)
}

/// The kind of network file system that `path` is on, if it is on one.
pub(crate) fn network_file_system(path: &Path) -> io::Result<Option<String>> {
    let found = nix::sys::statfs::statfs(path)?;
    let is_local = found.flags().contains(nix::mount::MntFlags::MNT_LOCAL);
    Ok((!is_local).then(|| found.filesystem_type_name().to_owned()))
}
