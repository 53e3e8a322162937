//! The hook that is linked into build scripts. This file is not part of marshal's own code: `hook.rs` has the
//! user's compiler make an object file of it.

#![no_std]

use core::ffi::{c_char, c_int, c_ulong};

/// The entry of the auxiliary vector that has the path by which this program was started.
const AT_EXECFN: c_ulong = 31;

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn getauxval(kind: c_ulong) -> c_ulong;
    fn execl(program: *const c_char, name: *const c_char, ...) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn(c_int) = hand_over;

/// Becomes marshal. If there is none, or it cannot be run, this returns and the script goes on. So it does
/// if the script has arguments, which cargo never gives it.
extern "C" fn hand_over(argument_count: c_int) {
    // SAFETY: every string ends in a NUL, the list of arguments ends in a null pointer, and no other thread exists.
    unsafe {
        let runner = getenv(c"MARSHAL_SCRIPT_RUNNER".as_ptr());
        if runner as usize != 0 && argument_count == 1 {
            let script = getauxval(AT_EXECFN) as *const c_char;
            execl(runner, runner, c"__build-script".as_ptr(), script, 0usize);
        }
    }
}
