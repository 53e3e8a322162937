//! The steps in flight: as bars on a terminal, and elsewhere as a line for each new reason.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use console::Term;
use jiff::Timestamp;

use super::bars::{self, Row};
use super::cargo_frames::CargoProgress;
use super::screen::{Screen, Size, is_in_foreground};
use super::shell::{Shell, Tone, say};
use super::{lone, reason, text};
use crate::exec::{CAPTURED_VARIABLE, Surface};
use crate::model::{Activity, between};
use crate::process::terminal::LeftIn;
use crate::sys::stdio::{self, Author, Stream};

const FRAME: Duration = Duration::from_millis(100);
const REMINDER: Duration = Duration::from_secs(30);
/// Compilers wait briefly all the time, so a line is due only once a step has been held back this long.
const WORTH_A_LINE: Duration = Duration::from_secs(1);

pub(super) struct ProgressDisplay {
    shell: Shell,
    surface: Surface,
    screen: Screen,
    entries: BTreeMap<usize, ShownStep>,
    frame: Vec<String>,
    next_frame: Instant,
    mid_line: bool,
}

struct ShownStep {
    activity: Activity,
    /// On the monotonic clock, so that its age survives a jump of the other.
    began: Instant,
    units: Option<CargoProgress>,
    /// If not, its command has the screen, and it gets lines as it would off a terminal.
    has_bar: bool,
    /// When its activity was set.
    updated: Instant,
    /// Worked out when the activity is set, so that an idle waiter formats nothing on each beat.
    reason_key: Option<String>,
    /// The key of the reason that was last given, and when.
    told: Option<(String, Instant)>,
}

/// Bars need a terminal that can take them, and that is marshal's to draw on.
pub(crate) fn surface(shell: Shell) -> Surface {
    let can_draw = !shell.quiet
        && io::stdout().is_terminal()
        && takes_escapes()
        && !crate::sys::debug_log::is_on()
        && std::env::var_os(CAPTURED_VARIABLE).is_none()
        && is_in_foreground();
    if can_draw { Surface::Bars } else { Surface::Plain }
}

fn takes_escapes() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

impl ProgressDisplay {
    pub(super) fn new(shell: Shell, surface: Surface) -> Self {
        // A step that ends within the first frame never flashes a bar.
        let next_frame = Instant::now() + FRAME;
        Self {
            shell,
            surface,
            screen: Screen::default(),
            entries: BTreeMap::new(),
            frame: Vec::new(),
            next_frame,
            mid_line: false,
        }
    }

    pub(super) fn set(&mut self, activity: &Activity) {
        let before =
            self.entries.remove(&activity.step).filter(|entry| entry.activity.since == activity.since);
        let age = || between(activity.since, Timestamp::now());
        let updated = Instant::now();
        let (began, units, has_bar, told) = match before {
            Some(ShownStep { began, units, has_bar, told, .. }) => (began, units, has_bar, told),
            None => {
                (updated.checked_sub(age()).unwrap_or(updated), None, self.surface == Surface::Bars, None)
            }
        };
        let in_line = activity.wait().map(|wait| reason::key(&wait.blocked));
        let reason_key = in_line.or_else(|| activity.held_back_by.as_deref().map(reason::key_of_yielding));
        let activity = activity.clone();
        self.entries
            .insert(activity.step, ShownStep { activity, began, units, has_bar, updated, reason_key, told });
    }

    pub(super) fn drop_bar(&mut self, step: usize) {
        if self.entries.get_mut(&step).is_some_and(|entry| std::mem::take(&mut entry.has_bar)) {
            self.frame.clear();
            self.screen.clear();
        }
    }

    pub(super) fn set_units(&mut self, step: usize, units: Option<&CargoProgress>) {
        self.entries.entry(step).and_modify(|entry| entry.units = units.cloned());
    }

    /// How long the step has been waiting, if it is.
    pub(super) fn waited(&self, step: usize) -> Option<Duration> {
        self.entries
            .get(&step)
            .filter(|entry| entry.activity.wait().is_some())
            .map(|entry| entry.began.elapsed())
    }

