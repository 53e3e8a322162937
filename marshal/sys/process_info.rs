use nix::unistd::Pid;

/// A process, as the kernel lists it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ProcessInfo {
    pub(crate) pid: Pid,
    pub(crate) parent: Pid,
    pub(crate) group: Pid,
    pub(crate) session: Pid,
    pub(crate) ignores_interrupt: bool,
    /// With the pid, this tells a process from a later one that has the same number.
    pub(crate) started: u64,
}
