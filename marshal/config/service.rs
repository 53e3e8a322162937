//! A step that is a service, and the `ready` table that says how to tell when it has started up.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ureq::http::Uri;

use super::deserializer::Located;
use super::field_types::PositiveDuration;
use super::template::{self, Template, TemplateValue};
use super::value;
use super::variables::StepVariables;
use super::words::{DeclaredWords, Words};
use crate::model::{Digest, Location, Result, Source};
use crate::process::tree::StopRule;
use crate::process::{Expanded, GrantVariables, Invocation};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// The `ready` table, which has one probe and may have a timeout.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ReadyTable {
    /// A TCP port that the service opens on this machine.
    #[schemars(schema_with = "template::port_schema", extend("x-mistaken-as" = ["tcp"]))]
    port: Option<Located<TemplateValue>>,
    /// An http:// address that answers with a success or a redirect.
    #[schemars(extend("x-mistaken-as" = ["http", "uri"]))]
    url: Option<Located<TemplateValue>>,
    /// Text that the service prints.
    #[schemars(extend("x-mistaken-as" = ["output", "line"]))]
    log: Option<Located<String>>,
    /// A program and its arguments, tried until it passes.
    #[schemars(extend("x-mistaken-as" = ["command", "cmd"]))]
    run: Option<Located<Words>>,
    /// A script for bash, tried until it passes.
    #[schemars(extend("x-mistaken-as" = ["script"]))]
    shell: Option<Located<String>>,
    /// The longest wait for the service to be ready. The default is 60 s.
    #[schemars(extend("x-mistaken-as" = ["max-wait"]))]
    timeout: Option<PositiveDuration>,
}

/// A service as the file declares it, before its variables are expanded.
#[derive(Debug, Clone)]
pub(crate) struct DeclaredService {
    probe: Option<DeclaredProbe>,
    timeout: Duration,
    stop: Option<StopRule>,
    pub(crate) is_reusable: bool,
}

/// A [`Probe`] that may still name variables.
#[derive(Debug, Clone)]
enum DeclaredProbe {
    Port(Template),
    Url(Template),
    Log(String),
    Run(DeclaredWords),
    Shell(String),
}

/// A service in a plan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Service {
    /// A service without a probe is ready as soon as it has started.
    pub(crate) probe: Option<Probe>,
    pub(crate) timeout: Duration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stop: Option<StopRule>,
    /// The indexes in the plan of the steps that depend on the service.
    pub(crate) dependents: Vec<usize>,
    /// Whether the service is persistent: it outlasts its dependents, and runs until the run is stopped.
    pub(crate) is_persistent: bool,
    /// With `reuse`, a hash of the service's worktree and its definition.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reuse_key: Option<Digest>,
}

/// How a service shows that it is ready.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Probe {
    /// The service accepts a connection on this port.
    Port(Expanded),
    /// A request for this address gets a success or a redirect.
    Url(Expanded),
    /// The service prints this text.
    Log(String),
    /// This command passes.
    Run(Invocation),
}

