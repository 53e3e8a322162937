//! One pass down the line: who can go, and what each of the others waits for.

use std::collections::HashMap;
use std::fs;
use std::rc::Rc;

use jiff::Timestamp;

use super::admission::{Against, Standing};
use super::bell::{Bell, Call};
use super::books::Books;
use super::clock::Moment;
use super::folder::{Folder, Lock};
use super::liveness::{self, Found, Live};
use super::name::{Mask, ShapeHash, Stage, TicketId, TicketName};
use super::need::Resource;
use super::ticket::Ticket;
use super::{Blocked, Error, Party, cycle};
use crate::pick::Aging;

pub(super) const MOST_TICKETS: usize = 4096;

/// The queue as it stands. With the lock, reading it also sweeps away the dead.
pub(super) struct Line<'a> {
    folder: &'a Folder,
    lock: Option<&'a Lock>,
    now: Moment,
    pub(super) books: Books<'a>,
    pub(super) standing: Standing,
    waiting: Vec<TicketName>,
    /// The refused so far, in order. Those of a shape already refused may be dead.
    refused: Vec<(TicketName, Rc<Obstacle>)>,
    /// Waiters that should wake: they can go, or have something to mend.
    invited: Vec<TicketId>,
}

/// What refused waiters of one shape have in common.
struct Obstacle {
    example: Rc<Ticket>,
    resource: Resource,
}

/// Whose reasons a pass works out. It decides for everyone alike.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Nobody,
    One(&'a Ticket),
    Everyone,
}

pub(super) enum Verdict {
    /// The ticket, with the grant it would get.
    Ready(Ticket),
    Blocked(Stuck),
    Suspended,
}

pub(super) struct Stuck {
    pub(super) blocked: Blocked,
    pub(super) resource: Resource,
    /// From 1.
    pub(super) place: usize,
    /// Whose end it should wake for.
    pub(super) watch: Vec<TicketId>,
    /// No pass opens its ticket, so nobody would notice if it were suspended.
    pub(super) is_unread: bool,
}

/// Wakes whoever can go. It takes no lock, since a wake-up promises nothing.
pub(super) fn invite(folder: &Folder) {
    let waiting = folder.list(Stage::Waiting.folder()).unwrap_or_default();
    if !waiting.is_empty()
        && let Ok(mut line) = Line::with_waiting(folder, None, waiting)
        && line.walk(Subject::Nobody).is_ok()
    {
        ring(folder, line.invited);
    }
}

pub(super) fn ring(folder: &Folder, tickets: impl IntoIterator<Item = TicketId>) {
    for id in tickets {
        Bell::ring(&liveness::bell_path(folder, id), Call::Invite);
    }
}

impl<'a> Line<'a> {
    pub(super) fn read(folder: &'a Folder, lock: Option<&'a Lock>) -> Result<Self, Error> {
        Self::with_waiting(folder, lock, folder.list(Stage::Waiting.folder())?)
    }

    fn with_waiting(
        folder: &'a Folder,
        lock: Option<&'a Lock>,
        files: Vec<std::ffi::OsString>,
    ) -> Result<Self, Error> {
        let mut line = Self {
            folder,
            lock,
            now: Moment::now(),
            books: Books::new(folder, lock),
            standing: Standing::default(),
            waiting: Vec::with_capacity(files.len()),
            refused: Vec::new(),
            invited: Vec::new(),
        };
        for file in files {
            match TicketName::parse(&file) {
                Some(name) => line.waiting.push(name),
                None => drop(line.stray_lives(Stage::Waiting, &file)),
            }
        }
        for file in folder.list(Stage::Held.folder())? {
            let Some(name) = TicketName::parse(&file) else {
                if line.stray_lives(Stage::Held, &file) {
                    line.standing.unreadable.push((Mask::EVERYTHING, unreadable(file.to_string_lossy())));
                }
                continue;
            };
            match line.probe(name, Stage::Held)?.map(|live| live.read()) {
                Some(Ok(holder)) => line.standing.holders.push(Rc::new(holder)),
                Some(Err(error @ Error::Newer { .. })) => return Err(error),
                Some(Err(_)) => line.standing.unreadable.push((name.mask, unreadable(name.id))),
                None => {}
            }
        }
        Ok(line)
    }

    pub(super) fn has_waiter(&self, id: TicketId) -> bool {
        self.waiting.iter().any(|name| name.id == id)
    }

