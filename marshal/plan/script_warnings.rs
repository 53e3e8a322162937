//! The script of a `shell` step, and the ways in which it can pass without having done what was meant.
//!
//! The script is read only as far as quotes, comments, here-documents and the ends of commands.

use crate::config::{Action, DeclaredStep};
use crate::model::{Problem, Result};
use crate::process::invocation::SHELL;

/// Words that go on with a compound command, and begin no new one.
const CONTINUING: [&str; 9] = ["then", "else", "elif", "fi", "do", "done", "esac", "}", ""];
/// Commands that go through the arguments without a `$`.
const READ_ARGUMENTS: [&str; 2] = ["shift", "getopts"];
/// Commands that run other text, which has the same arguments.
const RUN_TEXT: [&str; 3] = ["eval", ".", "source"];

/// Commands that change only their own shell.
const CHANGE_THE_SHELL: [&str; 7] = ["cd", "export", "unset", "set", "umask", ".", "source"];

/// One script that gives each line a shell of its own. In a subshell before `||`, `set -e` would do nothing.
pub(super) fn joined(lines: &[String]) -> String {
    if let [only] = lines {
        return only.clone();
    }
    // The padding keeps the quotes off its words, which are searched for cargo's.
    let command = |line: &String| {
        format!(
            r#"{SHELL} -c ' {}
' "$0" "$@""#,
            line.replace('\'', r"'\''")
        )
    };
    let mut commands: Vec<String> = lines.iter().map(command).collect();
    commands.last_mut().into_iter().for_each(|last| last.insert_str(0, "exec "));
    commands.join(" &&\n")
}

/// For a step that is given `count` arguments after `--`. Returns a warning if it cannot be told.
pub(super) fn require_arguments(step: &DeclaredStep, count: usize) -> Result<Option<Problem>> {
    let Action::Shell(lines) = &step.action else { return Ok(None) };
    let problem = |what: &str| {
        Problem::new(format!("the script of `{}` {what} after `--`", step.name))
            .help("put `\"$@\"` in the script where they belong")
            .at(step.action_location.as_ref())
    };
    let scripts: Vec<Script> = lines.iter().map(|line| Script::read(line)).collect();
    match scripts.iter().map(Script::arguments_read).max().unwrap_or(0) {
        read if read >= count => Ok(None),
        _ if scripts.iter().any(Script::runs_other_text) => Ok(Some(problem("may drop the arguments"))),
        0 => Err(problem("would drop the arguments")),
        read => Err(problem(&format!("would drop all but {read} of the arguments"))),
    }
}

/// The warning for a line of a list that seems meant to prepare the next.
pub(super) fn lost_change(step: &DeclaredStep) -> Option<Problem> {
    let Action::Shell(lines) = &step.action else { return None };
    let is_assignment = |word: &str| word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '$']));
    let only_prepares = |line: &&String| {
        let text = Script::read(line).commands.join("\n");
        let mut names =
            simple_commands(&text).map(Vec::from_iter).filter(|words| !words.is_empty()).peekable();
        names.peek().is_some()
            && names.all(|words| CHANGE_THE_SHELL.contains(&words[0]) || words.into_iter().all(is_assignment))
    };
    let line = lines.split_last()?.1.iter().find(only_prepares)?;
    let problem = Problem::new(format!(
        "`{}` has no effect on the next line, since each has a shell of its own",
        first_word(line).split('=').next()?
    ));
    Some(
        problem
            .help("join the two with `&&`, or use the step's `cwd` or `env`")
            .at(step.action_location.as_ref()),
    )
}

