use serde::Serialize;

use super::flags::Format;
use crate::model::Result;
use crate::ops::Caller;
use crate::ui::Shell;

/// What every command is given, from the global flags.
pub(super) struct Context {
    pub(super) shell: Shell,
    pub(super) caller: Caller,
}

impl Context {
    /// Prints the reply as JSON, or has `as_text` show it.
    pub(super) fn reply<T: Serialize>(
        &self,
        format: &Format,
        reply: &T,
        as_text: impl FnOnce(Shell, &T) -> Result<()>,
    ) -> Result<()> {
        if format.json { self.shell.json(reply) } else { as_text(self.shell, reply) }
    }
}