impl DeclaredService {
    pub(super) fn new(
        ready: Option<Located<ReadyTable>>,
        stop: Option<StopRule>,
        is_reusable: bool,
        source: &Arc<Source>,
    ) -> Result<Self> {
        let Some(ready) = ready else {
            return Ok(Self { probe: None, timeout: DEFAULT_TIMEOUT, stop, is_reusable });
        };
        let timeout = ready.value.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0);
        Ok(Self { probe: Some(DeclaredProbe::new(ready, source)?), timeout, stop, is_reusable })
    }

    /// Expands the probe's variables. The planner fills in the dependents once it has the whole plan.
    pub(crate) fn plan(&self, variables: &mut StepVariables, service: &Invocation) -> Result<Service> {
        let folder = service.folder();
        let run = |probe| Some(Probe::Run(Invocation { env: service.env.clone(), ..probe }));
        let probe = match &self.probe {
            None => None,
            Some(DeclaredProbe::Log(text)) => Some(Probe::Log(text.clone())),
            Some(DeclaredProbe::Run(words)) => run(Invocation::new(words.expand(variables, &[])?, folder)),
            Some(DeclaredProbe::Shell(script)) => {
                run(Invocation::for_scripts(std::slice::from_ref(script), "ready", &[], folder))
            }
            Some(DeclaredProbe::Port(template)) => {
                let port = variables.expand(template)?;
                value::port(&port.filled(&GrantVariables::new()))
                    .map_err(|cause| template.location.problem(cause))?;
                Some(Probe::Port(port))
            }
            Some(DeclaredProbe::Url(template)) => {
                let url = variables.expand(template)?;
                check_url(&url.filled(&GrantVariables::new()), &template.location)?;
                Some(Probe::Url(url))
            }
        };
        Ok(Service {
            probe,
            timeout: self.timeout,
            stop: self.stop,
            dependents: Vec::new(),
            is_persistent: false,
            reuse_key: None,
        })
    }
}

impl DeclaredProbe {
    fn new(ready: Located<ReadyTable>, source: &Arc<Source>) -> Result<Self> {
        let error_span = ready.value.second_probe_key().unwrap_or(ready.key_span());
        let ReadyTable { port, url, log, run, shell, timeout: _ } = ready.value;
        match (port, url, log, run, shell) {
            (Some(port), None, None, None, None) => Ok(Self::Port(Template::new(port, source)?)),
            (None, Some(url), None, None, None) => Ok(Self::Url(Template::new(url, source)?)),
            (None, None, Some(log), None, None) => Ok(Self::Log(non_blank(log, source)?)),
            (None, None, None, Some(run), None) => {
                let (words, location) = run.into_parts(source);
                let words = DeclaredWords::new(words, &location)?;
                if let Some(place) = words.places_of_args().next() {
                    return Err(place.problem("a `ready` command gets no arguments"));
                }
                Ok(Self::Run(words))
            }
            (None, None, None, None, Some(script)) => Ok(Self::Shell(non_blank(script, source)?)),
            _ => Err(Location::new(source, error_span)
                .problem("`ready` needs exactly one of `port`, `url`, `log`, `run` and `shell`")),
        }
    }
}

impl ReadyTable {
    /// Refuses `log`, which cannot work for an `interactive` step.
    pub(super) fn refuse_log_probe(&self, source: &Arc<Source>) -> Result<()> {
        match &self.log {
            Some(log) => Err(log
                .key_location(source)
                .problem("marshal does not see the output of an `interactive` step")),
            None => Ok(()),
        }
    }

    /// Returns the span of the second probe's key in the file, if the table has more than one probe.
    fn second_probe_key(&self) -> Option<Range<usize>> {
        let keys = [
            self.port.as_ref().map(Located::key_span),
            self.url.as_ref().map(Located::key_span),
            self.log.as_ref().map(Located::key_span),
            self.run.as_ref().map(Located::key_span),
            self.shell.as_ref().map(Located::key_span),
        ];
        let mut keys: Vec<_> = keys.into_iter().flatten().collect();
        keys.sort_by_key(|span| span.start);
        keys.get(1).cloned()
    }
}

/// The error does not quote the address, since a variable may have put a password in it.
fn check_url(url: &str, location: &Location) -> Result<()> {
    let parsed: Option<Uri> = url.parse().ok();
    match parsed.as_ref().and_then(Uri::scheme_str) {
        Some("http") => Ok(()),
        Some("https") => Err(location
            .problem("`ready.url` does not support https")
            .help("use `ready.port`, or `ready.run` with a program such as curl")),
        _ => Err(location.problem("this is not a URL").help("write it as `http://localhost:3000/health`")),
    }
}

fn non_blank(text: Located<String>, source: &Arc<Source>) -> Result<String> {
    if text.value.trim().is_empty() {
        return Err(text.location(source).problem("the text is empty"));
    }
    Ok(text.value)
}
