//! Masks passwords in text that others will see, such as a config line in an error.

use std::ops::Range;

/// Replaces each byte of anything that may be a password with a star, so that byte offsets stay valid.
pub(crate) fn without_passwords(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let lower = line.trim_end().to_ascii_lowercase();
        let mut masked = line.to_owned();
        for secret in passwords_in_urls(&lower).chain(passwords_in_assignments(&lower)) {
            let stars = "*".repeat(secret.len());
            masked.replace_range(secret, &stars);
        }
        shown += &masked;
    }
    shown
}

/// Finds the passwords of URLs, as in `scheme://user:password@host`.
///
/// A database's URL may be shown precisely because it is malformed, so its password is taken to reach as
/// far as the line's last `@`.
fn passwords_in_urls(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices("://").filter_map(|(index, separator)| {
        let start = index + separator.len();
        let is_database = ["postgres", "postgresql"].iter().any(|scheme| line[..index].ends_with(scheme));
        let rest = &line[start..];
        let rest = if is_database { rest } else { rest.split([' ', '/']).next()? };
        let login = &rest[..rest.rfind('@')?];
        Some(start + login.find(':')? + 1..start + login.len())
    })
}

/// Finds the passwords of assignments, as in `?password=x` and `password = "x"`. A quoted value is masked
/// to the end of the line.
fn passwords_in_assignments(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices("password").filter_map(|(index, key)| {
        let value = line[index + key.len()..].trim_start().strip_prefix('=')?.trim_start();
        let start = line.len() - value.len();
        let is_quoted = value.starts_with(['"', '\'']);
        let length = if is_quoted { value.len() } else { value.find([' ', '&']).unwrap_or(value.len()) };
        Some(start..start + length)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_masked_in_place_and_all_else_stays() {
        for (text, shown) in [
            ("url = 'postgres://me:s3 c/r@t@db/x'\nnext", "url = 'postgres://me:********@db/x'\nnext"),
            ("psql postgresql://db/x?Password=é1&a=b", "psql postgresql://db/x?Password=***&a=b"),
            ("PGPASSWORD=abc psql", "PGPASSWORD=*** psql"),
            ("password = \"a b\"\r\n", "password = *****\r\n"),
            ("curl https://me:pw@host/ a@b", "curl https://me:**@host/ a@b"),
            ("curl http://host:80/x a@b", "curl http://host:80/x a@b"),
            ("postgres://me@db:5432/passwords", "postgres://me@db:5432/passwords"),
        ] {
            assert_eq!(without_passwords(text), shown);
        }
    }
}
