//! Reads the frames of cargo's own progress bar. Cargo does not promise their format, so whatever does not
//! match is passed on as ordinary output.

/// No frame is longer, even on a very wide terminal.
const MAX_FRAME_BYTES: usize = 2048;

/// What one frame says: how many of cargo's units are done, and the names of the crates that are compiling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct CargoProgress {
    pub(super) done: u32,
    pub(super) total: u32,
    pub(super) names: String,
}

/// Parses a frame such as `Building [==>  ] 3/10: serde, regex`, which cargo ends with a carriage return.
pub(super) fn parse_frame(frame: &[u8]) -> Option<CargoProgress> {
    let text = without_escapes(frame)?;
    let (_, counts) = text.trim().strip_prefix("Building [")?.split_once("] ")?;
    let (counts, names) = counts.split_once(':').unwrap_or((counts, ""));
    let (done, total) = counts.trim().split_once('/')?;
    let total = total.parse().ok().filter(|&total| total > 0)?;
    Some(CargoProgress { done: done.parse().ok()?, total, names: names.trim().to_owned() })
}

/// Whether this line says that compiling is over, though tests may follow.
pub(super) fn ends_build(line: &[u8]) -> bool {
    without_escapes(line).is_some_and(|text| text.trim_start().starts_with("Finished "))
}

fn without_escapes(bytes: &[u8]) -> Option<String> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_FRAME_BYTES)?;
    Some(anstream::adapter::strip_str(text).to_string())
}
