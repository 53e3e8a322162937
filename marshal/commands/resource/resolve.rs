//! Finds the resource that a name means here, and the queue that it belongs to.

use crate::config::{Config, team_server};
use crate::model::{Limits, Resource, Result};
use crate::plan::{Overrides, Planner};
use crate::queue::Queue;
use crate::queue::places::NewPlace;
use crate::team::{self, ResourceQueue};

/// Returns the resource that a run from this folder would mean by `name`, and its limits.
pub(super) fn find_resource(config: &Config, name: &str) -> Result<(Resource, Limits)> {
    let (mut resource, limits) = Planner::new(config, Overrides::default()).resource(name)?;
    Queue::open()?.canonicalize_place(&mut resource, NewPlace::Record);
    Ok((resource, limits))
}

/// Returns the queue that `resource` belongs to, which is this machine's or the team's.
pub(super) fn open_queue_for(resource: &Resource) -> Result<Box<dyn ResourceQueue>> {
    team::queue_of(resource, Queue::open()?, team_server)
}
