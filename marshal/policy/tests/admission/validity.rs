//! Examples of needs that are rejected before they reach the queue.

use std::time::Duration;

use crate::model::{AnyScope, Measure, Need, Window};
use crate::policy::tests::support::*;
use crate::policy::{self, MAX_NEEDS};

#[test]
fn a_need_that_could_never_be_met_is_named() {
    let many: Vec<Need> = (0..=MAX_NEEDS).map(|index| Need::new(index.to_string())).collect();
    let mut bytes = counted("memory", 3, 2);
    bytes.limits.measure = Measure::Bytes;
    let mut later_scope = db();
    later_scope.resource.scope = AnyScope::Unknown("galaxy".into());
    let mut later_measure = db();
    later_measure.limits.measure = Measure::Unknown;
    for (needs, words) in [
        (vec![Need::new("")], "cannot be empty"),
        (vec![Need::new("r".repeat(4097))], "at most 4096 bytes"),
        (vec![counted("r", 0, 2)], "at least 1 unit"),
        (vec![counted("r", 3, 2)], "3 of `r` can never fit its capacity of 2"),
        (vec![bytes], "3 bytes of `memory`"),
        (vec![later_scope], "does not know"),
        (vec![later_measure], "does not know"),
        (vec![db().units(2)], "an exclusive resource has only 1"),
        (vec![Need::new("api").window(Window::new(1, Duration::ZERO))], "at least a millisecond"),
        (vec![budget(11, 10)], "its window's limit of 10"),
        (vec![single("r"), db(), counted("r", 1, 2)], "`r` is needed twice"),
        (many.clone(), "at most 64 needs"),
    ] {
        assert!(policy::check_needs(&needs).unwrap_err().contains(words), "{words}");
    }
    let at_the_limits = [
        counted("r", 2, 2).exclusive(),
        db(),
        Need::new("s").units(2),
        budget(10, 10),
        Need::new("r".repeat(4096)),
    ];
    assert_eq!((policy::check_needs(&at_the_limits), policy::check_needs(&many[1..])), (Ok(()), Ok(())));
}
