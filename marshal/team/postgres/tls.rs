//! TLS that checks as much of the server's certificate as the URL asks for.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::Parameters;

/// The value of `sslmode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TlsMode {
    Disable,
    /// This stands for `allow` too, which reaches the same servers.
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// Where the certificates are.
pub(super) struct TlsFiles {
    pub(super) authority: Authority,
    /// The client's own certificate, and its key.
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

/// Who may have issued the server's certificate.
#[derive(PartialEq, Eq)]
pub(super) enum Authority {
    /// There is no `sslrootcert`, and no `~/.postgresql/root.crt`.
    Unset,
    System,
    File(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verification {
    None,
    Issuer,
    /// Both the issuer and the host name are checked.
    Host,
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    trusted: Vec<CertificateDer<'static>>,
    revocations: Vec<CertificateRevocationListDer<'static>>,
    provider: Arc<CryptoProvider>,
}

impl FromStr for TlsMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "disable" => Ok(Self::Disable),
            "allow" | "prefer" => Ok(Self::Prefer),
            "require" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" => Ok(Self::VerifyFull),
            _ => Err("`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full"),
        }
    }
}

impl TlsFiles {
    pub(super) fn new(parameters: &Parameters) -> Self {
        let authority = match parameters.get("sslrootcert") {
            Some(value) if value == "system" => Authority::System,
            Some(file) => Authority::File(file.into()),
            None => users_file("root.crt").map_or(Authority::Unset, Authority::File),
        };
        let path = |name| parameters.get(name).map(PathBuf::from);
        Self { authority, certificate: path("sslcert"), key: path("sslkey") }
    }

    pub(super) fn verification(&self, mode: TlsMode) -> Verification {
        match (mode, &self.authority) {
            (TlsMode::Disable, _) | (TlsMode::Prefer | TlsMode::Require, Authority::Unset) => {
                Verification::None
            }
            (TlsMode::Prefer | TlsMode::Require | TlsMode::VerifyCa, Authority::File(_)) => {
                Verification::Issuer
            }
            // A public authority vouches for anyone, so its word counts only together with the host's name.
            (TlsMode::VerifyFull, _) | (_, Authority::Unset | Authority::System) => Verification::Host,
        }
    }

    /// Reads only the files that `mode` needs.
    pub(super) fn connector(&self, mode: TlsMode) -> Result<MakeRustlsConnect, String> {
        // The ring provider has no post-quantum key exchange. The provider that has one would add a large C
        // library to every run.
        #[allow(deprecated)]
        let provider = Arc::new(ring::default_provider());
        let verification = self.verification(mode);
        let (trusted, revocations) = match &self.authority {
            _ if verification == Verification::None => (Vec::new(), Vec::new()),
            Authority::File(file) => (certificates_in(file)?, users_revocations()?),
            Authority::Unset | Authority::System => {
                (rustls_native_certs::load_native_certs().certs, Vec::new())
            }
        };
        let verifier = Verifier { verification, trusted, revocations, provider: provider.clone() };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder
            .map_err(|cause| cause.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.certificate {
            Some(file) if mode != TlsMode::Disable => {
                let key_file = self.key.as_ref().unwrap_or(file);
                let key =
                    PrivateKeyDer::from_pem_file(key_file).map_err(|cause| cannot_read(key_file, cause))?;
                builder
                    .with_client_auth_cert(certificates_in(file)?, key)
                    .map_err(|cause| cannot_read(file, cause))?
            }
            _ => builder.with_no_client_auth(),
        };
        // `sslnegotiation=direct` needs this protocol name.
        config.alpn_protocols.push(b"postgresql".to_vec());
        Ok(MakeRustlsConnect::new(config))
    }
}

/// Returns a file of psql's folder in the user's home, if it exists.
fn users_file(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".postgresql").join(name)).filter(|file| file.exists())
}

fn users_revocations() -> Result<Vec<CertificateRevocationListDer<'static>>, String> {
    let Some(file) = users_file("root.crl") else { return Ok(Vec::new()) };
    let lists = CertificateRevocationListDer::pem_file_iter(&file).and_then(Iterator::collect);
    lists.map_err(|cause| cannot_read(&file, cause))
}

fn certificates_in(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Vec<_> = CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|cause| cannot_read(file, cause))?;
    if found.is_empty() { Err(cannot_read(file, "it holds no certificate in PEM form")) } else { Ok(found) }
}

fn cannot_read(file: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot read `{}`: {cause}", file.display())
}

impl Verifier {
    fn verify_issuer(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        use CertificateError::{ExpiredContext, NotValidForNameContext, NotValidYetContext, Revoked};
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.trusted.iter().cloned());
        let result = if self.revocations.is_empty() {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.provider.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, algorithms)
        } else {
            // Only this verifier reads revocation lists. It checks the host's name too, after all the rest.
            WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone())
                .with_crls(self.revocations.clone())
                .build()
                .map_err(|cause| {
                    rustls::Error::General(format!("cannot use ~/.postgresql/root.crl: {cause}"))
                })?
                .verify_server_cert(certificate, intermediates, host, &[], now)
                .map(drop)
        };
        match &result {
            Err(rustls::Error::InvalidCertificate(flaw)) => match flaw {
                NotValidForNameContext { .. } => Ok(()),
                ExpiredContext { .. } | NotValidYetContext { .. } | Revoked => result,
                // A self-signed certificate is trusted by being listed itself.
                _ if self.trusted.contains(certificate) => Ok(()),
                _ => result,
            },
            _ => result,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.verification != Verification::None {
            self.verify_issuer(certificate, intermediates, host, now)?;
        }
        if self.verification == Verification::Host {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
