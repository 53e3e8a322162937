//! Asks the user before a command changes their files.

use std::io::{self, IsTerminal};

use crate::model::{Problem, Result};
use crate::ui::write_stderr;

/// Fails unless the user agrees. The end of the input counts as a no.
pub(super) fn ask(question: &str) -> Result<()> {
    write_stderr(&format!("{question} [y/N] "));
    let mut answer = String::new();
    let _ = io::stdin().read_line(&mut answer);
    if !(io::stdin().is_terminal() && answer.ends_with('\n')) {
        write_stderr("\n");
    }
    if ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        Ok(())
    } else {
        Err(Problem::new("nothing was changed").help("answer `y`, or give `--yes`"))
    }
}
