//! Examples of estimating when a waiter will start.

use crate::model::Ticket;
use crate::policy;
use crate::policy::tests::support::*;

/// Returns the estimate in minutes from now. A run takes as many minutes as its number, except that
/// those from 100 up have no history.
fn expected_start(machine: &Machine, waiter: usize) -> Option<i64> {
    let usual_length =
        |ticket: &Ticket| (number(ticket.id()) < 100).then(|| MINUTE * number(ticket.id()) as u32);
    let ask = |snapshot: &_| policy::expected_start(snapshot, id(waiter), usual_length);
    let start = ask_lazily(&machine.0, None, ask).answer?;
    Some(start.duration_since(machine.0.now.wall).as_mins())
}

#[test]
fn an_estimate_simulates_the_waiters_ahead() {
    let r = |units| [counted("r", units, 2)];
    let mut machine = Machine::new();
    machine.hold(3, &r(1)).hold(10, &r(1)).hold(100, &[db()]).pass(MINUTE, &[]);
    machine.wait(11, &r(1)).wait(12, &r(2)).wait(13, &r(1)).wait(14, &[single("free")]);
    assert_eq!([11, 12, 13, 14].map(|waiter| expected_start(&machine, waiter)), [2, 13, 25, 0].map(Some));
}

#[test]
fn an_estimate_ignores_a_long_queue_for_another_resource() {
    let mut machine = Machine::new();
    machine.hold(1, &[single("r")]).hold(2, &[db()]);
    for waiter in 100..400 {
        machine.wait(waiter, &[single("r")]);
    }
    machine.wait(400, &[db()]).wait(401, &[db()]).wait(402, &[db()]);
    let asked =
        ask_lazily(&machine.0, None, |snapshot| policy::expected_start(snapshot, id(400), |_| Some(MINUTE)));
    assert_eq!((asked.answer, asked.tickets_read), (Some(START.wall + MINUTE), 4));
}

#[test]
fn an_estimate_counts_the_debits_of_those_ahead() {
    let mut machine = Machine::new();
    machine.hold(2, &[db()]).wait(3, &[db(), budget(6, 10)]).wait(4, &[db(), budget(6, 10)]);
    assert_eq!(expected_start(&machine, 4), Some(62));
}

#[test]
fn there_is_no_estimate_behind_a_run_of_unknown_length_or_one_that_is_overdue() {
    let r = [counted("r", 1, 2)];
    let mut machine = Machine::new();
    machine.hold(1, &r).hold(2, &r).wait(100, &r).wait(101, &r);
    assert_eq!([100, 101].map(|waiter| expected_start(&machine, waiter)), [Some(1), None]);
    assert_eq!(expected_start(machine.pass(MINUTE, &[]), 100), None);
    assert_eq!(expected_start(machine.close("db", None).wait(3, &[db()]), 3), None);
}
