//! Two ways in which a `shell` step can pass without having done what was meant.
//!
//! The script is read only as far as quotes, comments, here-documents and the ends of commands.

use super::{Action, DeclaredStep};
use crate::model::{Problem, Result};

/// Words that go on with a compound command, and begin no new one.
const CONTINUING: [&str; 9] = ["then", "else", "elif", "fi", "do", "done", "esac", "}", ""];
/// Commands that read the arguments without a `$`, or run other text that may.
const READ_ARGUMENTS: [&str; 5] = ["shift", "getopts", "eval", ".", "source"];

/// For a step that is given arguments after `--`.
pub(super) fn require_arguments(step: &DeclaredStep) -> Result<()> {
    match &step.action {
        Action::Shell(text) if !Script::read(text).reads_arguments() => {
            Err(Problem::new(format!("the script of `{}` would drop the arguments after `--`", step.name))
                .help("put `\"$@\"` in the script where they belong")
                .at(step.action_location.as_ref()))
        }
        _ => Ok(()),
    }
}

/// The warning for a script in which a command could fail unnoticed.
pub(super) fn hidden_failure(step: &DeclaredStep) -> Option<Problem> {
    let Action::Shell(text) = &step.action else { return None };
    Script::read(text).may_hide_a_failure().then(|| {
        Problem::new(format!(
            "`{}` passes if its last command does, even when an earlier one fails",
            step.name
        ))
        .help("begin its script with `set -e`, or with `set +e` if that is meant")
    })
}

struct Script {
    /// Each command's text, less what stands in single quotes.
    commands: Vec<String>,
}

impl Script {
    fn read(text: &str) -> Self {
        let mut commands = Vec::new();
        let (mut command, mut in_double_quotes, mut depth) = (String::new(), false, 0_usize);
        let mut rest = text;
        let mut here_document: Option<&str> = None;
        while let Some(sign) = rest.chars().next() {
            rest = &rest[sign.len_utf8()..];
            match sign {
                '\\' => rest = &rest[rest.chars().next().map_or(0, char::len_utf8)..],
                '"' => in_double_quotes = !in_double_quotes,
                _ if in_double_quotes => command.push(sign),
                '\'' => rest = rest.split_once('\'').map_or("", |(_, after)| after),
                '#' if command.is_empty() || command.ends_with(char::is_whitespace) => {
                    rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                }
                '<' if rest.starts_with('<') => {
                    let word = rest[1..].trim_start_matches(['-', ' ']).split([' ', '\n', ';', ')']).next();
                    here_document =
                        word.map(|word| word.trim_matches(['\'', '"', '\\'])).filter(|_| depth == 0);
                    rest = &rest[1..];
                }
                '\n' | ';' if depth == 0 && !command.trim_end().ends_with(['|', '&']) => {
                    if let Some(end) = here_document.take_if(|_| sign == '\n') {
                        let body: usize = rest
                            .split_inclusive('\n')
                            .take_while(|line| line.trim() != end)
                            .map(str::len)
                            .sum();
                        command.extend([" ", &rest[..body]]);
                        rest = rest[body..].split_once('\n').map_or("", |(_, after)| after);
                    }
                    commands.push(std::mem::take(&mut command));
                }
                _ => {
                    depth =
                        if sign == ')' { depth.saturating_sub(1) } else { depth + usize::from(sign == '(') };
                    command.push(sign);
                }
            }
        }
        commands.push(command);
        Self { commands }
    }

    fn reads_arguments(&self) -> bool {
        self.commands.iter().any(|command| {
            let is_argument = |after: &str| {
                after.trim_start_matches('{').starts_with(|sign| matches!(sign, '@' | '*' | '1'..='9'))
            };
            let mut words =
                command.split_whitespace().skip_while(|word| CONTINUING.contains(word) || *word == "while");
            command.split('$').skip(1).any(is_argument)
                || match words.next() {
                    // With no list of its own, it goes through the arguments.
                    Some("for") => words.nth(1) != Some("in"),
                    first => first.is_some_and(|first| READ_ARGUMENTS.contains(&first)),
                }
        })
    }

    /// Whether a command could fail unnoticed, with nothing to say that this is meant.
    fn may_hide_a_failure(&self) -> bool {
        let chooses = |command: &String| {
            let is_errexit =
                |word: &str| word == "errexit" || (word.starts_with(['-', '+']) && word.contains('e'));
            first_word(command) == "set" && command.split_whitespace().any(is_errexit)
        };
        let separate = self.commands.iter().filter(|command| !CONTINUING.contains(&first_word(command)));
        separate.count() > 1 && !self.commands.iter().any(chooses)
    }
}

fn first_word(command: &str) -> &str {
    command.split_whitespace().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_by_an_expansion_that_the_shell_itself_makes() {
        for script in
            ["t \"$@\"", "t $*", "t ${1:-all}", "for a; do t $a; done", ". ./other", "cat <<E\n$2\nE"]
        {
            assert!(Script::read(script).reads_arguments(), "{script}");
        }
        for script in ["t", "awk '{ print $1 }'", "t # \"$@\"", "t \\$1 $0", "for a in b; do t; done", "ls ."]
        {
            assert!(!Script::read(script).reads_arguments(), "{script}");
        }
    }

    #[test]
    fn a_failure_can_hide_only_before_another_command() {
        for script in
            ["false\ntrue", "false; true", "# it's\na\nb", "set -u\na", "cat <<E\nit's\nE\nb", "a $#\nb"]
        {
            assert!(Script::read(script).may_hide_a_failure(), "{script}");
        }
        let meant = ["set -e\na\nb", "set +e; a; b", "set -eu\na\nb", "set -o errexit\na\nb"];
        let single = [
            "\n# why\na\n\n",
            "a &&\n  b",
            "a \\\n  b",
            "a 'b;\nc' \"d;e\"",
            "if a; then b; fi",
            "a $(b; c)",
            "cat <<'E'\nb\nE\n",
        ];
        for script in meant.into_iter().chain(single) {
            assert!(!Script::read(script).may_hide_a_failure(), "{script}");
        }
    }
}
