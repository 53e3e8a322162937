//! Reads the steps on a command line, each with the `NAME=VALUE` words that follow it.

use crate::config::{Config, DeclaredStep, GivenValue, StepNames};
use crate::model::{Problem, Result};

/// A step that the command line asks for.
pub(super) struct RequestedStep {
    /// The step's index among the declared steps.
    pub(super) declared: usize,
    pub(super) values: Vec<GivenValue>,
}

pub(super) fn parse(config: &Config, words: &[String]) -> Result<Vec<RequestedStep>> {
    let steps = config.steps()?;
    let names = StepNames::new(steps);
    let mut requested: Vec<RequestedStep> = Vec::new();
    // A value goes to each step of the last name or pattern. Those begin at this position.
    let mut last_named = 0;
    for word in words {
        // A step's own name may hold a `=` or a `*`, so it is tried first.
        let found = match (names.find(word), word.split_once('=')) {
            (Some(declared), _) => vec![declared],
            (None, Some((name, value))) => {
                add_value(&mut requested[last_named..], steps, name, value)?;
                continue;
            }
            (None, None) => names.matching(word),
        };
        if found.is_empty() {
            let problem = config.unknown_step(word, steps);
            // In other tools, a step's values follow it without their names.
            let last = requested.last().map(|last| &steps[last.declared]);
            return Err(match last.and_then(|last| Some((last, last.accepted_params.first()?))) {
                Some((last, param)) => problem.help(format!(
                    "a value needs its name, as in `{}={word}`; usage: cargo marshal run {}",
                    param.name,
                    last.usage()
                )),
                None => problem,
            });
        }
        last_named = requested.len();
        requested.extend(found.into_iter().map(|declared| RequestedStep { declared, values: Vec::new() }));
    }
    Ok(requested)
}

fn add_value(steps: &mut [RequestedStep], declared: &[DeclaredStep], name: &str, value: &str) -> Result<()> {
    if steps.is_empty() {
        return Err(Problem::new(format!("`{name}=…` comes before any step"))
            .help(format!("a value follows its step, as in `cargo marshal run STEP {name}=…`")));
    }
    // Of the steps of a pattern, those that have the parameter get the value. If none has, the first is refused for it.
    let accepts =
        |step: &RequestedStep| declared[step.declared].accepted_params.iter().any(|param| param.name == name);
    let is_accepted = steps.iter().any(accepts);
    for RequestedStep { values, .. } in steps.iter_mut().filter(|step| !is_accepted || accepts(step)) {
        if values.iter().any(|earlier| earlier.name == name) {
            return Err(Problem::new(format!("`{name}` is given twice"))
                .help("to run the step with each value, name the step twice"));
        }
        values.push(GivenValue { name: name.to_owned(), value: value.to_owned(), location: None });
    }
    Ok(())
}