    /// Whether the live tickets are more than the limit.
    pub(super) fn is_overfull(&mut self) -> Result<bool, Error> {
        let held = self.standing.holders.len();
        if self.waiting.len() + held <= MOST_TICKETS {
            return Ok(false);
        }
        for name in std::mem::take(&mut self.waiting) {
            if self.probe(name, Stage::Waiting)?.is_some() {
                self.waiting.push(name);
            }
        }
        Ok(self.waiting.len() + held > MOST_TICKETS)
    }

    /// Decides for each waiter in order, and returns the verdicts on the subject.
    pub(super) fn walk(&mut self, subject: Subject) -> Result<Vec<(Rc<Ticket>, Verdict)>, Error> {
        let own = match subject {
            Subject::One(ticket) => Some(Rc::new(ticket.clone())),
            _ => None,
        };
        let (order, nested) = self.order(own.as_ref())?;
        let everyone = matches!(subject, Subject::Everyone);
        let mut settled_shapes: HashMap<ShapeHash, Rc<Obstacle>> = HashMap::new();
        let mut verdicts = Vec::new();

        for name in order {
            let own = own.as_ref().filter(|own| own.id() == name.id);
            let explained = everyone || own.is_some();
            // This is what keeps a long line cheap: like tickets are neither opened nor decided.
            if !explained && let Some(obstacle) = settled_shapes.get(&name.shape) {
                self.refused.push((name, obstacle.clone()));
                continue;
            }
            let (ticket, suspended) = match own {
                Some(own) => (own.clone(), false),
                None => match self.read_waiter(name)? {
                    Some(found) => found,
                    None => continue,
                },
            };
            if suspended {
                verdicts.extend(explained.then_some((ticket, Verdict::Suspended)));
                continue;
            }
            match self.standing.shortfall(&ticket, Against::FactsAndLine, &mut self.books) {
                Ok(None) => {
                    let granted = ticket.granted(self.standing.lanes(&ticket));
                    self.standing.promise(&Rc::new(granted.clone()));
                    self.invited.extend(own.is_none().then_some(name.id));
                    verdicts.extend(explained.then_some((ticket, Verdict::Ready(granted))));
                }
                Ok(Some(shortfall)) => {
                    let resource = shortfall.resource.clone();
                    if explained {
                        let blocked = self.standing.explain(&ticket, &shortfall, &mut self.books)?;
                        let is_unread = settled_shapes.contains_key(&name.shape) && !name.has_ancestors;
                        let mut stuck = Stuck {
                            blocked,
                            resource: resource.clone(),
                            place: 0,
                            watch: Vec::new(),
                            is_unread,
                        };
                        if own.is_some() {
                            self.locate(&ticket, &nested, &mut stuck)?;
                        }
                        verdicts.push((ticket.clone(), Verdict::Blocked(stuck)));
                    }
                    self.standing.keep(&ticket, &shortfall);
                    let obstacle = Rc::new(Obstacle { example: ticket, resource });
                    if shortfall.keeps_only_what_is_short() {
                        settled_shapes.insert(name.shape, obstacle.clone());
                    }
                    self.refused.push((name, obstacle));
                }
                Err(error) if own.is_some() => return Err(error),
                // A damaged ledger or gate is that waiter's to report, and stops nobody else.
                Err(_) => self.invited.push(name.id),
            }
        }
        Ok(verdicts)
    }

    /// Who to wake after this pass, when `mover` has taken a grant or changed what it waits for.
    ///
    /// The new front of each line must start to watch the holders, and a waiter that a debit has
    /// priced out may have to give up.
    pub(super) fn take_wake_ups(&mut self, mover: Option<&Ticket>) -> Vec<TicketId> {
        let mut tickets = std::mem::take(&mut self.invited);
        let Some(mover) = mover else { return tickets };
        let now = self.books.now;
        for need in &mover.shape.needs {
            let others = || self.refused.iter().filter(|(name, _)| name.id != mover.id());
            tickets.extend(
                others().find(|(_, obstacle)| obstacle.resource == need.resource).map(|(name, _)| name.id),
            );
            if mover.grant.is_some()
                && !need.windows.is_empty()
                && let Ok(ledger) = self.books.ledger()
            {
                let priced_out = |theirs: &super::Need| {
                    let left = |&window: &super::Window| {
                        window.limit.saturating_sub(ledger.usage(&need.resource, window, now).spent)
                    };
                    theirs.windows.iter().map(left).any(|left| left < theirs.amount)
                };
                let short = others()
                    .filter(|(_, obstacle)| obstacle.example.need(&need.resource).is_some_and(priced_out));
                tickets.extend(short.map(|(name, _)| name.id));
            }
        }
        tickets
    }

