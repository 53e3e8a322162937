//! Expands the assignments of `.env` files, in order.

use std::collections::BTreeMap;

use super::syntax::{Assignment, Conditional, LineError, Operator, Part};
use crate::config::template::check_size;

const UNSET_HELP: &str = "if the `$` is part of the value, put the value in single quotes; \
                          if the variable is optional, write `${NAME:-}`";

/// The variables that have been assigned so far.
#[derive(Default)]
pub(super) struct Scope {
    values: BTreeMap<String, String>,
    substituted_bytes: usize,
}

impl Scope {
    pub(super) fn assign(&mut self, Assignment { line, name, value }: &Assignment) -> Result<(), LineError> {
        let mut expanded = String::new();
        // The caller's own value wins, so the file's is neither expanded nor used.
        if std::env::var_os(name).is_none() {
            self.expand(value, *line, &mut expanded)?;
        }
        self.values.insert(name.clone(), expanded);
        Ok(())
    }

    pub(super) fn into_values(self) -> BTreeMap<String, String> {
        self.values
    }

    fn expand(&mut self, parts: &[Part], line: usize, result: &mut String) -> Result<(), LineError> {
        // The name is not shown, since it may be the rest of a password.
        let unset = || {
            let cause = "a `$` names a variable that is not set".to_owned();
            LineError { line, cause, help: Some(UNSET_HELP) }
        };
        for part in parts {
            let substituted = match part {
                Part::Text(text) => {
                    result.push_str(text);
                    continue;
                }
                Part::Variable(name) => self.look_up(name, line)?.ok_or_else(unset)?,
                Part::Conditional(Conditional { name, has_colon, operator, word }) => {
                    let value = self.look_up(name, line)?.filter(|value| !(*has_colon && value.is_empty()));
                    match (operator, value) {
                        (Operator::Default | Operator::Required, Some(value)) => value,
                        (Operator::Default, None) | (Operator::Alternative, Some(_)) => {
                            self.expand(word, line, result)?;
                            String::new()
                        }
                        (Operator::Alternative, None) => String::new(),
                        (Operator::Required, None) => {
                            let cause = format!("the required variable `{name}` is not set");
                            return Err(LineError { line, cause, help: None });
                        }
                    }
                }
            };
            result.push_str(&substituted);
            check_size(result.len(), self.substituted_bytes).map_err(|cause| LineError {
                line,
                cause,
                help: None,
            })?;
        }
        Ok(())
    }

    /// Returns the caller's value, or else that of an earlier line.
    fn look_up(&mut self, name: &str, line: usize) -> Result<Option<String>, LineError> {
        let value = match std::env::var_os(name).map(|value| value.into_string()) {
            Some(Ok(callers)) => Some(callers),
            Some(Err(_)) => {
                return Err(LineError {
                    line,
                    cause: format!("the value of `{name}` is not UTF-8"),
                    help: None,
                });
            }
            None => self.values.get(name).cloned(),
        };
        self.substituted_bytes += value.as_ref().map_or(0, String::len);
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::dotenv::syntax;

    /// Returns the value that the text gives to `T_VALUE`, after lines that set `T_SET` and `T_EMPTY`.
    fn value_of(text: &str) -> Result<String, LineError> {
        let mut scope = Scope::default();
        for assignment in syntax::parse(&format!("T_SET=set\nexport T_EMPTY = # none\nT_VALUE={text}"))? {
            scope.assign(&assignment)?;
        }
        Ok(scope.into_values().remove("T_VALUE").unwrap())
    }

    #[test]
    fn quotes_escapes_and_variables_mean_what_they_do_in_other_programs() {
        for (text, value) in [
            ("a b\t # c", "a b"),
            ("a#b", "a#b"),
            (r#"{"a": " #é"} # c"#, r#"{"a": " #é"}"#),
            (r"a\ \#\$b\n\é\", r"a #$b\n\é\"),
            (r"'$a $$ \n \' #' # c", r"$a $$ \n ' #"),
            ("\"a\\n\\\"\n$T_SET\\$\"", "a\n\"\nset$"),
            ("$5 $ $T_SET.${T_SET}}$", "$5 $ set.set}$"),
            ("${T_EMPTY:-${T_NONE-a}}${T_EMPTY-b}", "a"),
            ("${T_SET:+a}${T_EMPTY:+b}${T_EMPTY+c}${T_NONE+$T_NONE}${T_SET:?d}", "acset"),
        ] {
            assert_eq!(value_of(text).unwrap(), value, "{text}");
        }
    }

    #[test]
    fn a_value_that_would_be_cut_or_is_malformed_is_an_error_at_its_line() {
        let nested = "${T_NONE:-".repeat(9999);
        for text in
            ["a$T_NONE", "\"${T_NONE}\"", "a$$", "${}", "${T_SET/a}", "${T_EMPTY:?}", "'a'b", "\"a", &nested]
        {
            assert_eq!(value_of(text).unwrap_err().line, 3, "{text}");
        }
        assert_eq!(value_of("'a\nb'\n\n=c").unwrap_err().line, 6);
    }
}
