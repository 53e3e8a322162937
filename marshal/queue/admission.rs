//! Puts one waiter's case to `pick`.
//!
//! Each need becomes up to four checks, ordered gates, budgets, exclusive, then counted by rising
//! capacity. A refused waiter keeps its checks up to the first that is short, and no others. So
//! a wide job is not overtaken for ever, and one stuck on a scarce resource idles no plentiful one.

use std::collections::HashMap;
use std::rc::Rc;

use jiff::Timestamp;

use super::books::Books;
use super::lanes::Lanes;
use super::name::Mask;
use super::need::Resource;
use super::ticket::Ticket;
use super::{Blocked, Error, Need, Party};
use crate::pick::{self, Amount, Refusal};

/// Everything that stands between a waiter and its resources.
#[derive(Default)]
pub(super) struct Standing {
    pub(super) holders: Vec<Rc<Ticket>>,
    /// Live holders whose tickets cannot be read. Each may hold all of anything in its mask.
    pub(super) unreadable: Vec<(Mask, Party)>,
    /// Earlier waiters that can go, and will once they wake.
    promised: Vec<Rc<Ticket>>,
    kept: HashMap<Resource, Kept>,
    declared_ahead: HashMap<Resource, Limit>,
}

/// What earlier waiters have a claim on.
struct Kept {
    units: u64,
    amount: Amount,
    by: Rc<Ticket>,
}

#[derive(Clone, Copy, Default)]
struct Limit {
    capacity: Option<u64>,
    exclusive: bool,
}

impl Limit {
    fn and(self, need: &Need) -> Self {
        let capacity = [self.capacity, need.capacity].into_iter().flatten().min();
        Self { capacity, exclusive: self.exclusive || need.exclusive }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Gate,
    Budget,
    Exclusive,
    Counted(u64),
}

/// Which obstacles to count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Against {
    /// Holders alone: what no passing of time can lift.
    Holders,
    /// Holders, gates and budgets.
    Facts,
    /// Those, and the claims of earlier waiters.
    FactsAndLine,
}

/// A waiter's first obstacle.
pub(super) struct Shortfall {
    pub(super) resource: Resource,
    refusal: Refusal,
    /// The checks it passed and then the one it failed, each with its need's index.
    kept: Vec<(Family, usize)>,
}

impl Shortfall {
    /// Whether another waiter of the same shape would keep nothing that is not already kept.
    pub(super) fn keeps_only_what_is_short(&self) -> bool {
        self.kept.iter().filter(|(family, _)| *family != Family::Gate).count() <= 1
    }
}

/// One need of one waiter, set among the others who use the resource.
struct Setting<'a> {
    limit: Limit,
    /// The ancestor's lanes that it must stay within, if they are enough.
    pool: Option<&'a Lanes>,
    inherited: Lanes,
    rivals: Vec<&'a Rc<Ticket>>,
    used: Lanes,
}

impl Standing {
    pub(super) fn of(holders: Vec<Rc<Ticket>>) -> Self {
        Self { holders, ..Self::default() }
    }

    /// Whether it is inside a run that holds something, which cannot end before it does.
    pub(super) fn is_nested(&self, ticket: &Ticket) -> bool {
        self.holders.iter().any(|holder| ticket.is_inside(holder) && !holder.shape.needs.is_empty())
    }

    pub(super) fn shortfall(
        &self,
        ticket: &Ticket,
        against: Against,
        books: &mut Books,
    ) -> Result<Option<Shortfall>, Error> {
        self.shortfall_after(0, ticket, against, books)
    }

    /// The first obstacle beyond the first `skipped` checks.
    fn shortfall_after(
        &self,
        skipped: usize,
        ticket: &Ticket,
        against: Against,
        books: &mut Books,
    ) -> Result<Option<Shortfall>, Error> {
        // What is kept for others may be waiting on this run's own ancestor.
        let heeds_kept = against == Against::FactsAndLine && !self.is_nested(ticket);
        let mut capacity = pick::Capacity::default();
        let mut checks = Vec::new();
        for (index, need) in ticket.shape.needs.iter().enumerate() {
            let setting = self.setting(ticket, need, against);
            let kept = self.kept.get(&need.resource).filter(|_| heeds_kept);
            let mut check = |family| {
                checks.push((family, index));
                check_name(family, index)
            };
            if against != Against::Holders {
                // A gate lets holders finish, and a borrower is part of its lender's work.
                if let Some(gate) = books.gate(&need.resource)?.filter(|_| setting.inherited.count() == 0) {
                    let until = gate.until.map(|until| until.as_millisecond().into());
                    capacity.unavailable.insert(check(Family::Gate), pick::Gate { until });
                }
                if !need.windows.is_empty() {
                    let claimed = kept.map_or(Amount::ZERO, |kept| kept.amount);
                    capacity.budget.insert(check(Family::Budget), windows(need, claimed, books)?);
                }
            }
            let used = setting.used.count().saturating_add(kept.map_or(0, |kept| kept.units));
            let unreadable = against != Against::Holders && self.unreadable_holder(need).is_some();
            if setting.limit.exclusive || unreadable {
                let by = (used > 0 || unreadable).then(pick::Holder::default);
                capacity.exclusive.insert(check(Family::Exclusive), pick::Exclusive { by });
            }
            if let Some(limit) = setting.limit.capacity {
                let counting = pick::Counting::new(limit).held(pick::Holder::default(), used);
                capacity.counting.insert(check(Family::Counted(limit)), counting);
            }
        }
        checks.sort_unstable();

        let needs = checks.iter().skip(skipped).map(|&(family, index)| {
            let need = &ticket.shape.needs[index];
            pick::Need::new(check_name(family, index)).units(need.units).amount(need.amount)
        });
        let now = books.now.as_millisecond().into();
        let mut decision =
            pick::pick(&[pick::Job::new("", needs)], &capacity, pick::as_given, |_, _| None, now)
                .map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(decision.refused.pop().and_then(|refused| {
            let short = checks
                .iter()
                .position(|&(family, index)| check_name(family, index) == refused.blocked.resource())?;
            checks.truncate(short + 1);
            let resource = ticket.shape.needs[checks[short].1].resource.clone();
            Some(Shortfall { resource, refusal: refused.blocked, kept: checks })
        }))
    }

