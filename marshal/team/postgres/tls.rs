//! TLS that checks as much of the server's certificate as the URL asks for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Default)]
pub(super) struct TlsSettings {
    pub(super) verification: Verification,
    pub(super) authority: Authority,
    /// The client's own certificate, and its key.
    pub(super) certificate: Option<PathBuf>,
    pub(super) key: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Verification {
    #[default]
    None,
    Issuer,
    /// Both the issuer and the host name are checked.
    Host,
}

/// Who may have issued the server's certificate.
#[derive(Default)]
pub(super) enum Authority {
    /// The authorities in `~/.postgresql/root.crt`, or the system's if there is no such file.
    #[default]
    Default,
    System,
    File(PathBuf),
}

#[derive(Debug)]
struct Verifier {
    verification: Verification,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

pub(super) fn connector(settings: &TlsSettings) -> Result<MakeRustlsConnect, String> {
    // The ring provider has no post-quantum key exchange. The provider that has one would add a large C
    // library to every run.
    #[allow(deprecated)]
    let provider = ring::default_provider();
    let (verification, trusted) = match (settings.verification, settings.authority.file()) {
        (Verification::None, _) => (Verification::None, Vec::new()),
        (verification, Some(file)) => (verification, certificates_in(&file)?),
        // A public authority vouches for anyone, so its word counts only together with the host's name.
        (_, None) => (Verification::Host, rustls_native_certs::load_native_certs().certs),
    };
    let verifier = Verifier { verification, trusted, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|cause| cause.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match &settings.certificate {
        Some(file) => {
            let key_file = settings.key.as_ref().unwrap_or(file);
            let key = PrivateKeyDer::from_pem_file(key_file).map_err(|cause| cannot_read(key_file, cause))?;
            builder
                .with_client_auth_cert(certificates_in(file)?, key)
                .map_err(|cause| cannot_read(file, cause))?
        }
        None => builder.with_no_client_auth(),
    };
    // `sslnegotiation=direct` needs this protocol name.
    config.alpn_protocols.push(b"postgresql".to_vec());
    Ok(MakeRustlsConnect::new(config))
}

impl Authority {
    fn file(&self) -> Option<PathBuf> {
        match self {
            Self::Default => {
                Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.exists())
            }
            Self::System => None,
            Self::File(file) => Some(file.clone()),
        }
    }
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

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is trusted by being listed itself.
        if self.verification != Verification::None && !self.trusted.contains(certificate) {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.trusted.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.verification == Verification::Host {
            verify_server_name(&parsed, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
