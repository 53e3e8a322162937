//! The flag that many commands share. A doc comment on its type would show in their help.

use clap::Args;

#[derive(Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}