    /// The lowest free lanes for each need of a waiter with no shortfall. Borrowed ones come first.
    pub(super) fn lanes(&self, ticket: &Ticket) -> Vec<Lanes> {
        let lanes = |need: &Need| {
            let Setting { pool, inherited, used, .. } = self.setting(ticket, need, Against::FactsAndLine);
            let borrowed = pool.unwrap_or(&inherited).without(&used).lowest(need.units);
            let more =
                Lanes::everything().without(&used).without(&borrowed).lowest(need.units - borrowed.count());
            Lanes::union([&borrowed, &more])
        };
        ticket.shape.needs.iter().map(lanes).collect()
    }

    /// Sets aside what a waiter that can go is about to take.
    pub(super) fn promise(&mut self, granted: &Rc<Ticket>) {
        for need in granted.shape.needs.iter().filter(|need| !need.windows.is_empty()) {
            self.keep_for(granted, need, 0, need.amount);
        }
        self.promised.push(granted.clone());
    }

    /// Sets aside what a refused waiter may keep from those after it.
    pub(super) fn keep(&mut self, ticket: &Rc<Ticket>, shortfall: &Shortfall) {
        for (index, need) in ticket.shape.needs.iter().enumerate() {
            let declared = self.declared_ahead.entry(need.resource.clone()).or_default();
            *declared = declared.and(need);
            let kept = |wanted: fn(Family) -> bool| {
                shortfall.kept.iter().any(|&(family, at)| at == index && wanted(family))
            };
            if kept(|family| family == Family::Budget) {
                self.keep_for(ticket, need, 0, need.amount);
            }
            // A borrower waits for its lender's units, and has no use for any others.
            let borrows = self.setting(ticket, need, Against::Facts).pool.is_some();
            if !borrows && kept(|family| family > Family::Budget) {
                self.keep_for(ticket, need, need.units, Amount::ZERO);
            }
        }
    }

    /// The reason to give: a fact if there is one, else the earlier waiter.
    pub(super) fn explain(
        &self,
        ticket: &Ticket,
        shortfall: &Shortfall,
        books: &mut Books,
    ) -> Result<Blocked, Error> {
        let Some(fact) = self.shortfall(ticket, Against::Facts, books)? else {
            let resource = &shortfall.resource;
            let kept_for = self.kept.get(resource).map(|kept| &kept.by);
            let by = kept_for.or_else(|| self.promised.iter().find(|waiter| waiter.need(resource).is_some()));
            // A promise is no grant yet, so its age is still that of its wait.
            let by =
                Ticket { grant: None, ..by.map_or(ticket, |waiter| waiter).clone() }.party(Some(resource));
            return Ok(Blocked::Behind { resource: resource.name.clone(), by });
        };
        self.describe(ticket, fact, books)
    }

    /// Of all the gates and budgets in a waiter's way, the one that is known to lift last.
    pub(super) fn last_to_lift(&self, ticket: &Ticket, books: &mut Books) -> Result<Option<Blocked>, Error> {
        let (mut obstacles, mut skipped) = (Vec::new(), 0);
        while let Some(fact) = self.shortfall_after(skipped, ticket, Against::Facts, books)? {
            skipped = fact.kept.len();
            obstacles.push(self.describe(ticket, fact, books)?);
        }
        Ok(obstacles.into_iter().filter(|blocked| blocked.ends().is_some()).max_by_key(Blocked::ends))
    }

