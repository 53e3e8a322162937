//! Shows the steps that wait or run. On a terminal each has a bar, and elsewhere a line is printed for each
//! new reason to wait.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use console::Term;
use jiff::Timestamp;

use super::bars::{self, Row};
use super::cargo_frames::CargoProgress;
use super::screen::{Screen, Size, is_dumb_terminal, is_in_foreground};
use super::shell::{Shell, Tone, write_stderr};
use super::{identity, lone, reason, text};
use crate::exec::{CAPTURED_VARIABLE, Surface};
use crate::model::{Activity, between};
use crate::process::terminal::LeftIn;
use crate::sys::stdio::{self, Author, Stream};

const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// How often a reason that has not changed is printed again.
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);
/// Compilers wait briefly all the time, so a line is due only once a step has been held back this long.
const MIN_HELD_BACK_TO_ANNOUNCE: Duration = Duration::from_secs(1);

pub(crate) struct ProgressDisplay {
    shell: Shell,
    surface: Surface,
    screen: Screen,
    /// The steps that are shown, by their index in the plan.
    entries: BTreeMap<usize, ShownStep>,
    /// The lines of the bars as they were last drawn.
    frame: Vec<String>,
    next_frame: Instant,
    /// Whether output has left text on the cursor's row, where no bar can be painted.
    is_mid_line: bool,
    /// A paused run has no bars, and gives no reasons to wait.
    is_paused: bool,
}

struct ShownStep {
    activity: Activity,
    /// When the activity began. This is on the monotonic clock, so that its age survives a jump of the wall
    /// clock.
    began: Instant,
    cargo_progress: Option<CargoProgress>,
    /// A step whose command draws on the screen itself has no bar, and gets lines as it would off a terminal.
    has_bar: bool,
    /// When its activity was set.
    updated: Instant,
    /// This is worked out when the activity is set, so that an idle waiter formats nothing on each heartbeat.
    reason_key: Option<String>,
    /// The key of the reason that was last printed, and when.
    last_announced: Option<(String, Instant)>,
}

/// Chooses bars only if there is a terminal that can show them, and that is marshal's to draw on.
pub(crate) fn choose_surface(shell: Shell) -> Surface {
    let can_draw = !shell.quiet
        && io::stdout().is_terminal()
        && takes_escapes()
        && !crate::sys::debug_log::is_on()
        && std::env::var_os(CAPTURED_VARIABLE).is_none()
        && is_in_foreground();
    if can_draw { Surface::Bars } else { Surface::Plain }
}

fn takes_escapes() -> bool {
    io::stderr().is_terminal() && !is_dumb_terminal()
}

/// Clears the cursor's row for a message. Cargo may have its own bar there, and draws it again.
fn clear_cargos_bar(shell: Shell) {
    if !shell.quiet && takes_escapes() {
        write_stderr("\r\x1b[K");
    }
}

impl ProgressDisplay {
    pub(crate) fn new(shell: Shell, surface: Surface) -> Self {
        // A step that ends within the first frame never flashes a bar.
        let next_frame = Instant::now() + FRAME_INTERVAL;
        Self {
            shell,
            surface,
            screen: Screen::default(),
            entries: BTreeMap::new(),
            frame: Vec::new(),
            next_frame,
            is_mid_line: false,
            is_paused: false,
        }
    }

    /// Starts showing a step, or updates what is shown of it.
    pub(crate) fn set(&mut self, activity: &Activity) {
        let before =
            self.entries.remove(&activity.step).filter(|entry| entry.activity.since == activity.since);
        let age = || between(activity.since, Timestamp::now());
        let updated = Instant::now();
        let (began, cargo_progress, has_bar, last_announced) = match before {
            Some(ShownStep { began, cargo_progress, has_bar, last_announced, .. }) => {
                (began, cargo_progress, has_bar, last_announced)
            }
            None => {
                (updated.checked_sub(age()).unwrap_or(updated), None, self.surface == Surface::Bars, None)
            }
        };
        let queue_key = activity.wait().map(|wait| reason::waiting_key(&wait.blocked));
        let reason_key = queue_key.or_else(|| activity.held_back_by.as_deref().map(reason::held_back_key));
        let activity = activity.clone();
        self.entries.insert(
            activity.step,
            ShownStep { activity, began, cargo_progress, has_bar, updated, reason_key, last_announced },
        );
    }

    /// Says that the run with this id is paused, and shows nothing more until `resume`.
    pub(crate) fn pause(&mut self, run: &str) {
        self.is_paused = true;
        self.announce(
            Tone::Caution,
            "Paused",
            &format!("until `cargo marshal resume {}`", identity::short_id(run)),
        );
    }

    pub(crate) fn resume(&mut self) {
        self.is_paused = false;
        self.announce(Tone::Good, "Resumed", "after a pause");
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.is_paused
    }

    fn announce(&mut self, tone: Tone, verb: &str, message: &str) {
        if self.surface != Surface::Log {
            let shell = self.shell();
            clear_cargos_bar(shell);
            shell.wrapped_status(tone, verb, message);
        }
    }

    pub(super) fn drop_bar(&mut self, step: usize) {
        if self.entries.get_mut(&step).is_some_and(|entry| std::mem::take(&mut entry.has_bar)) {
            self.frame.clear();
            self.screen.clear();
        }
    }

