//! What Linux does its own way.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use procfs::process::{Process, Stat};
use procfs::{Current, FromRead};

use super::process_info::{Environment, ProcessInfo, ProcessState};

pub(crate) fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

pub(crate) fn process(pid: Pid) -> Option<ProcessInfo> {
    let stat = Stat::from_file(format!("/proc/{pid}/stat")).ok()?;
    Some(ProcessInfo {
        pid,
        parent: Pid::from_raw(stat.ppid),
        group: Pid::from_raw(stat.pgrp),
        session: Pid::from_raw(stat.session),
        state: match stat.state {
            // A zombie with threads is a process whose first thread alone has ended.
            'Z' | 'X' if stat.num_threads <= 1 => ProcessState::Ended,
            'T' => ProcessState::Stopped,
            _ => ProcessState::Going,
        },
        ignores_interrupt: stat.sigignore & 1 << (libc::SIGINT - 1) != 0,
        follows_window_size: stat.sigcatch & 1 << (libc::SIGWINCH - 1) != 0,
        started: stat.starttime,
    })
}

/// Empty if the process is gone, or is another user's.
pub(crate) fn environment(pid: Pid) -> Environment {
    Environment(fs::read(format!("/proc/{pid}/environ")).unwrap_or_default())
}

/// Makes this process the parent of each descendant whose own parent ends.
pub(crate) fn adopt_orphans() {
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

pub(crate) fn executable(pid: Pid) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/exe")).ok()
}

/// It names this binary even after a build has replaced the file.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Has the command killed when this process is.
pub(crate) fn tie_to_this_process(command: &mut Command) {
    // SAFETY: `prctl` is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

/// From a signal's `si_code` and `si_pid`.
pub(crate) fn is_from_terminal(code: libc::c_int, _: Pid) -> bool {
    code == libc::SI_KERNEL
}

/// RAM, or the smallest limit on this process's cgroups if that is less.
pub(crate) fn memory_bytes() -> Option<u64> {
    let groups = Process::myself().and_then(|process| process.cgroups()).into_iter().flatten();
    let limits = groups.flat_map(|group| {
        let (mount, file) = match group.hierarchy {
            0 => ("/sys/fs/cgroup", "memory.max"),
            _ if group.controllers.iter().any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => return Vec::new(),
        };
        let limit = |level: &Path| {
            fs::read_to_string(Path::new(mount).join(level).join(file)).ok()?.trim().parse().ok()
        };
        Path::new(group.pathname.trim_start_matches('/')).ancestors().filter_map(limit).collect()
    });
    limits.chain(procfs::Meminfo::current().ok().map(|memory| memory.mem_total)).min()
}

/// The kind of network file system that `path` is on, if it is on one.
pub(crate) fn network_file_system(path: &Path) -> io::Result<Option<String>> {
    let kind = match nix::sys::statfs::statfs(path)?.filesystem_type().0 as u32 {
        0x6969 => "NFS",
        0x517b | 0xff53_4d42 | 0xfe53_4d42 => "SMB",
        0x0102_1997 => "9P",
        0x00c3_6400 => "Ceph",
        0x5346_414f | 0x6b41_4653 => "AFS",
        0x6573_5546 => "FUSE",
        _ => return Ok(None),
    };
    Ok(Some(kind.to_owned()))
}
