//! The `[shim]` table, which says which commands the shims queue, and for which resources.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::{Named, PositiveDuration, Priority, Switch};
use super::needs::Needs;
use super::resource::DeclaredNeed;
use crate::model::{Location, Result, Source};
use crate::tools::npm::call::Launcher;

/// Marshal runs these programs itself while it plans or paces a run, so their shims would wait for each other.
const OWN_PROGRAMS: [&str; 7] = ["cargo-marshal", "marshal", "git", "rustc", "rustup", "sh", "bash"];
const MAX_FILE_NAME_BYTES: usize = 255;

/// The `[shim]` table.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ShimTable {
    /// Rules for cargo, by command or alias.
    cargo: Named<Switch<ShimRuleTable>>,
    /// Rules for npm, pnpm, yarn and bun, by script.
    #[schemars(extend("x-mistaken-as" = ["pnpm", "yarn", "bun"]))]
    npm: Named<Switch<ShimRuleTable>>,
    /// Rules for other programs, by name. They apply through npx, bunx, `exec` and `dlx`, and to a direct call
    /// once `setup` has made the program's shim.
    #[schemars(extend("x-mistaken-as" = ["npx", "bunx", "programs"]))]
    tools: Named<Switch<ShimRuleTable>>,
}

/// How the command is queued.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ShimRuleTable {
    /// Resources to hold or spend while the command runs. The default is `build`.
    #[schemars(extend("x-mistaken-as" = ["resources"]))]
    needs: Option<Needs>,
    /// Each point is a minute's head start in the queue.
    priority: Option<Priority>,
    /// The longest that the command may run, not counting its wait.
    #[schemars(extend("x-mistaken-as" = ["timeout"]))]
    max_run: Option<PositiveDuration>,
}

/// The programs that a rule applies to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolFamily {
    Cargo,
    /// npm, pnpm, yarn and bun share their rules.
    Npm,
    /// Any other program, whether it is called directly or through a package manager.
    Tools,
}

/// The `shim` key of both files.
#[derive(Default)]
pub(crate) struct ShimRules {
    /// Of two rules for the same command, the later one wins.
    pub(super) rules: Vec<ShimRule>,
    /// Whether either file has `shim = false`, which wins over every rule.
    pub(crate) is_off: bool,
}

/// The rule for one cargo command or alias, one script or one tool.
pub(crate) struct ShimRule {
    family: ToolFamily,
    pub(super) name: String,
    /// This is `None` if the command runs at once, without being queued.
    pub(crate) queue_settings: Option<QueueSettings>,
}

/// How a shim queues a command.
#[derive(Clone, Default)]
pub(crate) struct QueueSettings {
    /// `None` means one unit of `build`.
    pub(crate) needs: Option<Vec<DeclaredNeed>>,
    pub(crate) priority: i32,
    pub(crate) max_run: Option<Duration>,
}

impl ShimRules {
    pub(super) fn new(setting: Option<Located<Switch<ShimTable>>>, source: &Arc<Source>) -> Result<Self> {
        let Some(setting) = setting else { return Ok(Self::default()) };
        let help = "write false, or a table with `cargo`, `npm` or `tools`";
        let Some(table) = setting.into_settings("shim", help, source)? else {
            return Ok(Self { rules: Vec::new(), is_off: true });
        };
        let mut rules = Vec::new();
        let tables = [
            (ToolFamily::Cargo, table.cargo),
            (ToolFamily::Npm, table.npm),
            (ToolFamily::Tools, table.tools),
        ];
        for (family, Named(entries)) in tables {
            for (name, rule) in entries {
                rules.push(ShimRule::new(family, name, rule, source)?);
            }
        }
        Ok(Self { rules, is_off: false })
    }

    pub(super) fn overlay(&mut self, later: Self) {
        self.rules.extend(later.rules);
        self.is_off |= later.is_off;
    }

    pub(crate) fn find(&self, family: ToolFamily, name: &str) -> Option<&ShimRule> {
        self.rules.iter().rfind(|rule| rule.family == family && rule.name == name)
    }

    /// Returns the tools that a rule queues. A name may come more than once.
    pub(crate) fn queued_tools(&self) -> Vec<String> {
        let is_queued = |name: &&String| {
            self.find(ToolFamily::Tools, name).is_some_and(|rule| rule.queue_settings.is_some())
        };
        self.rules.iter().map(|rule| &rule.name).filter(is_queued).cloned().collect()
    }
}

impl ShimRule {
    fn new(
        family: ToolFamily,
        name: String,
        rule: Located<Switch<ShimRuleTable>>,
        source: &Arc<Source>,
    ) -> Result<Self> {
        if name.contains('*') {
            let problem = rule.key_location(source).problem("a shim rule takes a name, and not a pattern");
            return Err(problem
                .help("a rule for `e2e` also covers `e2e:login`; to queue nothing, write `shim = false`"));
        } else if family == ToolFamily::Tools {
            check_tool_name(&name, &rule.key_location(source))?;
        } else if name.is_empty() || name.contains(char::is_whitespace) {
            let problem =
                rule.key_location(source).problem("this must be one word: a command of cargo's, or a script");
            return Err(problem.help("write `test`, not `cargo test` or `run test`"));
        }
        let help = "write true, false, or a table with `needs`, `priority` or `max-run`";
        let queue_settings = match rule.into_settings(&name, help, source)? {
            Some(table) => Some(QueueSettings {
                needs: table.needs.map(|needs| needs.into_declared(source)).transpose()?,
                priority: table.priority.map_or(0, |priority| priority.0),
                max_run: table.max_run.map(|duration| duration.0),
            }),
            None => None,
        };
        Ok(Self { family, name, queue_settings })
    }
}

/// Checks that `name` can be the file name of a shim.
fn check_tool_name(name: &str, location: &Location) -> Result<()> {
    let is_forbidden =
        |character: char| character == '/' || character.is_whitespace() || character.is_control();
    let is_file_name = !name.is_empty() && name.len() <= MAX_FILE_NAME_BYTES && !name.contains(is_forbidden);
    let (message, help) = if !is_file_name || name.starts_with(['.', '-']) || name.contains('@') {
        (
            "this must be the file name of a program".to_owned(),
            "write `pytest`, with no folder, version or arguments",
        )
    } else if name == "cargo" {
        ("cargo has a table of its own".to_owned(), "name its commands in `[shim.cargo]`")
    } else if Launcher::from_name(name).is_some() {
        (
            format!("`{name}` already has a shim"),
            "name its scripts in `[shim.npm]`, and here the tools that it runs",
        )
    } else if OWN_PROGRAMS.contains(&name) {
        (
            format!("`{name}` cannot have a shim, because marshal runs it itself"),
            "to queue one command, use `cargo marshal run -- COMMAND`",
        )
    } else {
        return Ok(());
    };
    Err(location.problem(message).help(help))
}
