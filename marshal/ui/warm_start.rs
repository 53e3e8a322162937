//! What a warm start says, among cargo's own lines.

use super::reason::first_few;
use super::shell::{Shell, Tone};
use super::text::{counted, size};
use crate::cache::WarmNews;
use crate::sys::files::with_tilde;

pub(crate) fn tell(shell: Shell, news: WarmNews) {
    match news {
        WarmNews::OfCargo { verb: verb @ "Blocking", rest } => shell.status(Tone::Busy, verb, rest),
        WarmNews::OfCargo { verb, rest } => shell.status(Tone::Good, verb, rest),
        WarmNews::Took { crates, bytes, from, baked } => {
            let mut message =
                format!("{} ({}) from {}", counted(crates, "compiled crate"), size(bytes), with_tilde(from));
            if !baked.is_empty() {
                let names = first_few(&Vec::from_iter(baked), |name| format!("`{name}`"));
                message += &format!("; left out for having its path: {names}");
            }
            shell.status(Tone::Good, "Took", &message);
        }
        WarmNews::DiskIsShort { needed, free, from } => shell.note(&format!(
            "nothing is taken from {}, since that calls for {} of disk, and {} is free",
            with_tilde(from),
            size(needed),
            size(free)
        )),
    }
}
