//! Works out when two runs have the same service, so that one with `reuse` may use the other's.

use super::types::Step;
use crate::config::DeclaredStep;
use crate::model::{AnyScope, Digest, Need, Problem, Resource, Result, Scope};

/// Gives a service that has `reuse` its key. `earlier` are the steps before it in the plan.
pub(super) fn make_reusable(
    step: &mut Step,
    declared: &DeclaredStep,
    earlier: &[Step],
    checkout: &str,
) -> Result<()> {
    let mut keys_of_services = Vec::new();
    for service in
        step.links.services.iter().map(|&index| &earlier[index]).filter(|step| step.service.is_some())
    {
        let Some(key) = service.reuse_key() else {
            let problem = Problem::new(format!(
                "`{}` has `reuse`, but its service `{}` has not, and would be reused along with it",
                declared.name, service.label
            ));
            return Err(problem
                .help("give both `reuse = true`, or neither")
                .at(declared.action_location.as_ref()));
        };
        keys_of_services.push(key);
    }
    let declared_needs: Vec<&Need> = step.needs.iter().filter(|need| need.builds.is_none()).collect();
    let definition =
        (checkout, &step.name, &step.invocation, declared_needs, &step.ports, step.probe(), keys_of_services);
    let bytes = serde_json::to_vec(&definition).map_err(|cause| Problem::new(cause.to_string()))?;
    let key = Digest::from_parts([bytes.as_slice()]);
    if let Some(service) = &mut step.service {
        service.reuse_key = Some(key);
    }

    // A run that comes while the service is starting up must wait for it, and not start a second. A port sees to that.
    if step.ports.is_empty() {
        let name = format!("{} service", declared.name);
        let place = format!("{checkout} {:.8}", key.to_string());
        let resource =
            Resource { name: name.clone(), scope: AnyScope::Known(Scope::Checkout), folder: Some(place) };
        step.needs.push(Need { resource, ..Need::new(name).exclusive() });
    }
    Ok(())
}
