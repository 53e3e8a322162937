use std::fs::File;
use std::io::{ErrorKind, Write};

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::Globals;
use crate::config::starter::{self, TEMPLATES};
use crate::config::{FILE_NAME, current_folder};
use crate::problem::{Problem, Result};
use crate::ui::{Tone, text};

#[derive(Args)]
pub(super) struct Init {
    /// Start from a template, and not from what is in the project
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(TEMPLATES.map(|(name, _)| name)))]
    template: Option<String>,

    /// Replace a marshal.toml that is already there
    #[arg(long)]
    force: bool,
}

impl Init {
    pub(super) fn execute(self, Globals { shell, config_file }: &Globals) -> Result<()> {
        let here = current_folder()?;
        let path = config_file
            .as_ref()
            .map_or_else(|| starter::project_root(&here).join(FILE_NAME), |file| here.join(file));
        let contents = match TEMPLATES.iter().find(|(name, _)| Some(*name) == self.template.as_deref()) {
            Some(&(_, template)) => template.to_owned(),
            None => starter::fitted(path.parent().unwrap_or(&here))?,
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
        shell.status(Tone::Good, "Created", &text::folder(&path));
        shell.note("`cargo marshal list` shows its steps, and `cargo marshal run STEP` runs one");
        Ok(())
    }
}
