//! Undoes what rustup and cargo leave in the environment when they start `cargo marshal`.

use std::process::{Command, Stdio};

const TOOLCHAIN: &str = "RUSTUP_TOOLCHAIN";
const SOURCE: &str = "RUSTUP_TOOLCHAIN_SOURCE";

/// Whether marshal may run rustup, which takes several times as long as a whole wrapped run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rustup {
    MayBeAsked,
    NotWorthAsking,
}

/// Removes `CARGO`, and the toolchain that rustup chose for the current folder. That choice would overrule
/// the `rust-toolchain.toml` in a step's own folder. A toolchain that the user chose stays.
///
/// # Safety
///
/// No other thread may exist.
pub(crate) unsafe fn forget_cargos_choices(rustup: Rustup) {
    let was_chosen_by_folder = match std::env::var_os(SOURCE) {
        Some(source) => source != "cli" && source != "env",
        // Before version 1.29, rustup does not say where its choice came from.
        None => {
            rustup == Rustup::MayBeAsked && std::env::var(TOOLCHAIN).is_ok_and(|name| is_active_anyway(&name))
        }
    };
    let names: &[&str] = if was_chosen_by_folder { &["CARGO", TOOLCHAIN, SOURCE] } else { &["CARGO"] };
    for name in names {
        // SAFETY: the caller has no other thread.
        unsafe { std::env::remove_var(name) };
    }
}

/// Returns whether rustup would choose `toolchain` for this folder even without the variable.
fn is_active_anyway(toolchain: &str) -> bool {
    let mut rustup = Command::new("rustup");
    rustup.args(["show", "active-toolchain"]).env_remove(TOOLCHAIN).env("RUSTUP_AUTO_INSTALL", "0");
    let answer = rustup.stdin(Stdio::null()).output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&answer).split_whitespace().next() == Some(toolchain)
}
