//! The tokens that shell text is made of.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Token {
    pub(crate) kind: TokenKind,
    /// The token's bytes in the text that was tokenized.
    pub(crate) span: Range<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TokenKind {
    Word(Word),
    Operator(Operator),
    /// A redirection such as `2>log`, with the word after its operator.
    Redirection(Word),
    /// The body of a here-document. It comes just before the newline that ends the line of its `<<`.
    HereDocument(Word),
    Comment,
}

/// A token that ends a simple command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    And,
    Or,
    Pipe,
    Background,
    Semicolon,
    /// The `;;` that ends a branch of a `case`.
    EndOfBranch,
    Newline,
    OpenParenthesis,
    CloseParenthesis,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Word {
    /// The word without its quotes and escapes. The value of an expansion is not known, so a parameter
    /// appears as `$name` and any other expansion as `$()`.
    pub(crate) text: String,
    /// The offset in `text` at which the first quote or escape was.
    pub(super) quoted_from: Option<usize>,
    pub(crate) expansions: Vec<Expansion>,
}

/// A part of a word that the shell replaces when it runs the command.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Expansion {
    /// The name in `$name` or `${name:-default}`, which may be a number or a character such as `@`.
    Parameter(String),
    /// The tokens inside `$(…)` or backticks.
    Command(Vec<Token>),
}

impl Token {
    /// Returns the word of any token that the shell expands.
    pub(crate) fn expanded_word(&self) -> Option<&Word> {
        match &self.kind {
            TokenKind::Word(word) | TokenKind::Redirection(word) | TokenKind::HereDocument(word) => {
                Some(word)
            }
            TokenKind::Operator(_) | TokenKind::Comment => None,
        }
    }

    /// Returns the text of an unquoted word. Only such a word can be a reserved word like `for` or `{`.
    pub(crate) fn bare_word(&self) -> Option<&str> {
        match &self.kind {
            TokenKind::Word(word) if !word.is_quoted() => Some(&word.text),
            _ => None,
        }
    }
}

impl Word {
    /// Returns whether any part of the word was in quotes or behind a backslash.
    pub(crate) fn is_quoted(&self) -> bool {
        self.quoted_from.is_some()
    }

    /// Returns the text from the first quote on, which is `tsc -w` in `--exec="tsc -w"`.
    pub(super) fn quoted_text(&self) -> Option<&str> {
        Some(&self.text[self.quoted_from?..])
    }

    pub(super) fn begin_quote(&mut self) {
        self.quoted_from.get_or_insert(self.text.len());
    }
}
