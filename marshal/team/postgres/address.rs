//! The meaning of a connection URL. It is the one that psql gives it, except that a server on another
//! machine is verified unless the URL says otherwise.

use std::error::Error;

use tokio_postgres::Config;
use tokio_postgres::config::{LoadBalanceHosts, SslNegotiation};
use uuid::Uuid;

use super::endpoint::Endpoint;
use super::tls::{Authority, TlsFiles, TlsMode, Verification};
use super::url::{DRIVER_PARAMETERS, Parameters};

pub(super) struct Address {
    /// The servers in the order in which they are tried.
    pub(super) endpoints: Vec<Endpoint>,
    /// The settings that all the servers share.
    pub(super) config: Config,
    pub(super) tls: TlsFiles,
    pub(super) target: Target,
    mode: Option<TlsMode>,
}

/// Which servers `target_session_attrs` accepts.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Any,
    Primary,
    ReadWrite,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let parameters = Parameters::parse(url)?;
        if !matches!(parameters.text("gssencmode")?, None | Some("disable" | "prefer")) {
            return Err("`gssencmode` is disable or prefer, since GSSAPI is not supported".to_owned());
        }
        let mut address = Self {
            endpoints: Endpoint::list(&parameters)?,
            config: driver_config(&parameters)?,
            tls: TlsFiles::new(&parameters),
            target: Target::parse(parameters.text("target_session_attrs")?)?,
            mode: parameters.text("sslmode")?.map(str::parse).transpose()?,
        };
        if address.endpoints.iter().any(|endpoint| address.mode_for(endpoint) == TlsMode::Prefer) {
            if address.config.get_ssl_negotiation() == SslNegotiation::Direct {
                return Err("`sslnegotiation=direct` needs an `sslmode` of require or stronger".to_owned());
            }
            if address.tls.authority == Authority::System {
                return Err("`sslrootcert=system` needs `sslmode=verify-full`".to_owned());
            }
        }
        if address.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            address.endpoints.sort_by_cached_key(|_| Uuid::new_v4());
        }
        Ok(address)
    }

    pub(super) fn mode_for(&self, endpoint: &Endpoint) -> TlsMode {
        match self.mode {
            // PostgreSQL never offers TLS on a socket.
            _ if endpoint.is_socket() => TlsMode::Disable,
            Some(mode) => mode,
            None if endpoint.is_local() && self.tls.authority != Authority::System => TlsMode::Prefer,
            None => TlsMode::VerifyFull,
        }
    }

    /// Whether a connection could cross a network to a server whose certificate is not verified.
    pub(super) fn is_exposed(&self) -> bool {
        self.endpoints.iter().filter(|endpoint| !endpoint.is_local()).any(|endpoint| {
            let mode = self.mode_for(endpoint);
            mode == TlsMode::Prefer || self.tls.verification(mode) == Verification::None
        })
    }

    /// The host, port and database, which is all that a message may show.
    pub(super) fn name_of(&self, endpoint: &Endpoint) -> String {
        match self.config.get_dbname() {
            Some(database) => format!("{endpoint}/{database}"),
            None => endpoint.to_string(),
        }
    }
}

impl Target {
    fn parse(text: Option<&str>) -> Result<Self, &'static str> {
        match text {
            None | Some("any") => Ok(Self::Any),
            Some("primary") => Ok(Self::Primary),
            Some("read-write") => Ok(Self::ReadWrite),
            Some(_) => Err("`target_session_attrs` is any, primary or read-write, since marshal must write"),
        }
    }

    /// A statement that returns why the server does not qualify, or no row if it does.
    pub(super) fn objection_query(self) -> Option<&'static str> {
        match self {
            Self::Any => None,
            Self::Primary => Some("select 'it is a standby' where pg_is_in_recovery()"),
            Self::ReadWrite => {
                Some("select 'it is read-only' where current_setting('transaction_read_only') = 'on'")
            }
        }
    }
}

fn driver_config(parameters: &Parameters) -> Result<Config, String> {
    // The driver reads values only from a connection string, so this writes one.
    let mut settings = Vec::new();
    for name in DRIVER_PARAMETERS {
        if let Some(value) = parameters.text(name)? {
            settings.push(format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'")));
        }
    }
    let parsed = settings.join(" ").parse::<Config>();
    let mut config = parsed.map_err(|error| error.source().unwrap_or(&error).to_string())?;
    match parameters.text("keepalives_count")?.map(str::parse) {
        None | Some(Ok(0)) => {}
        Some(Ok(count @ ..=127)) => _ = config.keepalives_retries(count),
        Some(_) => return Err("`keepalives_count` is a number from 0 to 127".to_owned()),
    }
    let from_environment = std::env::var_os("PGPASSWORD");
    if let Some(password) = parameters.get("password").or(from_environment.as_deref()) {
        config.password(password.as_encoded_bytes());
    }
    if config.get_application_name().is_none() {
        config.application_name("cargo marshal");
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_mode_is_chosen_for_each_host() {
        use TlsMode::{Disable, Prefer, VerifyFull};
        for (url, expected) in [
            ("db.example,localhost,%2Frun,[::1]:1/ci", &[VerifyFull, Prefer, Disable, Prefer][..]),
            ("localhost.example,127.0.0.1.example,[::ffff:127.0.0.2]", &[VerifyFull, VerifyFull, Prefer]),
            (
                "localhost,db.example,%2Frun?hostaddr=192.0.2.1,::1,192.0.2.1",
                &[VerifyFull, Prefer, VerifyFull],
            ),
            ("localhost/ci?host=db.example", &[VerifyFull]),
            ("localhost/ci?sslrootcert=system", &[VerifyFull]),
            ("/ci", &[Disable]),
        ] {
            let address = Address::parse(&format!("postgresql://{url}")).unwrap();
            let modes: Vec<_> = address.endpoints.iter().map(|endpoint| address.mode_for(endpoint)).collect();
            assert_eq!((&modes[..], address.is_exposed()), (expected, false), "{url}");
        }
    }

    #[test]
    fn values_reach_the_driver_unchanged() {
        let address =
            Address::parse("postgres://o'b%5C:p%40%FF@[::1]:6543/a%20b?keepalives_count=3").unwrap();
        assert_eq!(address.config.get_user(), Some(r"o'b\"));
        assert_eq!(address.config.get_password(), Some(&b"p@\xff"[..]));
        assert_eq!(address.config.get_keepalives_retries(), Some(3));
        assert_eq!(address.name_of(&address.endpoints[0]), "[::1]:6543/a b");
    }

    #[test]
    fn no_error_has_a_part_of_the_password() {
        for url in [
            "me:secret@db/ci",
            "postgres://me:top@secret@db/ci",
            "postgres://me:1/secret@db/ci",
            "postgres://me:1?secret=1@db/ci",
            "postgres://me:secret/ci",
            "postgres://db/ci?password=top&secret=1",
            "postgres://db/ci?pass%77ord=top&secret=1",
            "postgres://db/ci?password=top&secret",
            "postgres://db/ci?password=top&keepalives=secret",
            "postgres://me:secret@db/ci?sslmode=secret",
        ] {
            let error = Address::parse(url).err().unwrap();
            assert!(!error.is_empty() && !error.contains("secret"), "{url}: {error}");
        }
    }
}
