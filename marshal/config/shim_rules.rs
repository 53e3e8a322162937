//! The `[shim]` table, which says which commands the shims queue, and for which resources.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::deserializer::Located;
use super::field_types::{Named, Priority, Switch};
use super::needs::Needs;
use super::resource::DeclaredNeed;
use crate::model::{Result, Source};

/// The `[shim]` table.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ShimTable {
    /// Rules for cargo, by command or alias.
    cargo: Named<Switch<ShimRuleTable>>,
    /// Rules for npm, pnpm, yarn and bun, by script.
    #[schemars(extend("x-mistaken-as" = ["pnpm", "yarn", "bun"]))]
    npm: Named<Switch<ShimRuleTable>>,
}

/// How the command is queued.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ShimRuleTable {
    /// Resources to hold or spend while the command runs. The default is `build`.
    #[schemars(extend("x-mistaken-as" = ["resources"]))]
    needs: Option<Needs>,
    /// Each point is a minute's head start in the queue.
    priority: Option<Priority>,
}

/// The programs that a rule applies to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolFamily {
    Cargo,
    /// npm, pnpm, yarn and bun share their rules.
    Npm,
}

/// The rules of both files. Of two rules for the same command, the later one wins.
#[derive(Default)]
pub(crate) struct ShimRules(pub(super) Vec<ShimRule>);

/// The rule for one cargo command or alias, or for one script.
pub(crate) struct ShimRule {
    family: ToolFamily,
    pub(super) name: String,
    /// This is `None` if the command runs at once, without being queued.
    pub(crate) queue_settings: Option<QueueSettings>,
}

/// The needs and the priority with which a shim queues a command.
#[derive(Clone, Default)]
pub(crate) struct QueueSettings {
    /// `None` means one unit of `build`.
    pub(crate) needs: Option<Vec<DeclaredNeed>>,
    pub(crate) priority: i32,
}

impl ShimRules {
    pub(super) fn new(table: ShimTable, source: &Rc<Source>) -> Result<Self> {
        let mut rules = Vec::new();
        for (family, Named(entries)) in [(ToolFamily::Cargo, table.cargo), (ToolFamily::Npm, table.npm)] {
            for (name, rule) in entries {
                rules.push(ShimRule::new(family, name, rule, source)?);
            }
        }
        Ok(Self(rules))
    }

    /// Returns the rule for the first of `names` that has one.
    pub(crate) fn find(&self, family: ToolFamily, names: &[String]) -> Option<&ShimRule> {
        names.iter().find_map(|name| self.0.iter().rfind(|rule| rule.family == family && rule.name == *name))
    }
}

impl ShimRule {
    fn new(
        family: ToolFamily,
        name: String,
        rule: Located<Switch<ShimRuleTable>>,
        source: &Rc<Source>,
    ) -> Result<Self> {
        if name.is_empty() || name.contains(char::is_whitespace) {
            let problem =
                rule.key_location(source).problem("this must be one word: a command of cargo's, or a script");
            return Err(problem.help("write `test`, not `cargo test` or `run test`"));
        }
        let help = "write true, false, or a table with `needs` or `priority`";
        let queue_settings = match rule.into_settings(&name, help, source)? {
            Some(table) => Some(QueueSettings {
                needs: table.needs.map(|needs| needs.into_declared(source)).transpose()?,
                priority: table.priority.map_or(0, |priority| priority.0),
            }),
            None => None,
        };
        Ok(Self { family, name, queue_settings })
    }
}
