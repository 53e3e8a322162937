//! The keys `service` and `ready`.

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::document::{Entry, Fields, Value};
use super::template::Template;
use super::variables::StepVariables;
use super::{keys, value, words};
use crate::model::Result;
use crate::process::invocation::SHELL;
use crate::process::{Expanded, Slots};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub(crate) struct DeclaredService {
    probe: Option<DeclaredProbe>,
    timeout: Duration,
}

#[derive(Debug, Clone)]
enum DeclaredProbe {
    Port(Template),
    Log(String),
    Run(Vec<String>),
}

impl DeclaredService {
    pub(super) fn read(step: &Fields, is_interactive: bool) -> Result<Option<Self>> {
        let ready = step.entry("ready");
        if step.read("service", Value::flag)? != Some(true) {
            let stray = ready.map(|ready| ready.location.problem("only a service can be `ready`"));
            return stray.map_or(Ok(None), |problem| Err(problem.help("add `service = true`")));
        }
        if let Some(files) = step.entry("sources").or(step.entry("outputs")) {
            return Err(files
                .location
                .problem(format!("a service is never skipped, so it has no `{}`", files.name)));
        }
        let Some(ready) = ready else { return Ok(Some(Self { probe: None, timeout: DEFAULT_TIMEOUT })) };
        let fields = ready.value.fields(keys::READY)?;
        let ways: Vec<&Entry> = fields.all().iter().filter(|entry| entry.name != "timeout").collect();
        let [way] = ways[..] else {
            let location = &ways.get(1).unwrap_or(&ready).location;
            return Err(location.problem("`ready` has exactly one of `port`, `log`, `run` and `shell`"));
        };
        if way.name == "log" && is_interactive {
            return Err(way.location.problem("marshal does not see the output of an `interactive` step"));
        }
        let timeout = |text: &str| value::duration(text).and_then(value::longer_than_zero);
        let timeout = fields.read("timeout", |value| value.parsed(timeout))?.unwrap_or(DEFAULT_TIMEOUT);
        Ok(Some(Self { probe: Some(read_probe(way)?), timeout }))
    }

    /// Its users are found once the whole plan is known.
    pub(crate) fn plan(&self, variables: &mut StepVariables) -> Result<Service> {
        let probe = match &self.probe {
            None => None,
            Some(DeclaredProbe::Log(text)) => Some(Probe::Log(text.clone())),
            Some(DeclaredProbe::Run(words)) => Some(Probe::Run(words.iter().map(OsString::from).collect())),
            Some(DeclaredProbe::Port(template)) => {
                let port = variables.expand(template)?;
                value::port(&port.filled(&Slots::new())).map_err(|cause| template.location.problem(cause))?;
                Some(Probe::Port(port))
            }
        };
        Ok(Service { probe, timeout: self.timeout, users: Vec::new(), is_kept: false })
    }
}

fn read_probe(way: &Entry) -> Result<DeclaredProbe> {
    Ok(match way.name {
        "port" => DeclaredProbe::Port(Template::read(way.value)?),
        "run" => DeclaredProbe::Run(words::read(way.value)?),
        _ if way.value.text()?.trim().is_empty() => {
            return Err(way.value.location().problem("the text is empty"));
        }
        "log" => DeclaredProbe::Log(way.value.text()?.to_owned()),
        _ => DeclaredProbe::Run([SHELL, "-c", way.value.text()?].map(str::to_owned).into()),
    })
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Service {
    /// With none, it is ready once it has started.
    pub(crate) probe: Option<Probe>,
    pub(crate) timeout: Duration,
    pub(crate) users: Vec<usize>,
    /// It outlasts its users, and runs until the run is stopped.
    pub(crate) is_kept: bool,
}

/// How a service shows that it is ready.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Probe {
    Port(Expanded),
    Log(String),
    /// Never empty.
    Run(Vec<OsString>),
}
