//! The hook that is linked into macros and build scripts. This file is not part of marshal's own code: `mod.rs` has
//! the user's compiler make an object file of it.
//!
//! Reading a variable takes no system call, so a tracer cannot see it. The hook therefore stands in front of the C
//! library's function, and first makes a call with a descriptor that cannot exist. That call fails and has no effect.

#![no_std]

use core::ffi::{CStr, c_char, c_int, c_void};

/// The tracer has the same two numbers in `system_call.rs`.
const VARIABLE_DESCRIPTOR: c_int = -7001;
const WORKING_FOLDER_DESCRIPTOR: c_int = -7002;
/// With this handle, `dlsym` finds the function that one of the hook's stands in front of.
const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;

type Getenv = unsafe extern "C" fn(*const c_char) -> *mut c_char;
type Getcwd = unsafe extern "C" fn(*mut c_char, usize) -> *mut c_char;
type Realpath = unsafe extern "C" fn(*const c_char, *mut c_char) -> *mut c_char;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn faccessat(folder: c_int, name: *const c_char, mode: c_int, flags: c_int) -> c_int;
}

/// # Safety
/// `Function` must be the type of the C library's function with this name.
unsafe fn original<Function: Copy>(name: &CStr) -> Function {
    // SAFETY: the C library has the function, and a pointer to a function has the size of any other.
    unsafe { core::mem::transmute_copy(&dlsym(RTLD_NEXT, name.as_ptr())) }
}

fn report(descriptor: c_int, name: *const c_char) {
    // SAFETY: only the kernel reads the name, and it checks the pointer.
    unsafe { faccessat(descriptor, name, 0, 0) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    report(VARIABLE_DESCRIPTOR, name);
    // SAFETY: the caller's arguments go on unchanged, to the function that it meant.
    unsafe { original::<Getenv>(c"getenv")(name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getcwd(buffer: *mut c_char, size: usize) -> *mut c_char {
    report(WORKING_FOLDER_DESCRIPTOR, c".".as_ptr());
    // SAFETY: the caller's arguments go on unchanged, to the function that it meant.
    unsafe { original::<Getcwd>(c"getcwd")(buffer, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char {
    report(WORKING_FOLDER_DESCRIPTOR, c".".as_ptr());
    // SAFETY: the caller's arguments go on unchanged, to the function that it meant.
    unsafe { original::<Realpath>(c"realpath")(path, resolved) }
}

#[cfg(script_hook)]
mod script {
    use core::ffi::{c_char, c_int, c_ulong};

    /// The entry of the auxiliary vector that has the path by which this program was started.
    const AT_EXECFN: c_ulong = 31;

    unsafe extern "C" {
        fn secure_getenv(name: *const c_char) -> *const c_char;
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
            let runner = secure_getenv(c"MARSHAL_SCRIPT_RUNNER".as_ptr());
            if runner as usize != 0 && argument_count == 1 {
                let script = getauxval(AT_EXECFN) as *const c_char;
                execl(runner, runner, c"__build-script".as_ptr(), script, 0usize);
            }
        }
    }
}
