//! The `team` command, which prepares the team's server.

use clap::{Args, ValueEnum};

use super::context::Context;
use crate::config::team_server;
use crate::model::{Problem, Result};
use crate::team::{Initialized, SCHEMA_VERSION, Server, TeamClient};
use crate::ui::Tone;

#[derive(Args)]
pub(super) struct TeamArgs {
    /// What to do
    action: TeamAction,
}

#[derive(Clone, Copy, ValueEnum)]
enum TeamAction {
    /// Create or upgrade the tables on the server that MARSHAL_TEAM_URL or `team.url` names
    Init,
}

impl TeamArgs {
    pub(super) fn execute(self, Context { shell, .. }: &Context) -> Result<()> {
        let server =
            team_server()?.ok_or_else(|| Problem::new("no server is set").help(Server::HOW_TO_SET))?;
        let Initialized { server, has_changed } = match self.action {
            TeamAction::Init => TeamClient::new(server).init()?,
        };
        if has_changed {
            shell.status(Tone::Good, "Prepared", &format!("{server}, with schema version {SCHEMA_VERSION}"));
        } else {
            shell.note(&format!("{server} has schema version {SCHEMA_VERSION} already"));
        }
        Ok(())
    }
}
