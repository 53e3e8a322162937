//! The Linux side of `platform`: processes, memory and file systems, mostly read from `/proc`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use nix::libc;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpgid, getsid};
use procfs::net::{self, TcpState};
use procfs::process::{Process, Stat, StatFlags};
use procfs::{CurrentSI, FromRead, KernelStats};

use super::process_info::{
    self, CpuTicks, Environment, LoadedFile, ProcessInfo, ProcessLoad, ProcessState, ProcessUsage,
};
use super::{fail_point, proc_folder};

/// The unit of `ru_maxrss`.
pub(crate) const RUSAGE_BYTES: u64 = 1024;

/// The names that one version of cgroups gives its memory files.
struct CgroupFiles {
    mount: &'static str,
    /// The lowest of these counts. Above `memory.high` the kernel kills nothing, but all work crawls.
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` for what the kernel can take back.
    cache: [&'static str; 2],
}

const CGROUP_1: CgroupFiles = CgroupFiles {
    mount: "/sys/fs/cgroup/memory",
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file ", "total_inactive_file "],
};
const CGROUP_2: CgroupFiles = CgroupFiles {
    mount: "/sys/fs/cgroup",
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    cache: ["active_file ", "inactive_file "],
};

impl CgroupFiles {
    fn limit_in(&self, cgroup: &Path) -> Option<u64> {
        self.limits.iter().filter_map(|name| number_in(&cgroup.join(name), "")).min()
    }
}

pub(crate) fn pids() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(proc_folder::pid_of)
}

pub(crate) fn process(pid: Pid) -> Option<ProcessInfo> {
    let stat = Stat::from_file(proc_folder::of(pid)?.join("stat")).ok()?;
    let (group, session) = if proc_folder::is_foreign() {
        (getpgid(Some(pid)).ok()?, getsid(Some(pid)).ok()?)
    } else {
        (Pid::from_raw(stat.pgrp), Pid::from_raw(stat.session))
    };
    Some(ProcessInfo {
        pid,
        parent: proc_folder::pid_of(stat.ppid).unwrap_or(Pid::from_raw(0)),
        group,
        session,
        state: match stat.state {
            // A zombie with threads is a process whose first thread alone has ended.
            'Z' | 'X' if stat.num_threads <= 1 => ProcessState::Ended,
            'T' => ProcessState::Stopped,
            _ => ProcessState::Running,
        },
        ignores_interrupt: stat.sigignore & 1 << (libc::SIGINT - 1) != 0,
        follows_window_size: stat.sigcatch & 1 << (libc::SIGWINCH - 1) != 0,
        started: stat.starttime,
    })
}

/// What a process uses. Its memory is its resident size.
pub(crate) fn usage(pid: Pid) -> Option<ProcessUsage> {
    let folder = proc_folder::of(pid)?;
    let stat = Stat::from_file(folder.join("stat")).ok()?;
    let ticks = (stat.utime + stat.stime).saturating_add_signed(stat.cutime + stat.cstime);
    let runs = |stat: &Stat| matches!(stat.state, 'R' | 'D');
    let threads =
        if stat.num_threads > 1 { threads(&folder) } else { vec![folder.join(format!("task/{}", stat.pid))] };
    let other_runs = |thread: &PathBuf| Stat::from_file(thread.join("stat")).is_ok_and(|stat| runs(&stat));
    Some(ProcessUsage {
        cpu: duration_of(ticks),
        bytes: stat.rss * procfs::page_size(),
        is_fork: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
        is_runnable: runs(&stat) || threads.iter().skip(1).any(other_runs),
        children: threads.iter().flat_map(|thread| children_of(thread)).collect(),
    })
}

pub(crate) fn load(pid: Pid) -> Option<ProcessLoad> {
    let stat = Stat::from_file(proc_folder::of(pid)?.join("stat")).ok()?;
    Some(ProcessLoad {
        parent: proc_folder::pid_of(stat.ppid).unwrap_or(Pid::from_raw(0)),
        started: stat.starttime,
        own_cpu: duration_of(stat.utime + stat.stime),
        children_cpu: duration_of(u64::try_from(stat.cutime + stat.cstime).unwrap_or(0)),
        name: stat.comm,
    })
}

fn duration_of(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())
}

/// A process's resident memory without the files that it has mapped. The kernel can drop those, so `free_memory`
/// counts them as free.
pub(crate) fn private_bytes(pid: Pid) -> Option<u64> {
    let pages = procfs::process::StatM::from_file(proc_folder::of(pid)?.join("statm")).ok()?;
    Some(pages.resident.saturating_sub(pages.shared) * procfs::page_size())
}

/// How much a process and the children that it has waited for have read from disks and written to them. It is
/// `None` for another user's process.
pub(crate) fn disk_bytes(pid: Pid) -> Option<u64> {
    let io = procfs::process::Io::from_file(proc_folder::of(pid)?.join("io")).ok()?;
    Some(io.read_bytes.saturating_add(io.write_bytes))
}

pub(crate) fn cpu_ticks() -> Option<CpuTicks> {
    let KernelStats { total, cpu_time, .. } = KernelStats::current().ok()?;
    let interrupts = total.irq.unwrap_or(0) + total.softirq.unwrap_or(0);
    Some(CpuTicks {
        busy: total.user + total.nice + total.system + interrupts + total.steal.unwrap_or(0),
        idle: total.idle + total.iowait.unwrap_or(0),
        cpus: u32::try_from(cpu_time.len()).ok()?,
    })
}

/// A process's memory, with each shared page divided among its users. This costs about a thousand times as
/// much as `usage`.
pub(crate) fn proportional_bytes(pid: Pid) -> Option<u64> {
    number_in(&proc_folder::of(pid)?.join("smaps_rollup"), "Pss:")?.checked_mul(1024)
}

/// Whether `children` and `usage` can list a process's children. That needs a kernel that was built with
/// `CONFIG_PROC_CHILDREN`.
pub(crate) fn lists_children() -> bool {
    static HAS_FILE: OnceLock<bool> = OnceLock::new();
    *HAS_FILE.get_or_init(|| Path::new("/proc/thread-self").join(children_file()).exists())
}

/// The name of the file that lists a thread's children. A test can make it one that the kernel lacks.
fn children_file() -> &'static str {
    if fail_point::is_set("no-children-file") { "missing" } else { "children" }
}

pub(crate) fn children(pid: Pid) -> Vec<Pid> {
    proc_folder::of(pid)
        .iter()
        .flat_map(|folder| threads(folder))
        .flat_map(|thread| children_of(&thread))
        .collect()
}

fn threads(process: &Path) -> Vec<PathBuf> {
    fs::read_dir(process.join("task")).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn children_of(thread: &Path) -> Vec<Pid> {
    let listed = read_small(&thread.join(children_file())).unwrap_or_default();
    listed.split_whitespace().filter_map(|child| child.parse().ok()).filter_map(proc_folder::pid_of).collect()
}

/// A process's arguments, with the program's name first.
pub(crate) fn arguments(pid: Pid) -> Vec<OsString> {
    process_info::words(&contents(pid, "cmdline"))
}

pub(crate) fn folder_of(pid: Pid) -> Option<PathBuf> {
    fs::read_link(proc_folder::of(pid)?.join("cwd")).ok()
}

/// A process's environment, which is empty if the process is gone or is another user's.
pub(crate) fn environment(pid: Pid) -> Environment {
    Environment(contents(pid, "environ"))
}

/// The paths of the files that a process has open.
pub(crate) fn open_files(pid: Pid) -> Vec<PathBuf> {
    let descriptors = proc_folder::of(pid).and_then(|folder| fs::read_dir(folder.join("fd")).ok());
    descriptors.into_iter().flatten().flatten().filter_map(|entry| fs::read_link(entry.path()).ok()).collect()
}

/// The files that a process has mapped into its memory, which include its program and its libraries.
pub(crate) fn loaded_files(pid: Pid) -> Vec<LoadedFile> {
    // The file is split as bytes, because one path that is not UTF-8 must not hide the others.
    let parse = |line: &[u8]| {
        let mut fields = line.splitn(6, |&byte| byte == b' ').skip(4);
        let inode = std::str::from_utf8(fields.next()?).ok()?.parse().ok().filter(|&inode| inode != 0)?;
        Some(LoadedFile { path: OsStr::from_bytes(fields.next()?.trim_ascii_start()).into(), inode })
    };
    let mut files: Vec<LoadedFile> =
        contents(pid, "maps").split(|&byte| byte == b'\n').filter_map(parse).collect();
    files.dedup_by_key(|file| file.inode);
    files
}

/// The processes that listen on a TCP port, as far as this one may see them.
pub(crate) fn listeners(port: u16) -> Vec<Pid> {
    let sockets: Vec<PathBuf> = (net::tcp().into_iter().chain(net::tcp6()).flatten())
        .filter(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port)
        .map(|socket| format!("socket:[{}]", socket.inode).into())
        .collect();
    pids().filter(|&pid| open_files(pid).iter().any(|file| sockets.contains(file))).collect()
}

fn contents(pid: Pid, file: &str) -> Vec<u8> {
    proc_folder::of(pid).and_then(|folder| fs::read(folder.join(file)).ok()).unwrap_or_default()
}

/// The id of this process's PID namespace, or `None` in the machine's own. A pid means nothing in another
/// namespace.
pub(crate) fn pid_namespace() -> Option<u64> {
    proc_folder::own_namespace()
}

/// Whether this process is in a PID namespace that was made for one command, and ends with it.
///
/// A container's first process leads a session, while a sandbox's first process is in the session of
/// whoever started it. WSL2 gives each distribution a namespace whose first process leads no session either,
/// but that one is named `init`.
pub(crate) fn is_in_passing_namespace() -> bool {
    const SANDBOX_PROGRAMS: [&str; 3] = ["bwrap", "codex-linux-sandbox", "cargo-marshal"];

    if pid_namespace().is_none() {
        return false;
    }
    let first = Pid::from_raw(1);
    let program = PathBuf::from(arguments(first).into_iter().next().unwrap_or_default());
    let is_in_outer_session = getsid(Some(first)) == Ok(Pid::from_raw(0));
    proc_folder::is_foreign()
        || SANDBOX_PROGRAMS.iter().any(|known| program.ends_with(known))
        || (is_in_outer_session && !program.ends_with("init"))
}

/// Makes this process the parent of each descendant whose own parent ends.
pub(crate) fn adopt_orphans() {
    let _ = nix::sys::prctl::set_child_subreaper(true);
}

pub(crate) fn executable(pid: Pid) -> Option<PathBuf> {
    fs::read_link(proc_folder::of(pid)?.join("exe")).ok()
}

pub(crate) fn path_of(file: BorrowedFd) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

/// A path to this binary that still works after a build has replaced the file.
pub(crate) fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Has the command killed when this process is.
pub(crate) fn kill_when_parent_dies(command: &mut Command) {
    // SAFETY: `prctl` is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
}

/// Whether a signal came from the terminal, going by its `si_code` and `si_pid`.
pub(crate) fn is_from_terminal(code: libc::c_int, _: Pid) -> bool {
    code == libc::SI_KERNEL
}

/// The machine's RAM, or the smallest limit on this process's cgroups if that is less.
pub(crate) fn memory_bytes() -> Option<u64> {
    let limits = memory_groups().into_iter().filter_map(|(folder, files)| files.limit_in(&folder));
    limits.chain(meminfo("MemTotal:")).min()
}

/// The memory that can be had without swapping, on the machine and within each cgroup's limit.
pub(crate) fn free_memory() -> Option<u64> {
    let total = meminfo("MemTotal:")?;
    let free_in = |(folder, files): (PathBuf, &CgroupFiles)| {
        let limit = files.limit_in(&folder).filter(|&limit| limit < total)?;
        let cache: u64 =
            files.cache.iter().filter_map(|name| number_in(&folder.join("memory.stat"), name)).sum();
        Some(limit.saturating_sub(number_in(&folder.join(files.usage), "")?.saturating_sub(cache)))
    };
    memory_groups().into_iter().filter_map(free_in).chain(meminfo("MemAvailable:")).min()
}

/// How many processes the kernel has killed for memory, in any cgroup.
pub(crate) fn memory_kills() -> Option<u64> {
    number_in("/proc/vmstat".as_ref(), "oom_kill ")
}

/// Each memory cgroup that this process is in, with those above it.
fn memory_groups() -> Vec<(PathBuf, &'static CgroupFiles)> {
    let mut found = Vec::new();
    for group in Process::myself().and_then(|process| process.cgroups()).into_iter().flatten() {
        let files = match group.hierarchy {
            0 => &CGROUP_2,
            _ if group.controllers.iter().any(|name| name == "memory") => &CGROUP_1,
            _ => continue,
        };
        let levels = Path::new(group.pathname.trim_start_matches('/')).ancestors();
        found.extend(levels.map(|level| (Path::new(files.mount).join(level), files)));
    }
    found
}

fn meminfo(name: &str) -> Option<u64> {
    number_in("/proc/meminfo".as_ref(), name)?.checked_mul(1024)
}

/// The number on the first line that begins with `prefix`.
fn number_in(file: &Path, prefix: &str) -> Option<u64> {
    let text = read_small(file)?;
    text.lines().find_map(|line| line.strip_prefix(prefix))?.split_whitespace().next()?.parse().ok()
}

/// Reads a file of `/proc` or `/sys`. Those report no size, so a buffer that had to grow would take many
/// reads.
fn read_small(file: &Path) -> Option<String> {
    let mut text = String::with_capacity(8192);
    fs::File::open(file).ok()?.take(u64::MAX).read_to_string(&mut text).ok().map(|_| text)
}

pub(crate) fn is_on_overlay(path: &Path) -> bool {
    use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};
    statfs(path).is_ok_and(|found| found.filesystem_type() == OVERLAYFS_SUPER_MAGIC)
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
