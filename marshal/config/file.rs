//! The top level of one config file, which is either the project's or the user's own.

use std::path::Path;
use std::sync::Arc;

use schemars::{JsonSchema, json_schema};
use serde::Deserialize;

use super::deserializer::{self, Located};
use super::field_types::{Named, Priority, Strings, Switch, parsed_type};
use super::gc::GcTable;
use super::node::Node;
use super::resource::DeclaredResource;
use super::resource_table::ResourceTable;
use super::setting::{Origin, Setting};
use super::shim_rules::{ShimRules, ShimTable};
use super::step::{DeclaredStep, StepTable};
use super::team::{self, TeamTable};
use super::template::TemplateValue;
use super::variables::DeclaredVariables;
use super::warm_start::{CacheTable, DeclaredWarmStart, WarmStartTable};
use super::{source, value};
use crate::model::{Result, Source};

pub(crate) const FILE_NAME: &str = "marshal.toml";
const MAX_STEPS: usize = 1000;
/// The limit on `cpus`. A jobserver has a token for each CPU, and the tokens must fit in its pipe.
pub(crate) const MAX_CPUS: u32 = 4096;

/// The configuration of cargo marshal.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(title = FILE_NAME)]
pub(super) struct FileTable {
    /// How many compilers run at once, and how many CPUs there are to lend. The default is the machine's.
    #[schemars(extend("x-mistaken-as" = ["jobs", "cores"]))]
    cpus: Option<CpuCount>,
    /// Added to the priority of each run that a coding agent starts. Only your own file may set it.
    agent_priority: Option<Priority>,
    /// Environment variables to set for every step.
    #[schemars(extend("x-mistaken-as" = ["environment", "vars"]))]
    env: Named<TemplateValue>,
    /// Files of variables for every step. A missing file is ignored.
    #[schemars(extend("x-mistaken-as" = ["env-file", "env_file"]))]
    dotenv: Strings,
    /// The resources that steps queue for, by name.
    resources: Named<ResourceTable>,
    /// The steps that `cargo marshal run` can run, by name.
    #[schemars(extend("x-mistaken-as" = ["tasks", "scripts"]))]
    steps: Named<StepTable>,
    /// Which commands the shims queue, beside or in place of the usual ones. With `false`, they queue none.
    #[schemars(extend("x-mistaken-as" = ["shims"]))]
    shim: Option<Located<Switch<ShimTable>>>,
    /// The server for resources with the scope "team". Only your own file may set it.
    team: TeamTable,
    /// Whether cargo builds reuse the crates that have been compiled on this machine before.
    #[schemars(extend("x-mistaken-as" = ["warm", "reuse"]))]
    warm_start: Option<Located<Switch<WarmStartTable>>>,
    /// The cache of compiled crates, which `warm-start` fills. Only your own file may set it.
    cache: CacheTable,
    /// When build output is removed unasked. Only your own file may set it.
    gc: GcTable,
}

parsed_type! {
    /// The value of `cpus`.
    CpuCount(u32),
    parse: |text| match value::count(text)? {
        cpus @ ..=MAX_CPUS => Ok(cpus),
        _ => Err(format!("the most is {MAX_CPUS}")),
    },
    schema: json_schema!({ "type": "integer", "minimum": 1 }),
}

/// Which of the two config files is being read. Each has keys that the other may not have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileKind {
    Project,
    User,
}

/// What one file declares, before it is merged with the other.
pub(super) struct ConfigFile {
    pub(super) cpus: Option<Setting<u32>>,
    pub(super) agent_priority: i32,
    pub(super) resources: Vec<DeclaredResource>,
    pub(super) steps: Vec<DeclaredStep>,
    pub(super) variables: DeclaredVariables,
    pub(super) shim: ShimRules,
    pub(super) team: TeamTable,
    pub(super) warm_start: DeclaredWarmStart,
    pub(super) cache: CacheTable,
    pub(super) gc: GcTable,
}

impl ConfigFile {
    pub(super) fn read(path: &Path, kind: FileKind) -> Result<Self> {
        Self::parse(&source::read(path)?, kind).map_err(team::mask_secrets)
    }

    pub(super) fn parse(source: &Arc<Source>, kind: FileKind) -> Result<Self> {
        let document = source::parse(source)?;
        let root = Node::root(source, &document);
        refuse_misplaced_keys(root, kind)?;
        let nodes_in = |key| root.entry(key).into_iter().flat_map(Node::entries);
        if let Some(extra) = nodes_in("steps").nth(MAX_STEPS) {
            return Err(extra.key_location().problem(format!("a file may have at most {MAX_STEPS} steps")));
        }

        let table: FileTable = deserializer::deserialize(root)?;
        let mut resources = Vec::new();
        for ((name, resource), node) in table.resources.0.into_iter().zip(nodes_in("resources")) {
            resources.push(DeclaredResource::new(name, resource.value, node)?);
        }
        let mut steps = Vec::with_capacity(table.steps.0.len());
        for ((name, step), node) in table.steps.0.into_iter().zip(nodes_in("steps")) {
            steps.push(DeclaredStep::new(name, step.value, node)?);
        }
        Ok(Self {
            cpus: table.cpus.map(|cpus| Setting { value: cpus.0, origin: Origin::File(source.clone()) }),
            agent_priority: table.agent_priority.map_or(0, |priority| priority.0),
            resources,
            steps,
            variables: DeclaredVariables::new(table.env, table.dotenv, source)?,
            shim: ShimRules::new(table.shim, source)?,
            team: table.team,
            warm_start: DeclaredWarmStart::new(table.warm_start, source)?,
            cache: table.cache,
            gc: table.gc,
        })
    }
}

