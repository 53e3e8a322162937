//! The `schema` and `man` commands, which print reference material that is made from the code.

use std::io;

use clap_mangen::Man;

use super::help;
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
    let root = help::command();
    let mut page = Vec::new();
    let man = Man::new(root.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).into_owned() + ".SH COMMANDS\n";

    for command in help::command_names().filter_map(|name| root.find_subcommand(name)) {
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
        let examples = command.get_after_help().cloned().unwrap_or_default().to_string();
        page += &format!(".PP\n.nf\n{}\n.fi\n", examples.replace('-', "\\-"));
    }
    Ok(page)
}
