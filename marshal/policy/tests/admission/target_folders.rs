//! Examples of checkouts that build into one target folder.

use crate::model::{CheckoutBuild, Need};
use crate::policy::tests::support::*;

fn builds(checkout: &str, name: &str) -> [Need; 1] {
    let build = CheckoutBuild { checkout: checkout.into(), names: [name.into()].into() };
    [Need { builds: Some(build), ..Need::new("target") }]
}

#[test]
fn only_another_checkout_with_a_crate_in_common_waits() {
    let mut machine = Machine::new();
    machine.hold(0, &builds("a", "app")).hold(1, &builds("a", "app")).hold(2, &builds("c", "other"));
    assert_eq!(machine.wait(3, &builds("b", "app")).reason(3), "resource-held target 0");
    machine.leave(0);
    assert_eq!(machine.reason(3), "resource-held target 1");
    machine.0.holders[0].grant.as_mut().unwrap().has_built = true;
    assert!(machine.is_ready(3));
}

#[test]
fn a_waiting_checkout_is_overtaken_only_by_a_run_inside_the_holder() {
    let mut machine = Machine::new();
    machine.hold(0, &builds("a", "app")).wait(1, &builds("b", "app")).wait(2, &builds("a", "app"));
    assert_eq!(machine.reason(2), "behind target 1");
    assert!(machine.arrive(nested(3, &builds("a", "app"), &[0])).is_ready(3));
}
