//! The seccomp filter that stops a process for its tracer at the system calls of interest.

use nix::errno::Errno;
use nix::libc::{self, sock_filter, sock_fprog};

use super::system_call::{self, OWN_ARCHITECTURE};

/// Where the kernel's `struct seccomp_data` has these fields.
const NUMBER_OFFSET: u32 = 0;
const ARCHITECTURE_OFFSET: u32 = 4;
/// Without this flag, older kernels slow a filtered process down to guard against speculative execution.
const ALLOW_SPECULATION: libc::c_ulong = 4;

/// Puts the filter on this process and on all that it will start. It can never be taken off, and each call that it
/// stops fails unless a tracer is attached.
pub(super) fn install() -> nix::Result<()> {
    let instruction = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0);
    let jump_if_equal =
        |value, skipped| instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value, skipped, 0);
    let answer = |action| instruction(libc::BPF_RET | libc::BPF_K, action, 0, 0);

    let mut program = vec![
        load(ARCHITECTURE_OFFSET),
        jump_if_equal(OWN_ARCHITECTURE, 1),
        answer(libc::SECCOMP_RET_TRACE),
        load(NUMBER_OFFSET),
    ];
    let numbers: Vec<_> = system_call::numbers().collect();
    for (index, &number) in numbers.iter().enumerate() {
        program.push(jump_if_equal(number as u32, (numbers.len() - index) as u8));
    }
    program.extend([answer(libc::SECCOMP_RET_ALLOW), answer(libc::SECCOMP_RET_TRACE)]);

    nix::sys::prctl::set_no_new_privs()?;
    let description = sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let mode = libc::c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
    // SAFETY: the description points to that many instructions, which the kernel copies.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_seccomp, mode, ALLOW_SPECULATION, &raw const description)
    })
    .map(drop)
}