/// The warning for a script in which a command could fail unnoticed, among those that are `looked_at`.
pub(super) fn hidden_failure(step: &DeclaredStep, looked_at: impl Fn(&str) -> bool) -> Option<Problem> {
    let Action::Shell(lines) = &step.action else { return None };
    lines.iter().any(|line| looked_at(line) && Script::read(line).may_hide_a_failure()).then(|| {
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

    /// The script less the bodies of its functions, which have arguments of their own.
    fn outside_functions(&self) -> String {
        let (whole, mut outside) = (self.commands.join("\n"), String::new());
        let mut rest = whole.as_str();
        while let Some((before, after)) = rest.split_once("()") {
            outside.push_str(before);
            let mut depth = 0;
            let is_last_brace = |sign| {
                depth += i64::from(sign == '{') - i64::from(sign == '}');
                depth == 0
            };
            let body = Some(after.trim_start()).filter(|body| body.starts_with('{'));
            rest = body.and_then(|body| body.split_once(is_last_brace)).map_or(after, |(_, rest)| rest);
        }
        outside + rest
    }

    /// The number of the last argument that it can read.
    fn arguments_read(&self) -> usize {
        let text = self.outside_functions();
        let expanded = text.split('$').skip(1).filter_map(|after| {
            let name = after.trim_start_matches('{');
            let digits = name.split(|sign: char| !sign.is_ascii_digit()).next();
            if name.starts_with(['@', '*']) { Some(usize::MAX) } else { digits?.parse().ok() }
        });
        let goes_through_all = simple_commands(&text).any(|mut words| match words.next() {
            // With no list of its own.
            Some("for") => words.nth(1) != Some("in"),
            first => first.is_some_and(|first| READ_ARGUMENTS.contains(&first)),
        });
        if goes_through_all { usize::MAX } else { expanded.max().unwrap_or(0) }
    }

    fn runs_other_text(&self) -> bool {
        simple_commands(&self.outside_functions())
            .any(|mut words| words.next().is_some_and(|first| RUN_TEXT.contains(&first)))
    }

    /// Whether a command could fail unnoticed, with nothing to say that this is meant.
    fn may_hide_a_failure(&self) -> bool {
        let chooses = |command: &String| {
            let is_errexit =
                |word: &str| word == "errexit" || (word.starts_with(['-', '+']) && word.contains('e'));
            first_word(command) == "set" && command.split_whitespace().any(is_errexit)
        };
        let separate = self.commands.iter().filter(|command| !CONTINUING.contains(&first_word(command)));
        let repeats = self.commands.iter().any(|command| first_word(command) == "for");
        (separate.count() > 1 || repeats) && !self.commands.iter().any(chooses)
    }
}

/// The words of each, from its name on.
fn simple_commands(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    let comes_first = |word: &&str| CONTINUING.contains(word) || ["while", "if", "{"].contains(word);
    text.split(['\n', ';', '&', '|', '(', ')'])
        .map(move |command| command.split_whitespace().skip_while(comes_first))
}

fn first_word(command: &str) -> &str {
    command.split_whitespace().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_read_by_an_expansion_that_the_shell_itself_makes() {
        let read = |script| Script::read(script).arguments_read();
        for script in
            ["t \"$@\"", "t $*", "for a; do t $a; done", "a=$1 && shift", "f() { t ${1}; }; f \"$@\""]
        {
            assert_eq!(read(script), usize::MAX, "{script}");
        }
        assert_eq!(["t ${1:-all}", "cat <<E\n$2\nE", "t ${10} $3"].map(read), [1, 2, 10]);
        let in_a_function = ["say() { echo \"$1\"; } && say all", "f () {\n t ${a} \"$@\"\n}\nf"];
        let unread = ["t", "awk '{ print $1 }'", "t # \"$@\"", "t \\$1 $0", "for a in b; do t; done"];
        for script in unread.into_iter().chain(in_a_function) {
            assert_eq!(read(script), 0, "{script}");
        }
        let runs = |script| Script::read(script).runs_other_text();
        assert_eq!([". ./env && t", "cd a && source b", "ls ."].map(runs), [true, true, false]);
    }

    #[test]
    fn a_failure_can_hide_only_before_another_command() {
        for script in [
            "false\ntrue",
            "false; true",
            "# it's\na\nb",
            "set -u\na",
            "cat <<E\nit's\nE\nb",
            "a $#\nb",
            "for a in b c; do $a; done",
        ] {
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
