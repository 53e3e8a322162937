//! Splits shell text into tokens.

use super::token::{Expansion, Operator, Token, TokenKind, Word};

/// The lexer recurses once for each expansion inside another, so this limit bounds its stack.
const MAX_NESTING: usize = 64;

/// An operator comes before any shorter one that it begins with.
const OPERATORS: [(&str, Operator); 9] = [
    ("&&", Operator::And),
    ("||", Operator::Or),
    (";;", Operator::EndOfBranch),
    ("|", Operator::Pipe),
    ("&", Operator::Background),
    (";", Operator::Semicolon),
    ("\n", Operator::Newline),
    ("(", Operator::OpenParenthesis),
    (")", Operator::CloseParenthesis),
];
/// These are in the same order. `<<<` is bash's, and is listed so that it starts no here-document.
const REDIRECTIONS: [&str; 10] = ["<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">"];

/// The text has more than `MAX_NESTING` expansions inside one another.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct NestedTooDeeply;

/// The text ends inside quotes, or with a backslash.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct UnclosedQuote;

/// Splits a script into tokens.
///
/// A quote or a bracket that is never closed runs to the end of the text, because reporting syntax errors
/// is the shell's job. Inside `$(…)`, a `case` pattern with no `(` of its own ends the substitution early.
pub(crate) fn tokenize(script: &str) -> Result<Vec<Token>, NestedTooDeeply> {
    Lexer::new(script, Syntax::Script).read_tokens(None)
}

/// Splits a command line that no shell will run. Only white space, quotes and backslashes have a meaning,
/// so `#`, `$` and the operators are ordinary characters.
pub(crate) fn split_words(line: &str) -> Result<Vec<Word>, UnclosedQuote> {
    let mut lexer = Lexer::new(line, Syntax::WordsOnly);
    let mut words = Vec::new();
    loop {
        lexer.skip_blanks();
        if lexer.peek().is_none() {
            return if lexer.ended_in_quote { Err(UnclosedQuote) } else { Ok(words) };
        }
        // Only expansions nest, and this syntax has none.
        if let Ok(word) = lexer.read_word(None) {
            words.push(word);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Syntax {
    Script,
    WordsOnly,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Unquoted,
    DoubleQuoted,
}

/// A `<<` whose body begins on the next line.
struct PendingHereDocument {
    delimiter: String,
    /// The shell expands nothing in the body if the delimiter was quoted.
    is_literal: bool,
    strips_tabs: bool,
}

struct Lexer<'a> {
    text: &'a str,
    position: usize,
    syntax: Syntax,
    nesting: usize,
    ended_in_quote: bool,
}

impl<'a> Lexer<'a> {
    fn new(text: &'a str, syntax: Syntax) -> Self {
        Self { text, position: 0, syntax, nesting: 0, ended_in_quote: false }
    }

    /// Reads to the end of the text, or through the `closer` that ends a command substitution.
    fn read_tokens(&mut self, closer: Option<char>) -> Result<Vec<Token>, NestedTooDeeply> {
        let mut tokens = Vec::new();
        let mut here_documents = Vec::new();
        let mut open_parentheses = 0_usize;
        loop {
            self.skip_blanks();
            let start = self.position;
            let Some(next) = self.peek() else { return Ok(tokens) };
            if Some(next) == closer && (open_parentheses == 0 || next == '`') {
                self.advance();
                return Ok(tokens);
            }
            let kind = if next == '#' {
                self.position += self.rest().find('\n').unwrap_or(self.rest().len());
                TokenKind::Comment
            } else if let Some(operator) = self.read_redirection_operator() {
                self.skip_blanks();
                let target = self.read_word(closer)?;
                if matches!(operator, "<<" | "<<-") {
                    here_documents.push(PendingHereDocument {
                        delimiter: target.text.clone(),
                        is_literal: target.is_quoted(),
                        strips_tabs: operator == "<<-",
                    });
                }
                TokenKind::Redirection(target)
            } else if let Some(operator) = self.read_operator() {
                TokenKind::Operator(operator)
            } else {
                TokenKind::Word(self.read_word(closer)?)
            };
            let span = start..self.position;
            match kind {
                TokenKind::Operator(Operator::OpenParenthesis) => open_parentheses += 1,
                TokenKind::Operator(Operator::CloseParenthesis) => {
                    open_parentheses = open_parentheses.saturating_sub(1);
                }
                TokenKind::Operator(Operator::Newline) => {
                    for pending in here_documents.drain(..) {
                        tokens.push(self.read_here_document(&pending)?);
                    }
                }
                _ => {}
            }
            tokens.push(Token { kind, span });
        }
    }

    fn read_operator(&mut self) -> Option<Operator> {
        let (text, operator) = OPERATORS.into_iter().find(|(text, _)| self.rest().starts_with(text))?;
        self.position += text.len();
        Some(operator)
    }

    /// Also reads the number of a file descriptor before the operator.
    fn read_redirection_operator(&mut self) -> Option<&'static str> {
        let after_number = self.rest().trim_start_matches(|character: char| character.is_ascii_digit());
        let operator = REDIRECTIONS.into_iter().find(|operator| after_number.starts_with(operator))?;
        self.position = self.text.len() - after_number.len() + operator.len();
        Some(operator)
    }

    /// Reads the body and the line that ends it.
    fn read_here_document(&mut self, pending: &PendingHereDocument) -> Result<Token, NestedTooDeeply> {
        let start = self.position;
        let mut end = start;
        for line in self.rest().split_inclusive('\n') {
            self.position += line.len();
            let line = if pending.strips_tabs { line.trim_start_matches('\t') } else { line };
            if line.trim_end_matches('\n') == pending.delimiter {
                break;
            }
            end = self.position;
        }
        let mut body = Word::default();
        body.begin_quote();
        if pending.is_literal {
            body.text.push_str(&self.text[start..end]);
        } else {
            let mut lexer = Lexer { text: &self.text[..end], position: start, ..*self };
            while lexer.peek().is_some() {
                lexer.read_part(&mut body, Quoting::DoubleQuoted)?;
            }
        }
        Ok(Token { kind: TokenKind::HereDocument(body), span: start..end })
    }

    fn read_word(&mut self, closer: Option<char>) -> Result<Word, NestedTooDeeply> {
        let mut word = Word::default();
        while let Some(next) = self.peek() {
            let is_operator = self.syntax == Syntax::Script && "&|;()<>".contains(next);
            if matches!(next, ' ' | '\t' | '\n') || is_operator || Some(next) == closer {
                break;
            }
            self.read_part(&mut word, Quoting::Unquoted)?;
        }
        Ok(word)
    }

    /// Adds one character, escape, quoted string or expansion to `word`.
    fn read_part(&mut self, word: &mut Word, quoting: Quoting) -> Result<(), NestedTooDeeply> {
        match self.advance() {
            Some('\\') => self.read_escape(word, quoting),
            Some('\'') if quoting == Quoting::Unquoted => self.read_single_quoted(word),
            Some('"') if quoting == Quoting::Unquoted => self.read_double_quoted(word)?,
            Some(opener @ ('$' | '`')) if self.syntax == Syntax::Script => {
                if self.nesting == MAX_NESTING {
                    return Err(NestedTooDeeply);
                }
                self.nesting += 1;
                self.read_expansion(opener, word, quoting)?;
                self.nesting -= 1;
            }
            Some(character) => word.text.push(character),
            None => {}
        }
        Ok(())
    }

    fn read_escape(&mut self, word: &mut Word, quoting: Quoting) {
        match self.advance() {
            None => self.ended_in_quote = true,
            // The line continues on the next one.
            Some('\n') => {}
            Some(escaped) => {
                word.begin_quote();
                if quoting == Quoting::DoubleQuoted && !"$`\"\\".contains(escaped) {
                    word.text.push('\\');
                }
                word.text.push(escaped);
            }
        }
    }

    fn read_single_quoted(&mut self, word: &mut Word) {
        word.begin_quote();
        word.text.push_str(self.read_while(|character| character != '\''));
        self.ended_in_quote |= !self.skip("'");
    }

    fn read_double_quoted(&mut self, word: &mut Word) -> Result<(), NestedTooDeeply> {
        word.begin_quote();
        while self.peek().is_some_and(|next| next != '"') {
            self.read_part(word, Quoting::DoubleQuoted)?;
        }
        self.ended_in_quote |= !self.skip("\"");
        Ok(())
    }

    /// Reads what follows the `opener`, which is `$` or a backtick.
    fn read_expansion(
        &mut self,
        opener: char,
        word: &mut Word,
        quoting: Quoting,
    ) -> Result<(), NestedTooDeeply> {
        word.text.push('$');
        if opener == '$' && self.skip("((") {
            word.text.push_str("()");
            word.expansions.extend(self.read_arithmetic()?);
        } else if opener == '`' || self.skip("(") {
            word.text.push_str("()");
            let closer = if opener == '`' { '`' } else { ')' };
            word.expansions.push(Expansion::Command(self.read_tokens(Some(closer))?));
        } else {
            let has_braces = self.skip("{");
            let name = self.read_parameter_name(has_braces);
            word.text.push_str(name);
            if !name.is_empty() {
                word.expansions.push(Expansion::Parameter(name.to_owned()));
            }
            if has_braces {
                word.expansions.extend(self.read_parameter_modifier(quoting)?);
            }
        }
        Ok(())
    }

    fn read_parameter_name(&mut self, has_braces: bool) -> &'a str {
        let rest = self.rest();
        match self.peek() {
            Some('0'..='9') if has_braces => self.read_while(|character| character.is_ascii_digit()),
            // Without braces, `$10` is `$1` and a zero.
            Some('0'..='9' | '@' | '*' | '#' | '?' | '-' | '$' | '!') => {
                self.advance();
                &rest[..1]
            }
            _ => self.read_while(|character| character.is_ascii_alphanumeric() || character == '_'),
        }
    }

    /// Reads the rest of a `${name:-default}`, and returns the expansions in it.
    fn read_parameter_modifier(&mut self, quoting: Quoting) -> Result<Vec<Expansion>, NestedTooDeeply> {
        let mut modifier = Word::default();
        while self.peek().is_some() && !self.skip("}") {
            // Double quotes start afresh inside the braces, whatever is around them.
            let quoting = if self.peek() == Some('"') { Quoting::Unquoted } else { quoting };
            self.read_part(&mut modifier, quoting)?;
        }
        Ok(modifier.expansions)
    }

    /// Reads the rest of a `$((…))`, and returns the expansions in it.
    fn read_arithmetic(&mut self) -> Result<Vec<Expansion>, NestedTooDeeply> {
        let mut expression = Word::default();
        let mut open_parentheses = 2_usize;
        while open_parentheses > 0 {
            match self.peek() {
                Some('(') => open_parentheses += 1,
                Some(')') => open_parentheses -= 1,
                Some(_) => {}
                None => break,
            }
            self.read_part(&mut expression, Quoting::DoubleQuoted)?;
        }
        Ok(expression.expansions)
    }

    /// In a script, a newline is an operator and not a blank.
    fn skip_blanks(&mut self) {
        let skips_newlines = self.syntax == Syntax::WordsOnly;
        while self.skip(" ") || self.skip("\t") || self.skip("\\\n") || (skips_newlines && self.skip("\n")) {}
    }

    /// Moves past `expected` if it comes next, and returns whether it did.
    fn skip(&mut self, expected: &str) -> bool {
        let is_next = self.rest().starts_with(expected);
        if is_next {
            self.position += expected.len();
        }
        is_next
    }

    fn read_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|character| !is_wanted(character)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    fn advance(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.position += next.len_utf8();
        Some(next)
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns each token as it is written.
    fn sources(script: &str) -> Vec<&str> {
        tokenize(script).unwrap().into_iter().map(|token| &script[token.span]).collect()
    }

    fn texts(line: &str) -> Option<Vec<String>> {
        Some(split_words(line).ok()?.into_iter().map(|word| word.text).collect())
    }

    #[test]
    fn a_script_is_split_at_operators_outside_quotes_and_expansions() {
        assert_eq!(
            sources("a 'b;'c&&d 2>&1 > e|f x#y # g\n(h)"),
            ["a", "'b;'c", "&&", "d", "2>&1", "> e", "|", "f", "x#y", "# g", "\n", "(", "h", ")"]
        );
        for word in ["$(a; (b) \")\")", "`a; b`", "${a:-b c}", "\"${a:-it's \"}\"}\"", "$(((1) << 2))"] {
            assert_eq!(sources(&format!("{word}\nz")), [word, "\n", "z"]);
        }
    }

    #[test]
    fn here_documents_begin_on_the_next_line_and_are_expanded_unless_quoted() {
        let script = "a <<A <<-'B'; b\nit's $1\nA\n$2\n\tB\nc";
        assert_eq!(sources(script), ["a", "<<A", "<<-'B'", ";", "b", "it's $1\n", "$2\n", "\n", "c"]);
        let tokens = tokenize(script).unwrap();
        assert_eq!(tokens[5].expanded_word().unwrap().expansions, [Expansion::Parameter("1".into())]);
        assert_eq!(tokens[6].expanded_word().unwrap().expansions, []);
    }

    #[test]
    fn a_command_line_has_only_words() {
        let words = split_words("a #b && '&&' \\| $(c \\\n d) ''").unwrap();
        let found: Vec<_> = words.iter().map(|word| (word.text.as_str(), word.is_quoted())).collect();
        let bare = |text| (text, false);
        assert_eq!(
            found,
            [
                bare("a"),
                bare("#b"),
                bare("&&"),
                ("&&", true),
                ("|", true),
                bare("$(c"),
                bare("d)"),
                ("", true)
            ]
        );
        assert_eq!(["a 'b", "a \"b", "a\\"].map(texts), [None, None, None]);
    }

    #[test]
    fn deep_nesting_is_refused_and_long_text_is_not() {
        for opener in ["$(", "\"$(", "${a:-", "$((", "`$(", "$(<<E\n"] {
            assert_eq!(tokenize(&opener.repeat(10_000)), Err(NestedTooDeeply), "{opener}");
        }
        assert!(tokenize(&"$(".repeat(MAX_NESTING)).is_ok());
        assert_eq!(tokenize(&"(".repeat(100_000)).unwrap().len(), 100_000);
    }

    proptest! {
        #[test]
        fn any_text_is_tokenized_with_valid_spans(script in "[aé1 \n\t'\"\\\\$`(){}<>&|;#-]{0,40}") {
            prop_assert!(sources(&script).iter().all(|source| script.contains(source)));
        }

        /// Shlex takes `#` for a comment and a continued line for an empty word, so neither is generated.
        #[test]
        fn words_are_split_as_shlex_splits_them(line in "[aé \t'\"\\\\$`(;]{0,16}") {
            prop_assert_eq!(texts(&line), shlex::split(&line));
        }
    }
}
