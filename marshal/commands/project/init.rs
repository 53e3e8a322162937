//! The `init` command, which writes a project's first config file.

use std::fs::File;
use std::io::{ErrorKind, Write};

use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::commands::context::{Context, current_folder};
use crate::config::FILE_NAME;
use crate::model::{Problem, Result};
use crate::setup::starter::{self, TEMPLATES};
use crate::sys::files::with_tilde;
use crate::ui::Tone;

#[derive(Args)]
pub(crate) struct InitArgs {
    /// Start from a template, instead of from what is in the project
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(TEMPLATES.map(|(name, _)| name)))]
    template: Option<String>,

    /// Replace a marshal.toml that is already there
    #[arg(long)]
    force: bool,
}

impl InitArgs {
    pub(crate) fn execute(self, Context { shell, config_file }: &Context) -> Result<()> {
        let here = current_folder()?;
        let path = match config_file {
            Some(file) => here.join(file),
            None => starter::project_root(&here).join(FILE_NAME),
        };
        let contents = match TEMPLATES.iter().find(|(name, _)| Some(*name) == self.template.as_deref()) {
            Some(&(_, text)) => text.to_owned(),
            None => starter::generate(path.parent().unwrap_or(&here))?,
        };
        let opened = if self.force { File::create(&path) } else { File::create_new(&path) };
        opened.and_then(|mut file| file.write_all(contents.as_bytes())).map_err(|cause| {
            match cause.kind() {
                ErrorKind::AlreadyExists => {
                    Problem::new(format!("`{}` already exists", path.display())).help("`--force` replaces it")
                }
                _ => Problem::cannot("write", &path, cause),
            }
        })?;
        shell.status(Tone::Good, "Created", &with_tilde(&path));
        shell.note("`cargo marshal list` shows its steps, and `cargo marshal run STEP` runs one");
        Ok(())
    }
}
