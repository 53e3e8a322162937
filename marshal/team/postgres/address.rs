//! Parsing a connection URL, with the meaning that psql gives it. No error quotes the URL, since it may
//! hold a password.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::{Authority, TlsSettings, Verification};

const SCHEMES: [&str; 2] = ["postgres://", "postgresql://"];
/// Where a server on this machine has its socket, on Debian and elsewhere.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: TlsSettings,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let rest = SCHEMES.iter().find_map(|scheme| url.strip_prefix(scheme));
        let rest = rest.ok_or("it does not begin with postgres:// or postgresql://")?;
        // Without this check, a part of the password could be taken for the host and be shown.
        if rest.rsplit_once('@').is_some_and(|(login, _)| login.contains(['@', '/', '?'])) {
            return Err("in a name or a password, write `@` as %40, `/` as %2F and `?` as %3F".to_owned());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut tls, mut mode, mut others) = (TlsSettings::default(), None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').ok_or("a parameter has no `=`")?;
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match key {
                "sslmode" => mode = Some(value),
                "sslrootcert" if value == "system" => tls.authority = Authority::System,
                "sslrootcert" => tls.authority = Authority::File(value.into()),
                "sslcert" => tls.certificate = Some(value.into()),
                "sslkey" => tls.key = Some(value.into()),
                "gssencmode" if value != "require" => {}
                _ => others.push(parameter),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|error| {
            let cause = Error::source(&error).map_or_else(String::new, ToString::to_string);
            // What follows an `&` in a password would be quoted as an unknown parameter.
            if query.contains("password=") {
                "it has an unknown or a bad parameter".to_owned()
            } else {
                cause
            }
        })?;

        if config.get_ports().len() > config.get_hosts().len().max(config.get_hostaddrs().len()).max(1) {
            return Err("it has a host before its path, so the port goes there too".to_owned());
        }

        let (ssl_mode, verification) = match (mode.as_deref(), &tls.authority) {
            (Some("disable"), _) => (SslMode::Disable, Verification::None),
            (Some("verify-full"), _) | (None, Authority::System) => (SslMode::Require, Verification::Host),
            (Some("verify-ca"), _) | (Some("require"), Authority::File(_) | Authority::System) => {
                (SslMode::Require, Verification::Issuer)
            }
            (Some("require"), Authority::Default) => (SslMode::Require, Verification::None),
            (Some("allow" | "prefer") | None, Authority::Default) => (SslMode::Prefer, Verification::None),
            (Some("allow" | "prefer") | None, _) => (SslMode::Prefer, Verification::Issuer),
            (Some(_), _) => {
                return Err("`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full"
                    .to_owned());
            }
        };
        config.ssl_mode(ssl_mode);
        apply_defaults(&mut config);
        Ok(Self { config, tls: TlsSettings { verification, ..tls } })
    }

    /// Whether the connection would cross a network to a server whose certificate is not verified.
    pub(super) fn is_exposed(&self) -> bool {
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
            Host::Unix(_) => true,
        };
        let is_verified =
            self.tls.verification != Verification::None && self.config.get_ssl_mode() == SslMode::Require;
        !is_verified && !self.config.get_hosts().iter().all(is_local)
    }
}

fn apply_defaults(config: &mut Config) {
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        SOCKET_FOLDERS.iter().for_each(|folder| _ = config.host_path(folder));
    }
    if let (None, Some(password)) = (config.get_password(), std::env::var_os("PGPASSWORD")) {
        config.password(password.as_encoded_bytes());
    }
    if config.get_application_name().is_none() {
        config.application_name("cargo marshal");
    }
}

/// Shows the first host, its port and the database.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.config.get_hosts().first(), self.config.get_hostaddrs().first()) {
            (Some(Host::Tcp(name)), _) if name.contains(':') => write!(out, "[{name}]")?,
            (Some(Host::Tcp(name)), _) => write!(out, "{name}")?,
            (Some(Host::Unix(folder)), _) => write!(out, "{}", folder.display())?,
            (None, ip) => ip.iter().try_for_each(|ip| write!(out, "{ip}"))?,
        }
        write!(out, ":{}", self.config.get_ports().first().unwrap_or(&5432))?;
        self.config.get_dbname().map_or(Ok(()), |name| write!(out, "/{name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sslmode_means_what_it_does_to_psql() {
        for (query, ssl_mode, verification, is_exposed) in [
            ("", SslMode::Prefer, Verification::None, true),
            ("sslmode=disable&sslrootcert=ca.pem", SslMode::Disable, Verification::None, true),
            ("sslmode=require", SslMode::Require, Verification::None, true),
            ("sslrootcert=ca.pem", SslMode::Prefer, Verification::Issuer, true),
            ("sslmode=require&sslrootcert=ca.pem", SslMode::Require, Verification::Issuer, false),
            ("sslmode=verify-ca", SslMode::Require, Verification::Issuer, false),
            ("sslmode=verify-full&connect_timeout=3", SslMode::Require, Verification::Host, false),
            ("sslrootcert=system", SslMode::Require, Verification::Host, false),
        ] {
            let address =
                Address::parse(&format!("postgresql://me:p%40ss@db.example:6543/ci?{query}")).unwrap();
            let found = (address.config.get_ssl_mode(), address.tls.verification, address.is_exposed());
            assert_eq!(found, (ssl_mode, verification, is_exposed), "{query}");
            assert_eq!(address.config.get_password(), Some(&b"p@ss"[..]));
            assert_eq!(address.to_string(), "db.example:6543/ci");
        }
        assert!(!Address::parse("postgres://[::1]/ci").unwrap().is_exposed());
    }

    #[test]
    fn no_error_has_a_part_of_the_password() {
        for url in [
            "me:secret@db/ci",
            "postgres://me:top@secret@db/ci",
            "postgres://me:1/secret@db/ci",
            "postgres://me:1?secret=1@db/ci",
            "postgres://me:secret/ci",
            "postgres://me:secret@db/ci?port=1",
            "postgres://db/ci?password=top&secret=1",
            "postgres://db/ci?password=top&secret",
            "postgres://me:secret@db/ci?sslmode=secret",
        ] {
            let error = Address::parse(url).err().unwrap();
            assert!(!error.is_empty() && !error.contains("secret"), "{url}: {error}");
        }
    }
}
