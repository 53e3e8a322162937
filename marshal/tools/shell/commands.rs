//! Finds the commands in shell text.

use super::lexer::tokenize;
use super::token::{Expansion, Token, TokenKind};

/// The reserved words that are not the name of a command, although they stand where one would.
const RESERVED_WORDS: [&str; 13] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "{", "}", "!"];
/// How many levels of quotes are searched for commands, as in `sh -c "concurrently 'tsc -w'"`.
const MAX_QUOTE_DEPTH: usize = 3;

/// Returns the words of each simple command, including the commands inside substitutions.
///
/// Redirections and leading reserved words are left out, and no command is empty. Assignments stay.
pub(crate) fn simple_commands(tokens: &[Token]) -> Vec<Vec<&str>> {
    let mut commands = Vec::new();
    visit_commands(tokens, &mut |command| {
        let words = words_of(command);
        if !words.is_empty() {
            commands.push(words);
        }
    });
    commands
}

/// Returns the words of everything in `script` that may run as a command.
///
/// That includes quoted text and here-documents, because programs such as `sh` and `concurrently` run
/// those. Text that is nested too deeply to tokenize counts as having no commands.
pub(crate) fn possible_commands(script: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    collect_possible_commands(script, MAX_QUOTE_DEPTH, &mut commands);
    commands
}

fn collect_possible_commands(script: &str, levels_left: usize, commands: &mut Vec<Vec<String>>) {
    visit_commands(&tokenize(script).unwrap_or_default(), &mut |command| {
        let words = words_of(command);
        if !words.is_empty() {
            commands.push(words.into_iter().map(str::to_owned).collect());
        }
        if levels_left == 0 {
            return;
        }
        for token in command {
            if let TokenKind::Word(word) | TokenKind::HereDocument(word) = &token.kind
                && let Some(quoted) = word.quoted_text()
            {
                collect_possible_commands(quoted, levels_left - 1, commands);
            }
        }
    });
}

/// Calls `visit` with each run of tokens between two operators, at every level of substitution.
fn visit_commands<'a>(tokens: &'a [Token], visit: &mut dyn FnMut(&'a [Token])) {
    for command in tokens.split(|token| matches!(token.kind, TokenKind::Operator(_))) {
        visit(command);
        for expansion in command.iter().filter_map(Token::expanded_word).flat_map(|word| &word.expansions) {
            if let Expansion::Command(inner) = expansion {
                visit_commands(inner, visit);
            }
        }
    }
}

fn words_of(command: &[Token]) -> Vec<&str> {
    let is_reserved = |token: &&Token| token.bare_word().is_some_and(|word| RESERVED_WORDS.contains(&word));
    let mut words = Vec::new();
    for token in command.iter().skip_while(is_reserved) {
        if let TokenKind::Word(word) = &token.kind {
            words.push(word.text.as_str());
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_found_in_compound_commands_and_substitutions() {
        let tokens = tokenize("if ! a 'b c' >log; then D=$(e | f) g; fi # h").unwrap();
        assert_eq!(simple_commands(&tokens), [&["a", "b c"][..], &["D=$()", "g"], &["e"], &["f"]]);
    }

    #[test]
    fn quoted_text_may_be_a_command() {
        for script in ["a --exec=\"b c\"", "sh -c \"a; sh -c 'b c'\"", "sh <<'E'\nb c\nE", "a 'b c"] {
            assert!(possible_commands(script).iter().any(|words| words == &["b", "c"]), "{script}");
        }
    }
}
