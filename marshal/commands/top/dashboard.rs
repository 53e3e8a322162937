//! What `top` shows at this moment, and how keys and readings change that.

use std::collections::VecDeque;
use std::time::Duration;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::details::Details;
use super::load::Load;
use super::reader::{Focus, Runs, Tab, Update};
use super::recent::RecentRuns;
use super::row::RunRow;
use crate::commands::control::Reply;
use crate::commands::status::StatusReply;
use crate::commands::worktrees::WorktreeListing;
use crate::model::{Moment, Problem, Result};
use crate::ui::Tone;
use crate::ui::identity::short_id;

pub(super) const TABS: [(Tab, &str); 4] = [
    (Tab::Runs, "Runs"),
    (Tab::Resources, "Resources"),
    (Tab::Worktrees, "Worktrees"),
    (Tab::Recent, "Recent"),
];
/// No window has room for a longer history than this many loads.
const MAX_LOADS: usize = 200;
/// The result of an action hides the list of keys for this long.
const MESSAGE_TIME: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct Dashboard {
    pub(super) has_colour: bool,
    pub(super) tab: Tab,
    pub(super) dialog: Option<Dialog>,
    /// The result of the last action, and when it came.
    pub(super) message: Option<(Tone, String, Moment)>,
    pub(super) warning: Option<Problem>,
    /// This is `None` until the queue has been read.
    pub(super) runs: Option<Runs>,
    /// The index of the selected run, which follows that run when the rows change.
    pub(super) selected: usize,
    /// The first row that is visible, in the list of runs and on any other tab. Drawing corrects both.
    pub(super) first_run: usize,
    pub(super) first_line: usize,
    /// How many rows a page key moves by, which drawing finds out.
    pub(super) page_length: usize,
    pub(super) details: Details,
    /// The machine's load, oldest first.
    pub(super) loads: VecDeque<Load>,
    pub(super) resources: Option<Box<StatusReply>>,
    pub(super) worktrees: Option<Result<WorktreeListing>>,
    pub(super) recent: Option<RecentRuns>,
}

pub(super) enum Dialog {
    Keys,
    /// The run is kept here, because the selection may move on before the user answers.
    ConfirmCancel(Box<RunRow>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Bump,
    Pause,
    Resume,
    Cancel,
}

/// What a key asks of the event loop.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Request {
    Quit,
    Suspend,
    Redraw,
    /// Runs a command on the run with this id.
    Act(Action, String),
}

impl Dashboard {
    pub(super) fn new(has_colour: bool) -> Self {
        Self { has_colour, ..Self::default() }
    }

    pub(super) fn rows(&self) -> &[RunRow] {
        self.runs.as_ref().map_or(&[], |runs| &runs.rows)
    }

    pub(super) fn selected_run(&self) -> Option<&RunRow> {
        self.rows().get(self.selected)
    }

    pub(super) fn focus(&self) -> Focus {
        Focus {
            tab: self.tab,
            selected: self.selected_run().map(|run| run.key.clone()),
            wants_runs_now: false,
        }
    }

    pub(super) fn update(&mut self, update: Update) {
        match update {
            Update::Runs(runs) => self.set_runs(runs),
            Update::Resources(reply) => self.resources = Some(reply),
            Update::Warning(warning) => self.warning = warning,
            Update::Details(details) => self.details = details,
            Update::Load(load) => {
                if self.loads.len() == MAX_LOADS {
                    self.loads.pop_front();
                }
                self.loads.push_back(load);
            }
            Update::Worktrees(listing) => self.worktrees = Some(listing),
            Update::Recent(recent) => self.recent = Some(recent),
        }
        self.message.take_if(|(_, _, since)| since.elapsed() > MESSAGE_TIME);
    }

    pub(super) fn report(&mut self, result: Result<Reply>) {
        match result {
            Ok(Reply::Done { verb, object }) => self.say(Tone::Good, format!("{verb} {object}")),
            Ok(Reply::Needless(reason)) => self.say(Tone::Plain, reason),
            Err(problem) => self.say(Tone::Bad, problem.message),
        }
    }