/// Refuses a key that belongs in the other file. This comes before the key's value is read, so that the user
/// is not first asked to correct a value that cannot stay.
fn refuse_misplaced_keys(root: Node, kind: FileKind) -> Result<()> {
    match kind {
        FileKind::Project => {
            if let Some(team) = root.entry("team") {
                return Err(team::refuse_in_project(&team.key_location()));
            }
            if let Some(entry) = root.entry("cache") {
                let problem = entry.key_location().problem("a project's file cannot set `cache`");
                return Err(problem.help(
                    "turn reuse on with `warm-start = true`, and set `cache.max-size` in your personal file",
                ));
            }
            if let Some(entry) = root.entry("gc") {
                let problem = entry.key_location().problem("a project's file cannot set `gc`");
                return Err(problem.help(
                    "it removes other projects' build output too, so set it in your personal marshal.toml",
                ));
            }
            if let Some(entry) = root.entry("agent-priority") {
                let problem = entry.key_location().problem("a project's file cannot set `agent-priority`");
                return Err(
                    problem.help("it is about who uses the machine, so set it in your personal marshal.toml")
                );
            }
        }
        FileKind::User => {
            if let Some(entry) = ["steps", "env", "dotenv"].into_iter().find_map(|key| root.entry(key)) {
                let problem = entry
                    .key_location()
                    .problem("your personal file holds only `resources`, `cpus`, `shim`, `team`, `warm-start`, `cache`, `gc` and `agent-priority`");
                return Err(problem.help("steps and their variables belong in a project's marshal.toml"));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::step::Action;

    fn parse(text: &str) -> Result<ConfigFile> {
        ConfigFile::parse(&Arc::new(Source { path: FILE_NAME.into(), text: text.into() }), FileKind::Project)
    }

    /// Returns the text under the caret, the message and the help, with `|` between them.
    fn error(text: &str) -> String {
        let problem = parse(text).err().unwrap();
        let caret = &text[problem.location.unwrap().span];
        format!("{caret} | {} | {}", problem.message, problem.help.unwrap_or_default())
    }

    #[test]
    fn a_known_mistake_suggests_the_key_of_its_own_table() {
        assert_eq!(error("jobs = 2"), "jobs | unknown key `jobs` | did you mean `cpus`?");
        assert_eq!(error("resources.r.max = 2"), "max | unknown key `max` | did you mean `capacity`?");
        assert_eq!(
            error("resources.r.windows = [{ max = 2 }]"),
            "max | unknown key `max` | did you mean `limit`?"
        );
        assert_eq!(error("steps.a.needs.r.cost = 2"), "cost | unknown key `cost` | did you mean `amount`?");
        assert_eq!(error("steps.a.ready.tcp = 2"), "tcp | unknown key `tcp` | did you mean `port`?");
        assert_eq!(error("warm-start.skip = 'a'"), "skip | unknown key `skip` | did you mean `except`?");
    }

    #[test]
    fn an_unknown_key_is_reported_before_a_bad_value_in_its_table() {
        assert_eq!(error("cpus = 0\nstep = 1"), "step | unknown key `step` | did you mean `steps`?");
    }

    #[test]
    fn an_error_inside_a_list_or_a_variant_points_at_the_value() {
        assert_eq!(error("steps.a.after = ['b', 7]"), "7 | `after` must be a string, not an integer | ");
        assert_eq!(error("steps.a.run = ['b', []]"), "[] | `run` must be a list of words, not an array | ");
        assert_eq!(error("env.A.expand = true"), "true | `expand` must be a string, not a boolean | ");
        assert_eq!(
            error("shim.npm.a.priority = 0.5"),
            "0.5 | bad `priority`: write a whole number, such as 5 or -1 | "
        );
    }

    #[test]
    fn values_may_be_quoted_and_a_list_of_one_needs_no_brackets() {
        let file =
            parse("cpus = ' 3'\nsteps.a = { run = ['sleep', 0x10], interactive = 'true', after = 'b' }")
                .unwrap();
        assert_eq!(file.cpus.unwrap().value, 3);
        let step = &file.steps[0];
        let Action::Run(words) = &step.action else { panic!("{step:?}") };
        assert_eq!(words.shown(&Default::default(), &[]), ["sleep", "16"]);
        assert!(step.interactive);
        assert_eq!(step.after[0].name, "b");
    }
}
