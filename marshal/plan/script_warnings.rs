//! Finds the ways in which the script of a `shell` step can pass without doing what its author meant.

use crate::config::{Action, DeclaredStep};
use crate::model::{Problem, Result};
use crate::tools::shell::{self, Expansion, Operator, Token, TokenKind};

/// The reserved words that continue a compound command, and so begin no new one.
const CONTINUATIONS: [&str; 8] = ["then", "else", "elif", "fi", "do", "done", "esac", "}"];
/// The commands that go through the script's arguments without a `$`.
const ARGUMENT_READERS: [&str; 2] = ["shift", "getopts"];
/// The commands that run other text, which sees the script's arguments too.
const EVALUATORS: [&str; 3] = ["eval", ".", "source"];
/// The commands that change nothing but their own shell.
const SHELL_STATE_COMMANDS: [&str; 7] = ["cd", "export", "unset", "set", "umask", ".", "source"];

/// Which scripts `hidden_failure` looks at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scripts {
    All,
    /// On one line, an author may well choose `;` over `&&`, which is no reason to warn at every run.
    MultiLine,
}

/// Refuses a script that would drop some of the `count` arguments that follow `--`.
///
/// Returns a warning if the script's own text does not show whether it would.
pub(super) fn check_arguments(step: &DeclaredStep, count: usize) -> Result<Option<Problem>> {
    let Action::Shell(scripts) = &step.action else { return Ok(None) };
    if count == 0 {
        return Ok(None);
    }
    let mut last_read = 0;
    let mut is_uncertain = false;
    for script in scripts {
        match shell::tokenize(script) {
            Ok(tokens) => {
                let tokens = without_function_bodies(tokens);
                last_read = last_read.max(last_argument_read(&tokens));
                is_uncertain |= evaluates_other_text(&tokens);
            }
            Err(_) => is_uncertain = true,
        }
    }
    let problem = |what: &str| {
        Problem::new(format!("the script of `{}` {what} after `--`", step.name))
            .help("put `\"$@\"` in the script where they belong")
            .at(step.action_location.as_ref())
    };
    match last_read {
        _ if last_read >= count => Ok(None),
        _ if is_uncertain => Ok(Some(problem("may drop the arguments"))),
        0 => Err(problem("would drop the arguments")),
        _ => Err(problem(&format!("would drop all but {last_read} of the arguments"))),
    }
}

/// Returns a warning if a script in a list, such as `cd web`, seems meant to prepare the next one.
pub(super) fn lost_change(step: &DeclaredStep) -> Option<Problem> {
    let Action::Shell(scripts) = &step.action else { return None };
    let (_last, earlier) = scripts.split_last()?;
    let name = earlier.iter().find_map(|script| ineffective_command(script))?;
    let problem =
        Problem::new(format!("`{name}` has no effect on the next line, since each has a shell of its own"));
    Some(
        problem
            .help("join the two with `&&`, or use the step's `cwd` or `env`")
            .at(step.action_location.as_ref()),
    )
}

/// Returns a warning if a command in one of the step's scripts could fail unnoticed.
pub(super) fn hidden_failure(step: &DeclaredStep, which: Scripts) -> Option<Problem> {
    let Action::Shell(scripts) = &step.action else { return None };
    let mut checked = scripts.iter().filter(|script| which == Scripts::All || script.trim().contains('\n'));
    if !checked.any(|script| may_hide_a_failure(script)) {
        return None;
    }
    let problem = Problem::new(format!(
        "`{}` passes if its last command does, even when an earlier one fails",
        step.name
    ));
    Some(problem.help("begin its script with `set -e`, or with `set +e` if that is meant"))
}

/// If the script changes nothing but its own shell, returns the command or the variable that it begins with.
fn ineffective_command(script: &str) -> Option<&str> {
    let is_assignment =
        |word: &&str| word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', '$']));
    let tokens = shell::tokenize(script).ok()?;
    let changes_only_the_shell = shell::simple_commands(&tokens)
        .iter()
        .all(|words| SHELL_STATE_COMMANDS.contains(&words[0]) || words.iter().all(is_assignment));
    let first_word = tokens.iter().find(|token| matches!(token.kind, TokenKind::Word(_)))?;
    if changes_only_the_shell { script[first_word.span.clone()].split('=').next() } else { None }
}

/// Removes each `() { … }`, because a function has arguments of its own.
fn without_function_bodies(tokens: Vec<Token>) -> Vec<Token> {
    const PARENTHESES: [TokenKind; 2] =
        [TokenKind::Operator(Operator::CloseParenthesis), TokenKind::Operator(Operator::OpenParenthesis)];

    let mut outside: Vec<Token> = Vec::new();
    let mut open_braces = 0_usize;
    for token in tokens {
        let follows_parentheses = || {
            let earlier = outside.iter().rev().map(|token| &token.kind);
            let on_earlier_lines =
                earlier.skip_while(|kind| **kind == TokenKind::Operator(Operator::Newline));
            on_earlier_lines.take(2).eq(&PARENTHESES)
        };
        match token.bare_word() {
            Some("{") if open_braces > 0 || follows_parentheses() => open_braces += 1,
            Some("}") if open_braces > 1 => open_braces -= 1,
            _ if open_braces == 0 => outside.push(token),
            Some("}") => {
                open_braces = 0;
                outside.push(token);
            }
            _ => {}
        }
    }
    outside
}

