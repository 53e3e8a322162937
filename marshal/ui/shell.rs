//! The one owner of stdout and stderr. Each message is escaped here and leaves in one write.

use std::io::{self, ErrorKind};
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

use super::text::safe;
use crate::model::{Location, Problem, Result, without_passwords};
use crate::sys::stdio::{self, Author, Stream};

/// Cargo's verbs end at this column.
pub(super) const VERB_WIDTH: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Caution,
    Bad,
}

/// Whether one stream takes colour.
#[derive(Clone, Copy)]
pub(super) struct Palette(pub(super) bool);

#[derive(Clone, Copy)]
pub(crate) struct Shell {
    pub(super) quiet: bool,
    pub(super) out: Palette,
    pub(super) err: Palette,
}

impl Palette {
    pub(super) fn paint(self, tone: Tone, text: &str) -> String {
        let bold = |colour: AnsiColor| colour.on_default().bold();
        let style = match tone {
            _ if !self.0 || text.is_empty() => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dimmed(),
            Tone::Good => bold(AnsiColor::Green),
            Tone::Busy => bold(AnsiColor::Cyan),
            Tone::Caution => bold(AnsiColor::Yellow),
            Tone::Bad => bold(AnsiColor::Red),
        };
        format!("{style}{}{style:#}", safe(text))
    }
}

/// For a message that comes before the flags are known, or where there are none.
impl Default for Shell {
    fn default() -> Self {
        Self::new(false, None)
    }
}

impl Shell {
    pub(crate) fn new(quiet: bool, colour: Option<ColorChoice>) -> Self {
        let as_for_cargo = || match std::env::var("CARGO_TERM_COLOR").as_deref() {
            Ok("always") => ColorChoice::Always,
            Ok("never") => ColorChoice::Never,
            _ => ColorChoice::Auto,
        };
        colour.unwrap_or_else(as_for_cargo).write_global();
        let palette = |choice| Palette(choice != ColorChoice::Never);
        let (out, err) = (AutoStream::choice(&io::stdout()), AutoStream::choice(&io::stderr()));
        Self { quiet, out: palette(out), err: palette(err) }
    }

    pub(crate) fn status(self, tone: Tone, verb: &str, message: &str) {
        if !self.quiet {
            let verb = self.err.paint(tone, &format!("{verb:>VERB_WIDTH$}"));
            say(&format!("{verb} {}\n", safe(message)));
        }
    }

    pub(crate) fn note(self, message: &str) {
        if !self.quiet {
            self.explain(Level::NOTE, &Problem::new(message));
        }
    }

    pub(crate) fn warn(self, problem: &Problem) {
        self.explain(Level::WARNING, problem);
    }

    pub(crate) fn warn_of_each<'a>(self, problems: impl IntoIterator<Item = &'a Problem>) {
        problems.into_iter().for_each(|problem| self.warn(problem));
    }

    pub(crate) fn error(self, problem: &Problem) {
        self.explain(Level::ERROR, problem);
    }

    /// Data that was asked for. A reader who has left is no error.
    pub(crate) fn print(self, text: &str) -> Result<()> {
        match stdio::write(Stream::Out, Author::Marshal, text.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Problem::cannot_print(error)),
            _ => Ok(()),
        }
    }

    pub(crate) fn line(self, text: &str) -> Result<()> {
        self.print(&(safe(text) + "\n"))
    }

    pub(crate) fn json(self, value: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(value).map_err(Problem::cannot_print)?;
        self.print(&(text + "\n"))
    }

    fn explain(self, level: Level, problem: &Problem) {
        // What another program said keeps its lines, set in so that none passes for marshal's.
        let message = problem.message.lines().map(safe).collect::<Vec<_>>().join("\n");
        let (title, help) = (level.primary_title(message), problem.help.as_deref().map(safe));
        let groups: Vec<Group> = match &problem.location {
            Some(Location { source, span }) => {
                let (text, span) = safe_source(&without_passwords(&source.text), span);
                let snippet = Snippet::source(text).path(safe(&source.path.to_string_lossy()));
                let group = title.element(snippet.annotation(AnnotationKind::Primary.span(span)));
                vec![group.elements(help.map(|help| Level::HELP.message(help)))]
            }
            None => {
                let titles = std::iter::once(title).chain(help.map(|help| Level::HELP.primary_title(help)));
                titles.map(Group::with_title).collect()
            }
        };
        let renderer = if self.err.0 { Renderer::styled() } else { Renderer::plain() };
        say(&groups.into_iter().map(|group| renderer.render(&[group]) + "\n").collect::<String>());
    }
}

/// An error is dropped, since stderr is where it would be reported.
pub(super) fn say(text: &str) {
    let _ = stdio::write(Stream::Err, Author::Marshal, text.as_bytes());
}

/// A file's text with its lines and tabs kept and all else made safe, and where `span` lies in that.
fn safe_source(text: &str, span: &Range<usize>) -> (String, Range<usize>) {
    let shown = |text: &str| -> String {
        let keep = |sign: char| {
            if "\n\t".contains(sign) { sign.to_string() } else { safe(sign.encode_utf8(&mut [0; 4])) }
        };
        text.chars().map(keep).collect()
    };
    let moved = |offset: usize| shown(&text[..text.floor_char_boundary(offset)]).len();
    (shown(text), moved(span.start)..moved(span.end))
}
