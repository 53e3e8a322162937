//! Points at which a test can make marshal die. A release build has none of this.

/// Dies as if by `kill -9` when `MARSHAL_FAIL_AT` names this point.
#[inline]
pub(crate) fn reach(point: &str) {
    if is_set(point) {
        let _ = nix::sys::signal::raise(nix::sys::signal::Signal::SIGKILL);
    }
}

#[cfg(debug_assertions)]
pub(crate) fn is_set(point: &str) -> bool {
    std::env::var_os("MARSHAL_FAIL_AT").is_some_and(|wanted| wanted == point)
}

#[cfg(not(debug_assertions))]
#[inline]
pub(crate) fn is_set(_point: &str) -> bool {
    false
}
