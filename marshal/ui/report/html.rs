use crate::ui::text;

/// Safe between tags and within double quotes.
pub(super) fn escaped(words: &str) -> String {
    text::shortened(words, 300)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