    /// The aging rank, with nested runs in front. Those are returned as well.
    fn order(&mut self, own: Option<&Rc<Ticket>>) -> Result<(Vec<TicketName>, Vec<Rc<Ticket>>), Error> {
        let mut names = std::mem::take(&mut self.waiting);
        names.retain(|name| own.is_none_or(|own| own.id() != name.id));
        let mut nested: Vec<Rc<Ticket>> = own.into_iter().cloned().collect();
        for &name in names.iter().filter(|name| name.has_ancestors) {
            nested.extend(self.read_waiter(name)?.map(|(ticket, _)| ticket));
        }
        nested.retain(|ticket| self.standing.is_nested(ticket));
        names.extend(own.map(|own| own.name));
        // Two may arrive on one tick of the clock, and each must not think the other first.
        names.sort_unstable_by_key(|name| (name.since, name.id));

        let arrivals = names.iter().map(|name| (name.priority.into(), name.since.milliseconds()));
        let ranked = Aging::by_the_minute().order_arrivals(arrivals, self.now.milliseconds());
        let mut order: Vec<TicketName> = ranked.iter().map(|ranked| names[ranked.index]).collect();
        if !nested.is_empty() {
            order.sort_by_cached_key(|name| !nested.iter().any(|ticket| ticket.id() == name.id));
        }
        Ok((order, nested))
    }

    /// The front of a line watches the holders, and each of the others the waiter before it.
    fn locate(&mut self, ticket: &Ticket, nested: &[Rc<Ticket>], stuck: &mut Stuck) -> Result<(), Error> {
        for index in (0..self.refused.len()).rev() {
            let (name, obstacle) = self.refused[index].clone();
            if obstacle.resource == stuck.resource {
                match self.probe(name, Stage::Waiting)? {
                    Some(_) => stuck.watch.push(name.id),
                    None => drop(self.refused.remove(index)),
                }
            }
            if !stuck.watch.is_empty() {
                break;
            }
        }
        if stuck.watch.is_empty() {
            stuck.watch.extend(self.standing.claimants(&stuck.resource).map(|claimant| claimant.id()));
            stuck.watch.extend(
                self.standing.unreadable.iter().filter_map(|(_, party)| party.id.parse::<TicketId>().ok()),
            );
        }
        stuck.place = 1 + self
            .refused
            .iter()
            .filter(|(_, ahead)| ahead.example.need(&stuck.resource).is_some())
            .count();
        if self.standing.is_nested(ticket)
            && let Some(cycle) =
                cycle::find(ticket, &self.standing.holders, nested.to_vec(), &mut self.books)?
        {
            stuck.blocked = cycle;
        }
        Ok(())
    }

    /// A live, readable waiter, and whether it is suspended.
    fn read_waiter(&mut self, name: TicketName) -> Result<Option<(Rc<Ticket>, bool)>, Error> {
        let Some(live) = self.probe(name, Stage::Waiting)? else { return Ok(None) };
        if self.lock.is_some() && live.rouse(self.now.beat()) {
            self.invited.push(name.id);
        }
        match live.read() {
            Ok(ticket) => Ok(Some((Rc::new(ticket), live.is_suspended(self.now.beat())))),
            Err(error @ Error::Newer { .. }) => Err(error),
            Err(_) => {
                self.invited.push(name.id);
                Ok(None)
            }
        }
    }

    fn probe(&mut self, name: TicketName, stage: Stage) -> Result<Option<Live>, Error> {
        match liveness::probe(self.folder, name, stage)? {
            Found::Live(live) => return Ok(Some(live)),
            // Where a dead ticket lies decides whether its debit is refunded, so that comes first.
            // A ledger that cannot be read is reported by the runs that need it.
            Found::Dead if self.lock.is_some() => {
                let _ = self.books.recover();
                liveness::remove(self.folder, name, stage);
            }
            Found::Dead | Found::Gone => {}
        }
        Ok(None)
    }

    /// A file whose name is no ticket's counts only while some process has it locked.
    fn stray_lives(&self, stage: Stage, file: &std::ffi::OsStr) -> bool {
        let path = self.folder.join(stage.folder()).join(file);
        let lives = liveness::has_owner(&path).unwrap_or(false);
        if !lives && self.lock.is_some() {
            let _ = fs::remove_file(path);
        }
        lives
    }
}

fn unreadable(id: impl ToString) -> Party {
    let label = "a live run whose ticket is damaged".to_owned();
    Party { id: id.to_string(), label, pid: 0, since: Timestamp::now(), units: 0, cwd: None, job: None }
}