    pub(super) fn press(&mut self, key: KeyEvent) -> Option<Request> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return match (key.modifiers, key.code) {
                (KeyModifiers::CONTROL, KeyCode::Char('c')) => Some(Request::Quit),
                (KeyModifiers::CONTROL, KeyCode::Char('z')) => Some(Request::Suspend),
                (KeyModifiers::CONTROL, KeyCode::Char('l')) => Some(Request::Redraw),
                _ => None,
            };
        }
        self.message = None;
        match (self.dialog.take(), key.code) {
            (Some(Dialog::ConfirmCancel(run)), KeyCode::Char('y' | 'Y')) => {
                Some(self.act(Action::Cancel, &run))
            }
            (_, KeyCode::Char('q')) | (None, KeyCode::Esc) => Some(Request::Quit),
            (Some(_), _) => None,
            (None, code) => self.press_on_tab(code),
        }
    }

    fn press_on_tab(&mut self, code: KeyCode) -> Option<Request> {
        let tab = TABS.iter().position(|(tab, _)| *tab == self.tab).unwrap_or(0);
        let page = self.page_length.max(1).cast_signed();
        let run = if self.tab == Tab::Runs { self.selected_run().cloned() } else { None };
        match (code, run) {
            (KeyCode::Char('?'), _) => self.dialog = Some(Dialog::Keys),
            (KeyCode::Tab | KeyCode::Right, _) => self.open_tab(tab + 1),
            (KeyCode::BackTab | KeyCode::Left, _) => self.open_tab(tab + TABS.len() - 1),
            (KeyCode::Char(digit @ '1'..='4'), _) => self.open_tab(digit as usize - '1' as usize),
            (KeyCode::Up | KeyCode::Char('k'), _) => self.scroll(-1),
            (KeyCode::Down | KeyCode::Char('j'), _) => self.scroll(1),
            (KeyCode::PageUp, _) => self.scroll(-page),
            (KeyCode::PageDown, _) => self.scroll(page),
            (KeyCode::Home, _) => self.scroll(isize::MIN),
            (KeyCode::End, _) => self.scroll(isize::MAX),
            (KeyCode::Char('b'), Some(run)) => return Some(self.act(Action::Bump, &run)),
            (KeyCode::Char('p'), Some(run)) => return Some(self.act(Action::Pause, &run)),
            (KeyCode::Char('r'), Some(run)) => return Some(self.act(Action::Resume, &run)),
            (KeyCode::Char('c'), Some(run)) => self.dialog = Some(Dialog::ConfirmCancel(Box::new(run))),
            _ => {}
        }
        None
    }

    fn act(&mut self, action: Action, run: &RunRow) -> Request {
        let verb = match action {
            Action::Bump => "Bumping",
            Action::Pause => "Pausing",
            Action::Resume => "Resuming",
            Action::Cancel => "Cancelling",
        };
        self.say(Tone::Busy, format!("{verb} {}  {}", short_id(&run.id), run.label));
        Request::Act(action, run.id.clone())
    }

    fn say(&mut self, tone: Tone, message: String) {
        self.message = Some((tone, message, Moment::now()));
    }

    fn open_tab(&mut self, index: usize) {
        self.tab = TABS[index % TABS.len()].0;
        self.first_line = 0;
    }

    fn scroll(&mut self, rows: isize) {
        if self.tab == Tab::Runs {
            self.selected =
                self.selected.saturating_add_signed(rows).min(self.rows().len().saturating_sub(1));
        } else {
            self.first_line = self.first_line.saturating_add_signed(rows);
        }
    }

    /// Keeps the same run selected. If its step has ended, that is the next step of its job, or else its neighbour.
    fn set_runs(&mut self, runs: Runs) {
        let moved_to = self.selected_run().and_then(|before| {
            let same_step = runs.rows.iter().position(|run| run.key == before.key);
            same_step.or_else(|| runs.rows.iter().position(|run| run.id == before.id))
        });
        self.selected = moved_to.unwrap_or(self.selected).min(runs.rows.len().saturating_sub(1));
        self.runs = Some(runs);
    }
}