    pub(super) fn set_cargo_progress(&mut self, step: usize, cargo_progress: Option<&CargoProgress>) {
        self.entries.entry(step).and_modify(|entry| entry.cargo_progress = cargo_progress.cloned());
    }

    /// Returns how long the step has been waiting, or `None` if it is not waiting.
    pub(super) fn waited(&self, step: usize) -> Option<Duration> {
        self.entries
            .get(&step)
            .filter(|entry| entry.activity.wait().is_some())
            .map(|entry| entry.began.elapsed())
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(usize) -> bool) {
        let before = self.entries.len();
        self.entries.retain(|step, _| keep(*step));
        if self.entries.len() < before {
            self.frame.clear();
            self.screen.clear();
        }
    }

    /// Clears the bars, and returns the shell for a message, which then starts on a row of its own.
    pub(crate) fn shell(&mut self) -> Shell {
        self.screen.clear();
        if std::mem::take(&mut self.is_mid_line) {
            write_stderr("\n");
        }
        self.shell
    }

    pub(crate) fn output(&mut self, stream: Stream, author: Author, bytes: &[u8]) -> io::Result<()> {
        if self.surface == Surface::Bars && !bytes.is_empty() {
            self.screen.clear();
            self.is_mid_line = lone::ends_mid_line(bytes, self.is_mid_line);
        }
        stdio::write(stream, author, bytes)
    }

    /// Records that the terminal has echoed `^C` on the cursor's row.
    pub(crate) fn record_echo(&mut self) {
        self.screen.clear();
        self.is_mid_line = io::stderr().is_terminal();
    }

    /// Undoes what a command may have left of its drawing.
    pub(super) fn reset_terminal(&mut self, left_in: LeftIn) {
        if takes_escapes() {
            self.screen.reset(left_in);
        }
    }

    pub(crate) fn clear_bars(&mut self) {
        self.screen.clear();
    }

    /// Paints the bars and prints the lines that are due. Returns how soon it should be called again.
    pub(crate) fn tick(&mut self) -> Option<Duration> {
        if self.surface == Surface::Log || self.is_paused {
            return None;
        }
        let without_bar = self.entries.values_mut().filter(|entry| !entry.has_bar);
        let next_line = without_bar.filter_map(|entry| entry.announce_wait(self.shell)).min();
        let has_bars = self.entries.values().any(|entry| entry.has_bar);
        let next_frame = if has_bars { Some(self.paint()) } else { None };
        next_line.into_iter().chain(next_frame).min()
    }

    fn paint(&mut self) -> Duration {
        let now = Instant::now();
        if now >= self.next_frame {
            let rows: Vec<Row> = (self.entries.values().filter(|entry| entry.has_bar))
                .map(|entry| Row {
                    activity: &entry.activity,
                    elapsed: now - entry.began,
                    cargo_progress: entry.cargo_progress.as_ref(),
                })
                .collect();
            self.frame = bars::frame(&rows, Size::measure(&Term::stderr()), self.shell.err);
            self.next_frame = now + FRAME_INTERVAL;
        }
        if !self.is_mid_line && !stdio::is_backed_up(Stream::Err) {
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
    /// Says why the step waits, if that is new or has not been said for a while. Returns how soon the next
    /// line is due.
    fn announce_wait(&mut self, shell: Shell) -> Option<Duration> {
        let key = self.reason_key.as_ref()?;
        let held_back = self.activity.held_back + self.updated.elapsed();
        if self.activity.held_back_by.is_some() && held_back < MIN_HELD_BACK_TO_ANNOUNCE {
            return Some(MIN_HELD_BACK_TO_ANNOUNCE - held_back);
        }
        if self
            .last_announced
            .as_ref()
            .is_none_or(|(last_key, when)| last_key != key || when.elapsed() >= REMINDER_INTERVAL)
        {
            let message = self.wait_message(held_back)?;
            if self.activity.held_back_by.is_some() {
                clear_cargos_bar(shell);
            }
            shell.wrapped_status(Tone::Caution, "Waiting", &message);
            self.last_announced = Some((key.clone(), Instant::now()));
        }
        self.last_announced.as_ref().map(|(_, when)| REMINDER_INTERVAL.saturating_sub(when.elapsed()))
    }

    fn wait_message(&self, held_back: Duration) -> Option<String> {
        let label = text::shortened(&self.activity.label, 60);
        let own_size =
            self.activity.cpu_seconds_left.map(|seconds| format!(", with {}", text::cpu_left(seconds)));
        let own_size = own_size.unwrap_or_default();
        let Some(wait) = self.activity.wait() else {
            let reason = reason::held_back(self.activity.held_back_by.as_deref()?);
            return Some(format!(
                "{label}, for {} so far{own_size}: {reason}",
                text::rough_duration(held_back)
            ));
        };
        let mut message = format!("{label}, {} in line", text::ordinal(wait.position));
        if self.last_announced.is_some() {
            message += &format!(" after {}", text::rough_duration(self.began.elapsed()));
        }
        // A reason with a known end gives that time itself.
        if let Some(left) = self.activity.expected_end.map(|end| between(Timestamp::now(), end))
            && left.as_secs() > 0
            && wait.blocked.known_end().is_none()
        {
            message += &format!(", starts in ~{}", text::rough_duration(left));
        }
        Some(format!("{message}{own_size}: {}", reason::sentence(&wait.blocked)))
    }
}