    fn describe(&self, ticket: &Ticket, fact: Shortfall, books: &mut Books) -> Result<Blocked, Error> {
        let resource = fact.resource.name.clone();
        let mut holders = self.in_the_way(ticket, &fact.resource);
        Ok(match fact.refusal {
            Refusal::NotReady { .. } => {
                let gate = books.gate(&fact.resource)?;
                let (until, reason) = gate.map_or((None, None), |gate| (gate.until, gate.reason.clone()));
                Blocked::NotReady { resource, until, reason }
            }
            Refusal::BudgetExhausted { resets, .. } => {
                let resets = Timestamp::from_millisecond(resets.to_f64() as i64).unwrap_or(Timestamp::MAX);
                Blocked::BudgetExhausted { resource, resets }
            }
            Refusal::ResourceHeld { .. } if !holders.is_empty() => {
                Blocked::ResourceHeld { resource, by: holders.remove(0) }
            }
            _ => Blocked::NoCapacity { resource, holders },
        })
    }

    /// The holders that a waiter competes with for a resource, oldest first.
    pub(super) fn in_the_way(&self, ticket: &Ticket, resource: &Resource) -> Vec<Party> {
        let Some(need) = ticket.need(resource) else { return Vec::new() };
        let rivals = self.setting(ticket, need, Against::Facts).rivals.into_iter();
        let mut parties: Vec<Party> = rivals.map(|holder| holder.party(Some(resource))).collect();
        parties.sort_by_key(|party| party.since);
        parties.splice(0..0, self.unreadable_holder(need).cloned());
        parties
    }

    /// Everyone whose end could free some of a resource.
    pub(super) fn claimants<'a>(&'a self, resource: &'a Resource) -> impl Iterator<Item = &'a Rc<Ticket>> {
        let holding =
            self.holders.iter().chain(&self.promised).filter(|ticket| ticket.need(resource).is_some());
        holding.chain(self.kept.get(resource).map(|kept| &kept.by))
    }

    fn keep_for(&mut self, ticket: &Rc<Ticket>, need: &Need, units: u64, amount: Amount) {
        let nothing = || Kept { units: 0, amount: Amount::ZERO, by: ticket.clone() };
        let kept = self.kept.entry(need.resource.clone()).or_insert_with(nothing);
        (kept.units, kept.amount) = (kept.units.saturating_add(units), kept.amount.saturating_add(amount));
    }

    fn unreadable_holder(&self, need: &Need) -> Option<&Party> {
        let found = self.unreadable.iter().find(|(mask, _)| mask.meets(Mask::of([&need.resource])));
        found.map(|(_, party)| party)
    }

    fn setting(&self, ticket: &Ticket, need: &Need, against: Against) -> Setting<'_> {
        let resource = &need.resource;
        let line = against == Against::FactsAndLine;
        let users = self.holders.iter().chain(self.promised.iter().filter(|_| line));
        let (ancestors, mut rivals): (Vec<_>, Vec<_>) =
            users.filter(|user| user.need(resource).is_some()).partition(|user| ticket.is_inside(user));

        let ahead = self.declared_ahead.get(resource).filter(|_| line && !self.is_nested(ticket));
        let declared = ancestors.iter().chain(&rivals).filter_map(|user| user.need(resource));
        let mut limit = declared.fold(ahead.copied().unwrap_or_default().and(need), Limit::and);

        let nearest =
            ticket.shape.ancestors.iter().find_map(|id| ancestors.iter().find(|user| user.id() == *id));
        let is_limited = limit.exclusive || limit.capacity.is_some();
        // Nobody can lend sole use of what it shares itself.
        let can_lend = |lender: &&&Rc<Ticket>| {
            !need.exclusive || lender.need(resource).is_some_and(|held| held.exclusive)
        };
        let pool = nearest
            .filter(can_lend)
            .and_then(|lender| lender.lanes(resource))
            .filter(|lanes| is_limited && lanes.count() >= need.units);
        if let Some(pool) = pool {
            rivals.retain(|rival| rival.lanes(resource).is_some_and(|lanes| lanes.overlaps(pool)));
            limit = Limit { capacity: Some(pool.count()), exclusive: need.exclusive };
        }
        let used = Lanes::union(rivals.iter().filter_map(|rival| rival.lanes(resource)));
        let used = pool.map_or_else(|| used.clone(), |pool| pool.without(&pool.without(&used)));
        let inherited = Lanes::union(ancestors.iter().filter_map(|ancestor| ancestor.lanes(resource)));
        Setting { limit, pool, inherited, rivals, used }
    }
}

fn check_name(family: Family, need: usize) -> String {
    format!("{need} {family:?}")
}

fn windows(need: &Need, claimed: Amount, books: &mut Books) -> Result<Vec<pick::Window>, Error> {
    let now = books.now;
    let ledger = books.ledger()?;
    let window = |&window: &super::Window| {
        let usage = ledger.usage(&need.resource, window, now);
        let resets = usage.resets.unwrap_or(now).as_millisecond();
        pick::Window::new("", window.limit, usage.spent.saturating_add(claimed), resets)
    };
    Ok(need.windows.iter().map(window).collect())
}
