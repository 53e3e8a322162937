//! The `schema` and `man` commands, which print reference material that is made from the code.

use std::io;

use clap::CommandFactory;
use clap_mangen::Man;

use super::args::Arguments;
use crate::config::schema;
use crate::model::{Problem, Result};
use crate::ui::Shell;

pub(super) fn print_schema(shell: Shell) -> Result<()> {
    shell.print(&format!("{:#}\n", schema::generate()))
}

pub(super) fn print_man_page(shell: Shell) -> Result<()> {
    shell.print(&render_man_page().map_err(Problem::cannot_print)?)
}

/// Renders one page, with a subsection for each command.
fn render_man_page() -> io::Result<String> {
    let mut root = Arguments::command().disable_help_subcommand(true);
    root.build();
    let mut page = Vec::new();
    let man = Man::new(root.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).into_owned() + ".SH COMMANDS\n";

    for command in root.get_subcommands() {
        let with_own_flags = command.clone().mut_args(|arg| {
            let is_shared = arg.is_global_set() || arg.get_id() == "help";
            arg.hide(is_shared)
        });
        let man = Man::new(with_own_flags);
        let mut sections = Vec::new();
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        page += &format!(".SS {}\n", command.get_name());
        let sections = String::from_utf8_lossy(&sections);
        // The headings and the preamble of a whole page do not belong in a subsection.
        page.extend(
            sections
                .split_inclusive('\n')
                .filter(|line| ![".SH", ".ie", ".el"].iter().any(|opening| line.starts_with(opening))),
        );
    }
    let examples = super::args::EXAMPLES.trim_start_matches("Examples:\n").replace('-', "\\-");
    Ok(format!("{page}.SH EXAMPLES\n.nf\n{examples}\n.fi\n"))
}
