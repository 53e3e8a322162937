//! Turns tones into ratatui's styles. All text reaches the screen through here, and is made safe on the way.

use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use crate::ui::table::StyledLine;
use crate::ui::{Tone, text};

/// Without colour nothing has a style, so no view may rely on one to tell things apart.
#[derive(Clone, Copy)]
pub(super) struct Theme {
    pub(super) has_colour: bool,
}

impl Theme {
    pub(super) fn style(self, tone: Tone) -> Style {
        match tone {
            _ if !self.has_colour => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dim(),
            Tone::Good => Style::new().fg(Color::Green),
            Tone::Busy => Style::new().fg(Color::Cyan),
            Tone::Caution => Style::new().fg(Color::Yellow),
            Tone::Bad => Style::new().fg(Color::Red),
        }
    }

    pub(super) fn selection(self) -> Style {
        if self.has_colour { Style::new().reversed() } else { Style::new() }
    }

    /// Returns a line of one tone, which is cut to `width`.
    pub(super) fn text(self, tone: Tone, words: &str, width: u16) -> Line<'static> {
        Line::from(Span::styled(text::shortened(words, width.into()), self.style(tone)))
    }

    pub(super) fn line(self, pieces: &StyledLine) -> Line<'static> {
        pieces.iter().map(|(tone, piece)| Span::styled(text::safe(piece), self.style(*tone))).collect()
    }
}
