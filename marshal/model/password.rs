//! Text that may spell out a password, made fit to show to others.

use std::ops::Range;

/// Has a star for each byte of what may be a password, so that offsets still hold.
pub(crate) fn without_passwords(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let (lower, mut masked) = (line.trim_end().to_ascii_lowercase(), line.to_owned());
        for secret in in_urls(&lower).chain(assigned(&lower)) {
            let stars = "*".repeat(secret.len());
            masked.replace_range(secret, &stars);
        }
        shown += &masked;
    }
    shown
}

/// A database's URL may be the very thing that is wrong, so its password is taken to reach the line's last `@`.
fn in_urls(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices("://").filter_map(|(index, separator)| {
        let (start, is_a_database) = (
            index + separator.len(),
            ["postgres", "postgresql"].iter().any(|it| line[..index].ends_with(it)),
        );
        let rest = &line[start..];
        let rest = if is_a_database { rest } else { rest.split([' ', '/']).next()? };
        let login = &rest[..rest.rfind('@')?];
        Some(start + login.find(':')? + 1..start + login.len())
    })
}

/// As in `?password=x` and `password = "x"`.
fn assigned(line: &str) -> impl Iterator<Item = Range<usize>> {
    line.match_indices("password").filter_map(|(index, key)| {
        let value = line[index + key.len()..].trim_start().strip_prefix('=')?.trim_start();
        let start = line.len() - value.len();
        let unquoted = value.find([' ', '&']).filter(|_| !value.starts_with(['"', '\'']));
        Some(start..start + unquoted.unwrap_or(value.len()))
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
