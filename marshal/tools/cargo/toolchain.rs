//! What rustup and cargo leave in the environment when they start `cargo marshal`.

use std::process::{Command, Stdio};

const TOOLCHAIN: &str = "RUSTUP_TOOLCHAIN";
const SOURCE: &str = "RUSTUP_TOOLCHAIN_SOURCE";

/// Whether rustup may be asked, which costs as much as several turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rustup {
    MayBeAsked,
    NotWorthAsking,
}

/// The toolchain that was chosen for this folder would overrule the `rust-toolchain.toml` of a step's
/// own folder. One that the user chose stays.
///
/// # Safety
///
/// No other thread may exist.
pub(crate) unsafe fn forget_cargos_choices(rustup: Rustup) {
    let is_the_folders = match std::env::var_os(SOURCE) {
        Some(source) => source != "cli" && source != "env",
        // Rustup before 1.29 does not say.
        None => {
            rustup == Rustup::MayBeAsked && std::env::var(TOOLCHAIN).is_ok_and(|name| is_active_anyway(&name))
        }
    };
    for name in [TOOLCHAIN, SOURCE].into_iter().filter(|_| is_the_folders).chain(["CARGO"]) {
        // SAFETY: the caller has no other thread.
        unsafe { std::env::remove_var(name) };
    }
}

fn is_active_anyway(toolchain: &str) -> bool {
    let mut rustup = Command::new("rustup");
    rustup.args(["show", "active-toolchain"]).env_remove(TOOLCHAIN).env("RUSTUP_AUTO_INSTALL", "0");
    let answer = rustup.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&answer).split_whitespace().next() == Some(toolchain)
}
