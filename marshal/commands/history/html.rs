//! Escapes text for the report.

use crate::ui::text;

/// Returns text that is safe between tags and within double quotes. Very long text is cut.
pub(super) fn escaped(words: &str) -> String {
    text::shortened(words, 300)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
