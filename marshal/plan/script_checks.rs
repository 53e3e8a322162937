//! Refuses the scripts of a `shell` step that would pass without doing what their author meant.

use crate::config::{Action, DeclaredStep};
use crate::model::{Problem, Result};
use crate::process::script;
use crate::tools::shell::{self, Expansion, Operator, Token, TokenKind};

/// The commands that go through the script's arguments without a `$`.
const ARGUMENT_READERS: [&str; 2] = ["shift", "getopts"];
/// The commands that change nothing but their own shell.
const SHELL_STATE_COMMANDS: [&str; 7] = ["cd", "export", "unset", "set", "umask", ".", "source"];

/// Refuses a script that would drop some of the `count` arguments that follow `--`.
///
/// A file that the script sources could read them too, but that cannot be told, so the script must pass them
/// on itself.
pub(super) fn refuse_dropped_arguments(step: &DeclaredStep, count: usize) -> Result<()> {
    let Action::Shell(scripts) = &step.action else { return Ok(()) };
    if count == 0 {
        return Ok(());
    }
    let last_read_by = |text: &String| match shell::tokenize(text) {
        Ok(tokens) if script::is_shell_text(text) => last_argument_read(&without_function_bodies(tokens)),
        // Marshal cannot read this script, which gets the arguments as any program would.
        _ => usize::MAX,
    };
    let dropped = match scripts.iter().map(last_read_by).max().unwrap_or(0) {
        last_read if last_read >= count => return Ok(()),
        0 => "the arguments".to_owned(),
        last_read => format!("all but {last_read} of the arguments"),
    };
    Err(Problem::new(format!("the script of `{}` would drop {dropped} after `--`", step.name))
        .help("put `\"$@\"` in the script where they belong")
        .at(step.action_location.as_ref()))
}

/// Refuses a script in a list, such as `cd web`, that can only be meant to prepare the next one. That one
/// would run in the wrong folder, or without its variables.
pub(super) fn refuse_lost_change(step: &DeclaredStep) -> Result<()> {
    let Action::Shell(scripts) = &step.action else { return Ok(()) };
    let mut earlier = scripts.iter().rev().skip(1).filter(|text| script::is_shell_text(text));
    let Some(name) = earlier.find_map(|text| ineffective_command(text)) else { return Ok(()) };
    Err(Problem::new(format!("`{name}` has no effect on the next line, since each has a shell of its own"))
        .help("write both lines in one script, or use the step's `cwd` or `env`")
        .at(step.action_location.as_ref()))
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
    }
}
