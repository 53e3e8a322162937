//! Reads shell text, without running or expanding any of it.
//!
//! Marshal only needs to know which commands a script has and which parameters it reads, so this is a
//! tokenizer and not a parser. It follows POSIX `sh`, and takes time in proportion to its input.

mod commands;
mod lexer;
mod token;

pub(crate) use commands::{possible_commands, simple_commands};
pub(crate) use lexer::{split_words, tokenize};
pub(crate) use token::{Expansion, Operator, Token, TokenKind};