/// Returns the number of the last argument that the script can read, or `usize::MAX` if it can read them all.
fn last_argument_read(tokens: &[Token]) -> usize {
    let reads_all = shell::simple_commands(tokens).iter().any(|words| match words[0] {
        // A `for` with no list of its own goes through the arguments.
        "for" => words.get(2) != Some(&"in"),
        name => ARGUMENT_READERS.contains(&name),
    });
    if reads_all { usize::MAX } else { last_argument_expanded(tokens) }
}

fn last_argument_expanded(tokens: &[Token]) -> usize {
    let expansions = tokens.iter().filter_map(Token::expanded_word).flat_map(|word| &word.expansions);
    let numbers = expansions.map(|expansion| match expansion {
        Expansion::Parameter(name) if name == "@" || name == "*" => usize::MAX,
        Expansion::Parameter(name) => name.parse().unwrap_or(0),
        Expansion::Command(inner) => last_argument_expanded(inner),
    });
    numbers.max().unwrap_or(0)
}

fn evaluates_other_text(tokens: &[Token]) -> bool {
    shell::simple_commands(tokens).iter().any(|words| EVALUATORS.contains(&words[0]))
}

/// Returns whether a command could fail unnoticed, with no `set -e` or `set +e` to show the author's choice.
fn may_hide_a_failure(script: &str) -> bool {
    let mut tokens = shell::tokenize(script).unwrap_or_default();
    tokens.retain(|token| token.kind != TokenKind::Comment);
    let is_errexit = |word: &str| word == "errexit" || (word.starts_with(['-', '+']) && word.contains('e'));
    let mut separate_commands = 0;
    let mut has_loop = false;
    for statement in statements(&tokens) {
        match statement.first().and_then(Token::bare_word) {
            Some("set") if statement.iter().filter_map(Token::bare_word).any(is_errexit) => return false,
            Some("for") => has_loop = true,
            Some(word) if CONTINUATIONS.contains(&word) => {}
            _ => separate_commands += 1,
        }
    }
    separate_commands > 1 || has_loop
}

/// Splits a script where the shell goes on whatever the result so far: at each `;` and each newline that is
/// outside parentheses and does not follow an operator such as `&&`.
fn statements(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut open_parentheses = 0_usize;
    let mut is_continued = false;
    let ends_statement = move |token: &Token| {
        let TokenKind::Operator(operator) = token.kind else {
            is_continued &= matches!(token.kind, TokenKind::HereDocument(_));
            return false;
        };
        match operator {
            Operator::Semicolon | Operator::EndOfBranch | Operator::Newline => {
                return open_parentheses == 0 && !is_continued;
            }
            Operator::And | Operator::Or | Operator::Pipe | Operator::Background => is_continued = true,
            Operator::OpenParenthesis => open_parentheses += 1,
            Operator::CloseParenthesis => {
                open_parentheses = open_parentheses.saturating_sub(1);
                is_continued = false;
            }
        }
        false
    };
    tokens.split(ends_statement).filter(|statement| !statement.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn top_level(script: &str) -> Vec<Token> {
        without_function_bodies(shell::tokenize(script).unwrap())
    }

    #[test]
    fn arguments_are_read_by_an_expansion_that_the_shell_itself_makes() {
        let read = |script| last_argument_read(&top_level(script));
        for script in
            ["t \"$@\"", "t $*", "for a; do t $a; done", "a=$1 && shift", "f() { t ${1}; }; f \"$@\""]
        {
            assert_eq!(read(script), usize::MAX, "{script}");
        }
        assert_eq!(["t ${1:-all}", "cat <<E\n$2\nE", "t ${10} $3"].map(read), [1, 2, 10]);
        assert_eq!(
            ["t $(u \"$1\")", "t >${a:-$2}", "t $(($3 + 1))", "cat <<'E'\n$4\nE"].map(read),
            [1, 2, 3, 0]
        );
        let in_a_function = ["say() { echo \"$1\"; } && say all", "f () {\n t ${a} \"$@\"\n}\nf"];
        let unread = ["t", "awk '{ print $1 }'", "t # \"$@\"", "t \\$1 $0", "for a in b; do t; done"];
        for script in unread.into_iter().chain(in_a_function) {
            assert_eq!(read(script), 0, "{script}");
        }
        let runs = |script| evaluates_other_text(&top_level(script));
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
            assert!(may_hide_a_failure(script), "{script}");
        }
        let deliberate = ["set -e\na\nb", "set +e; a; b", "set -eu\na\nb", "set -o errexit\na\nb"];
        let single = [
            "\n# why\na\n\n",
            "a &&\n  b",
            "a \\\n  b",
            "a 'b;\nc' \"d;e\"",
            "if a; then b; fi",
            "a $(b; c)",
            "cat <<'E'\nb\nE\n",
        ];
        for script in deliberate.into_iter().chain(single) {
            assert!(!may_hide_a_failure(script), "{script}");
        }
    }
}