    pub(super) fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let before = self.entries.len();
        self.entries.retain(|step, _| keep(*step));
        if self.entries.len() < before {
            self.frame.clear();
            self.screen.clear();
        }
    }

    /// Clears the way for a message, which starts on a row of its own.
    pub(super) fn shell(&mut self) -> Shell {
        self.screen.clear();
        if std::mem::take(&mut self.mid_line) {
            say("\n");
        }
        self.shell
    }

    pub(super) fn output(&mut self, stream: Stream, author: Author, bytes: &[u8]) -> io::Result<()> {
        if self.surface == Surface::Bars && !bytes.is_empty() {
            self.screen.clear();
            self.mid_line = lone::ends_mid_line(bytes, self.mid_line);
        }
        stdio::write(stream, author, bytes)
    }

    /// The terminal has left `^C` on the cursor's row.
    pub(super) fn note_echo(&mut self) {
        self.screen.clear();
        self.mid_line = io::stderr().is_terminal();
    }

    /// Undoes what a command may have left of its drawing.
    pub(super) fn reset_terminal(&mut self, left_in: LeftIn) {
        if takes_escapes() {
            self.screen.reset(left_in);
        }
    }

    pub(super) fn clear_bars(&mut self) {
        self.screen.clear();
    }

    /// Returns how soon it should be called again.
    pub(super) fn tick(&mut self) -> Option<Duration> {
        if self.surface == Surface::Log {
            return None;
        }
        let without_bar = self.entries.values_mut().filter(|entry| !entry.has_bar);
        let next_line = without_bar.filter_map(|entry| entry.tell(self.shell)).min();
        let next_frame = self.entries.values().any(|entry| entry.has_bar).then(|| self.paint());
        next_line.into_iter().chain(next_frame).min()
    }

    fn paint(&mut self) -> Duration {
        let now = Instant::now();
        if now >= self.next_frame {
            let rows: Vec<Row> = (self.entries.values().filter(|entry| entry.has_bar))
                .map(|entry| Row {
                    activity: &entry.activity,
                    elapsed: now - entry.began,
                    units: entry.units.as_ref(),
                })
                .collect();
            self.frame = bars::frame(&rows, Size::of(&Term::stderr()), self.shell.err);
            self.next_frame = now + FRAME;
        }
        if !self.mid_line && !stdio::is_backed_up(Stream::Err) {
            self.screen.paint(self.frame.clone());
        }
        self.next_frame - now
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.screen.clear();
    }
}

impl ShownStep {
    /// Says why it waits if that is new or has not been said for a while, and returns when it next will.
    fn tell(&mut self, shell: Shell) -> Option<Duration> {
        let key = self.reason_key.as_ref()?;
        let held_back = self.activity.held_back + self.updated.elapsed();
        if self.activity.held_back_by.is_some() && held_back < WORTH_A_LINE {
            return Some(WORTH_A_LINE - held_back);
        }
        if self.told.as_ref().is_none_or(|(told, when)| told != key || when.elapsed() >= REMINDER) {
            let message = self.line(held_back)?;
            // Cargo may have its own bar on this row, and draws it again.
            if self.activity.held_back_by.is_some() && !shell.quiet && takes_escapes() {
                say("\r\x1b[K");
            }
            shell.status(Tone::Caution, "Waiting", &message);
            self.told = Some((key.clone(), Instant::now()));
        }
        self.told.as_ref().map(|(_, when)| REMINDER.saturating_sub(when.elapsed()))
    }

    fn line(&self, held_back: Duration) -> Option<String> {
        let label = text::shortened(&self.activity.label, 60);
        let Some(wait) = self.activity.wait() else {
            let reason = reason::yielding(self.activity.held_back_by.as_deref()?);
            return Some(format!("{label}, for {} so far: {reason}", text::rough_length(held_back)));
        };
        let so_far =
            self.told.as_ref().map(|_| format!(" after {}", text::rough_length(self.began.elapsed())));
        let left = self.activity.expected_end.map(|end| between(Timestamp::now(), end));
        let estimate = left.filter(|left| left.as_secs() > 0 && wait.blocked.known_end().is_none());
        Some(format!(
            "{label}, {} in line{}{}: {}",
            text::ordinal(wait.position),
            so_far.unwrap_or_default(),
            estimate.map(|left| format!(", starts in ~{}", text::rough_length(left))).unwrap_or_default(),
            reason::sentence(&wait.blocked)
        ))
    }
}
