//! Reads cargo's own bar. Its format is not promised, so whatever does not match passes as output.

/// No frame is longer, even on a very wide terminal.
const LONGEST_FRAME: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct CargoProgress {
    pub(super) done: u32,
    pub(super) total: u32,
    pub(super) names: String,
}

/// `Building [==>  ] 3/10: serde, regex`, which cargo ends with a carriage return.
pub(super) fn units(frame: &[u8]) -> Option<CargoProgress> {
    let text = plain(frame)?;
    let (_, counts) = text.trim().strip_prefix("Building [")?.split_once("] ")?;
    let (counts, names) = counts.split_once(':').unwrap_or((counts, ""));
    let (done, total) = counts.trim().split_once('/')?;
    let total = total.parse().ok().filter(|&total| total > 0)?;
    Some(CargoProgress { done: done.parse().ok()?, total, names: names.trim().to_owned() })
}

/// Whether this line says that compiling is over, though tests may follow.
pub(super) fn ends_build(line: &[u8]) -> bool {
    plain(line).is_some_and(|text| text.trim_start().starts_with("Finished "))
}

fn plain(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= LONGEST_FRAME)?;
    Some(anstream::adapter::strip_str(text).to_string())
}
