//! Whether a connection to PostgreSQL is encrypted, and how far the server's certificate is checked.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::settings::Settings;

/// What the server's certificate must prove.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

pub(super) fn connector(settings: &Settings) -> Result<(SslMode, MakeRustlsConnect), String> {
    let (mode, check) = decide(settings)?;
    #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to every build")]
    let provider = Arc::new(ring::default_provider());
    let versions: &[_] = match settings.get("ssl_min_protocol_version") {
        Some(least) if least.eq_ignore_ascii_case("TLSv1.3") => &[&rustls::version::TLS13][..],
        _ => rustls::DEFAULT_VERSIONS,
    };
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider)).with_protocol_versions(versions);
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = if check == Check::AuthorityAndName {
        builder.with_root_certificates(trusted_roots(settings)?)
    } else {
        let roots = (check == Check::Authority).then(|| trusted_roots(settings)).transpose()?;
        let verifier = AnyName { roots, algorithms: provider.signature_verification_algorithms };
        builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
    };
    let mut config = match settings.file("sslcert", "postgresql.crt").filter(|_| mode != SslMode::Disable) {
        Some(path) => {
            builder.with_client_cert_resolver(Arc::new(own_certificate(&path, settings, &provider)?))
        }
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = settings.get("sslsni") != Some("0");
    if settings.get("sslnegotiation") == Some("direct") {
        config.alpn_protocols = vec![b"postgresql".to_vec()];
    }
    Ok((mode, MakeRustlsConnect::new(config)))
}

/// Unlike libpq, this checks the certificate of a server on another computer unless `sslmode` says not to.
fn decide(settings: &Settings) -> Result<(SslMode, Check), String> {
    let is_authority_named = settings.get("sslrootcert").is_some();
    let authority = settings.file("sslrootcert", "root.crt");
    let decision = match settings.get("sslmode") {
        Some("disable") => (SslMode::Disable, Check::Nothing),
        None if settings.is_local() && !is_authority_named => (SslMode::Prefer, Check::Nothing),
        Some("allow" | "prefer") if is_authority_named => (SslMode::Prefer, Check::AuthorityAndName),
        Some("allow" | "prefer") => (SslMode::Prefer, Check::Nothing),
        Some("require") if authority.is_none() => (SslMode::Require, Check::Nothing),
        // Anybody can get a certificate from the system's authorities, so with those the name must fit too.
        Some("verify-ca") if authority.is_some_and(|path| path != Path::new("system")) => {
            (SslMode::Require, Check::Authority)
        }
        None | Some("require" | "verify-ca" | "verify-full") => (SslMode::Require, Check::AuthorityAndName),
        Some(_) => {
            return Err(
                "`sslmode` must be `disable`, `allow`, `prefer`, `require`, `verify-ca` or `verify-full`"
                    .to_owned(),
            );
        }
    };
    // PostgreSQL offers no TLS on a Unix socket.
    Ok(if settings.uses_only_sockets() { (SslMode::Disable, Check::Nothing) } else { decision })
}

fn trusted_roots(settings: &Settings) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match settings.file("sslrootcert", "root.crt") {
        Some(path) if path != Path::new("system") => certificates("sslrootcert", &path)?,
        _ => rustls_native_certs::load_native_certs().certs,
    });
    if roots.is_empty() {
        return Err("found no certificate authority to trust; name a PEM file with `sslrootcert`".to_owned());
    }
    Ok(roots)
}

fn own_certificate(
    path: &Path,
    settings: &Settings,
    provider: &CryptoProvider,
) -> Result<SingleCertAndKey, String> {
    let key_path = settings
        .file("sslkey", "postgresql.key")
        .ok_or("`sslcert` needs its key; name that with `sslkey`")?;
    // The parser's errors can quote the file.
    let unreadable =
        || format!("cannot read `{}` as an `sslkey`: a PEM key with no passphrase", key_path.display());
    let key = PrivateKeyDer::from_pem_file(&key_path).map_err(|_| unreadable())?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| unreadable())?;
    // rustls's usual way refuses the version 1 certificates that `openssl x509 -req` makes.
    Ok(CertifiedKey::new(certificates("sslcert", path)?, key).into())
}

fn certificates(option: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read the `{option}` file `{}`: {error}", path.display()))
}

/// Takes a certificate for any host name. Without `roots`, it takes any certificate at all.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::postgres::settings::tests::gather;

    #[test]
    fn beyond_this_computer_the_certificate_is_checked_unless_told_otherwise() {
        let (full, lax) = ((SslMode::Require, Check::AuthorityAndName), (SslMode::Prefer, Check::Nothing));
        let plain = (SslMode::Disable, Check::Nothing);
        for (place, variables, expected) in [
            ("db.test", "", full),
            ("192.0.2.1", "", full),
            ("localhost.test", "", full),
            ("localhost,db.test", "", full),
            ("localhost?host=db.test", "", full),
            ("localhost", "PGHOSTADDR=192.0.2.1", full),
            ("", "PGHOST=db.test PGSSLMODE=", full),
            ("localhost", "", lax),
            ("127.0.0.2,[::1]:5433", "", lax),
            ("localhost", "PGSSLMODE=verify-full", full),
            ("localhost", "PGSSLROOTCERT=ca.pem", full),
            ("%2Frun%2Fpg", "PGSSLMODE=verify-full", plain),
            ("db.test", "PGSSLMODE=disable", plain),
            ("db.test?sslmode=verify-full", "PGSSLMODE=disable", full),
            ("db.test?sslmode=prefer", "", lax),
            ("db.test?sslmode=require", "", (SslMode::Require, Check::Nothing)),
            ("db.test?sslmode=require", "PGSSLROOTCERT=ca.pem", full),
            ("db.test?sslmode=verify-ca", "PGSSLROOTCERT=ca.pem", (SslMode::Require, Check::Authority)),
            ("db.test?sslmode=verify-ca", "PGSSLROOTCERT=system", full),
        ] {
            let settings = gather(&format!("postgres://{place}"), variables).unwrap();
            assert_eq!(decide(&settings), Ok(expected), "{place} {variables}");
        }
        assert!(decide(&gather("postgres://db.test", "PGSSLMODE=verify").unwrap()).is_err());
    }
}
