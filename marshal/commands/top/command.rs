//! The event loop of `top`.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use nix::poll::{PollTimeout, poll};
use nix::sys::signal::Signal;
use ratatui::crossterm::event::{self, KeyEvent};
use ratatui::crossterm::style::force_color_output;

use super::dashboard::{Action, Dashboard, Request};
use super::reader::{Focus, Reader, Update};
use super::screen;
use super::terminal::{self, FullScreen};
use crate::commands::context::Context;
use crate::commands::control::{self, Reply};
use crate::commands::status::StatusQuery;
use crate::model::{Problem, Result};
use crate::process::signals::{self, Received, Signals};
use crate::ui::Tone;

enum Event {
    Key(KeyEvent),
    Signal(Received),
    Update(Update),
    ActionEnded(Result<Reply>),
    /// The terminal can no longer be read.
    InputEnded,
}

/// Why the screen is given back.
enum Leaving {
    Quit,
    Signalled(Signal),
    /// The screen is taken again after `fg`.
    Suspend,
    /// Something else has had the terminal, so it is set up afresh.
    Redraw,
}

struct EventLoop<'a> {
    context: &'a Context,
    events: Receiver<Event>,
    sender: Sender<Event>,
    reader: Sender<Focus>,
    dashboard: Dashboard,
    /// How many actions have yet to report.
    running_actions: usize,
}

pub(crate) fn execute(context: &Context) -> Result<()> {
    if !terminal::is_available() {
        return Err(Problem::new("`top` needs a terminal")
            .help("`cargo marshal status` prints the same runs as text, or as JSON with `--json`"));
    }
    let query = StatusQuery::new(context, None)?;
    let cannot = |cause| Problem::new(format!("cannot start `top`: {cause}"));
    let signals = Arc::new(Signals::catch().map_err(cannot)?);
    let (sender, events) = mpsc::channel();
    let updates = sender.clone();
    let reader = Reader::start(context, query, move |update| _ = updates.send(Event::Update(update)))?;
    forward_signals(signals.clone(), sender.clone()).map_err(cannot)?;
    forward_keys(sender.clone()).map_err(cannot)?;
    terminal::restore_on_panic();
    // The palette has already taken `NO_COLOR` and `--color` into account.
    force_color_output(true);

    let dashboard = Dashboard::new(context.shell.out.has_colour());
    let mut event_loop = EventLoop { context, events, sender, reader, dashboard, running_actions: 0 };
    let signal = loop {
        match event_loop.show().map_err(Problem::cannot_print)? {
            Leaving::Quit => break event_loop.finish_actions(),
            Leaving::Signalled(signal) => break Some(signal),
            Leaving::Suspend => _ = signals.suspend(),
            Leaving::Redraw => {}
        }
    };
    if let Some(signal) = signal {
        signals::die_by(signal);
    }
    Ok(())
}

impl EventLoop<'_> {
    /// Takes the screen, and handles events until it must be given back.
    fn show(&mut self) -> io::Result<Leaving> {
        let mut terminal = FullScreen::enter()?;
        loop {
            terminal.draw(|frame| screen::draw(frame, &mut self.dashboard))?;
            let focus = self.dashboard.focus();
            let mut next = self.events.recv().ok();
            while let Some(event) = next {
                if let Some(leaving) = self.handle(event) {
                    return Ok(leaving);
                }
                next = self.events.try_recv().ok();
            }
            if self.dashboard.focus() != focus {
                let _ = self.reader.send(self.dashboard.focus());
            }
        }
    }

    fn handle(&mut self, event: Event) -> Option<Leaving> {
        match event {
            Event::Key(key) => match self.dashboard.press(key)? {
                Request::Quit => return Some(Leaving::Quit),
                Request::Suspend => return self.suspend(),
                Request::Redraw => return Some(Leaving::Redraw),
                Request::Act(action, run) => self.start(action, run),
            },
            Event::Signal(Received::Keyboard(signal) | Received::Sent(signal, _)) => {
                return Some(Leaving::Signalled(signal));
            }
            Event::Signal(Received::Suspend(_)) => return self.suspend(),
            Event::Signal(Received::Resume) => return Some(Leaving::Redraw),
            // The next frame has the new size.
            Event::Signal(Received::Resize(_) | Received::User(_)) => {}
            Event::Update(update) => self.dashboard.update(update),
            Event::ActionEnded(result) => {
                self.running_actions -= 1;
                self.dashboard.report(result);
                let _ = self.reader.send(Focus { wants_runs_now: true, ..self.dashboard.focus() });
            }
            Event::InputEnded => return Some(Leaving::Quit),
        }
        None
    }

    /// An action may hold the queue's lock, and stopping with that would block every run.
    fn suspend(&self) -> Option<Leaving> {
        if self.running_actions == 0 { Some(Leaving::Suspend) } else { None }
    }

    /// Runs the command on a thread of its own, since a cancel waits until its run has cleaned up.
    fn start(&mut self, action: Action, run: String) {
        let command = match action {
            Action::Bump => control::bump,
            Action::Pause => control::pause,
            Action::Resume => control::resume,
            Action::Cancel => control::cancel,
        };
        let (context, sender) = (self.context.clone(), self.sender.clone());
        let act = move || _ = sender.send(Event::ActionEnded(command(&context, run.as_ref())));
        match signals::spawn_with_signals_blocked(act) {
            Ok(_) => self.running_actions += 1,
            Err(cause) => self.dashboard.report(Err(Problem::new(format!("cannot start a thread: {cause}")))),
        }
    }

    /// Sees the actions through that were begun just before `q`. Returns the signal that cut that short, if one did.
    fn finish_actions(&mut self) -> Option<Signal> {
        let shell = self.context.shell;
        if self.running_actions > 0 {
            shell.status(Tone::Busy, "Waiting", "for the last key to take effect");
        }
        while self.running_actions > 0 {
            match self.events.recv().ok()? {
                Event::Signal(Received::Keyboard(signal) | Received::Sent(signal, _)) => return Some(signal),
                Event::ActionEnded(result) => {
                    self.running_actions -= 1;
                    result.map_or_else(|problem| shell.error(&problem), |reply| reply.print(shell));
                }
                _ => {}
            }
        }
        None
    }
}

fn forward_signals(signals: Arc<Signals>, events: Sender<Event>) -> io::Result<()> {
    let forward = move || {
        while signals.take().into_iter().all(|received| events.send(Event::Signal(received)).is_ok()) {
            let _ = poll(&mut [signals.poll_fd()], PollTimeout::NONE);
        }
    };
    signals::spawn_with_signals_blocked(forward).map(drop)
}

fn forward_keys(events: Sender<Event>) -> io::Result<()> {
    let forward = move || {
        while let Ok(input) = event::read() {
            if let Some(key) = input.as_key_press_event() {
                let _ = events.send(Event::Key(key));
            }
        }
        let _ = events.send(Event::InputEnded);
    };
    signals::spawn_with_signals_blocked(forward).map(drop)
}
