//! Examples of what is decided about a plan's steps before they join the queue.

use super::support::*;
use crate::model::{Digest, FileChange, Need, Recipe, Staleness, Stamp, Success};
use crate::policy::{self, Ledger};

fn digest(text: &str) -> Digest {
    Digest::from_parts([text.as_bytes()])
}

#[test]
fn each_step_waits_for_the_reset_that_those_before_it_make_necessary() {
    let waits = |amounts: &[u32], longest| {
        let steps: Vec<_> = amounts.iter().map(|&amount| (vec![budget(amount, 10)], longest)).collect();
        let waits = policy::budget_waits(Ledger::default(), &steps, START.wall);
        waits.iter().map(|wait| (wait.index, wait.total.to_string(), wait.is_too_long)).collect::<Vec<_>>()
    };
    assert_eq!(waits(&[6, 4], Some(MINUTE)), []);
    assert_eq!(waits(&[6, 5, 9], Some(MINUTE)), [(1, "11".into(), true)]);
    for longest in [Some(HOUR + MINUTE), None] {
        assert_eq!(waits(&[6, 5, 5, 1], longest), [(1, "11".into(), false), (3, "17".into(), false)]);
    }
}

#[test]
fn a_need_never_fits_if_its_services_leave_too_little() {
    let fits = |need: Need, held: &[Need]| {
        policy::first_that_never_fits(&[need], &held.iter().collect::<Vec<_>>()).is_none()
    };
    assert!(fits(counted("r", 1, 3), &[counted("r", 1, 3), counted("r", 1, 3), counted("other", 1, 1)]));
    assert!(!fits(counted("r", 2, 3), &[counted("r", 1, 3), counted("r", 1, 3)]));
    assert!(!fits(counted("r", 1, 3), &[counted("r", 1, 1)]));
    assert!(!fits(Need::new("r"), &[Need::new("r").exclusive()]));
    assert!(fits(Need::new("r").exclusive(), &[]));
}

#[test]
fn only_a_success_with_the_same_recipe_is_compared() {
    let recipe = Recipe { variables: [("A".into(), digest("1"))].into(), ..Recipe::default() };
    let stamp = |success| Stamp { success, writer: uuid::Uuid::nil(), generates: None };
    let passed = stamp(Some(Success { recipe: recipe.clone(), ..Success::default() }));
    let cause = |stamp: Option<&Stamp>, change: fn(&mut Recipe)| {
        let mut recipe = recipe.clone();
        change(&mut recipe);
        policy::comparable(stamp, &recipe).err()
    };
    let variable = |name: &str| Some(Staleness::Variable(name.into()));
    assert_eq!(cause(Some(&passed), |_| {}), None);
    assert_eq!(cause(None, |_| {}), Some(Staleness::NeverRan));
    assert_eq!(cause(Some(&stamp(None)), |_| {}), Some(Staleness::LastRunUnproven));
    assert_eq!(cause(Some(&passed), |now| now.definition = digest("x")), Some(Staleness::Definition));
    assert_eq!(cause(Some(&passed), |now| now.arguments = digest("x")), Some(Staleness::Arguments));
    assert_eq!(cause(Some(&passed), |now| now.variables.clear()), variable("A"));
    assert_eq!(cause(Some(&passed), |now| _ = now.variables.insert("B".into(), digest(""))), variable("B"));
}

#[test]
fn a_rename_is_an_addition_and_a_removal() {
    let files = |all: [(&'static str, &str); 3]| all.map(|(path, text)| (path.into(), digest(text))).into();
    let (before, now) =
        (files([("a", "1"), ("b", "2"), ("c", "3")]), files([("a", "1"), ("b", "0"), ("d", "3")]));
    assert_eq!(
        policy::file_changes(&before, &now),
        [FileChange::Edited("b".into()), FileChange::Added("d".into()), FileChange::Removed("c".into())]
    );
    assert_ne!(Digest::from_parts([&b"ab"[..], b"c"]), Digest::from_parts([&b"a"[..], b"bc"]));
}
