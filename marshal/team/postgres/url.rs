//! Splits a connection URL into named parameters, as psql does. No error quotes a value, since a mistake in
//! the URL can put a part of the password anywhere.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;

use percent_encoding::percent_decode_str;

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];

/// The parameters that the driver reads just as psql does.
pub(super) const DRIVER_PARAMETERS: [&str; 12] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "load_balance_hosts",
    "options",
    "sslnegotiation",
    "tcp_user_timeout",
    "user",
];
/// The parameters that marshal reads itself. `client_encoding` has no effect, since it only says how psql
/// shows text.
const OWN_PARAMETERS: [&str; 12] = [
    "client_encoding",
    "gssencmode",
    "host",
    "hostaddr",
    "keepalives_count",
    "password",
    "port",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "target_session_attrs",
];

/// A URL's decoded values, by name. The parts before the `?` are `user`, `password`, `host`, `port` and
/// `dbname`, and a later value replaces an earlier one.
#[derive(Default)]
pub(super) struct Parameters(HashMap<&'static str, OsString>);

impl Parameters {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let rest = SCHEMES.iter().find_map(|scheme| url.strip_prefix(scheme));
        let rest = rest.ok_or("it does not begin with postgres:// or postgresql://")?;
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        // Without this check, a part of the password could be taken for the host and be shown.
        if login.contains(['@', '/', '?']) {
            return Err("in a name or a password, write `@` as %40, `/` as %2F and `?` as %3F".to_owned());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) =
            servers.split(',').map(split_port).collect::<Result<_, _>>()?;

        let mut parameters = Self::default();
        parameters.set("user", user);
        parameters.set("password", password);
        parameters.set("host", &hosts.join(","));
        parameters.set("port", &ports.join(","));
        parameters.set("dbname", database);
        parameters.add_query(query)?;
        Ok(parameters)
    }

    /// Returns `None` for an empty value too, which asks for the default.
    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&str>, String> {
        self.get(name).map(|value| value.to_str().ok_or_else(|| format!("`{name}` is not UTF-8"))).transpose()
    }

    /// Splits a value at its commas. The list is empty if there is no value.
    pub(super) fn list(&self, name: &str) -> Result<Vec<&str>, String> {
        Ok(self.text(name)?.map_or_else(Vec::new, |text| text.split(',').collect()))
    }

    fn add_query(&mut self, query: &str) -> Result<(), String> {
        let mut is_after_password = false;
        for (index, parameter) in query.split('&').filter(|parameter| !parameter.is_empty()).enumerate() {
            let (name, value) = parameter.split_once('=').ok_or("a parameter has no `=`")?;
            let name = percent_decode_str(name).decode_utf8_lossy();
            match DRIVER_PARAMETERS.iter().chain(&OWN_PARAMETERS).find(|known| **known == name) {
                Some(known) => self.set(known, value),
                // The name may be what follows an `&` in the password.
                None if is_after_password => {
                    let place = index + 1;
                    return Err(format!(
                        "parameter {place} is not supported; in a password, write `&` as %26"
                    ));
                }
                None => return Err(format!("the parameter `{name}` is not supported")),
            }
            is_after_password |= name == "password";
        }
        Ok(())
    }

    fn set(&mut self, name: &'static str, encoded: &str) {
        self.0.insert(name, OsString::from_vec(percent_decode_str(encoded).collect()));
    }
}

/// Splits `host:port` or `[address]:port`. Either part may be empty.
fn split_port(server: &str) -> Result<(&str, &str), &'static str> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    let without_port = || Some((bracketed.strip_suffix(']')?, ""));
    bracketed.split_once("]:").or_else(without_port).ok_or("write an IPv6 `host` as in [::1]:5432")
}
