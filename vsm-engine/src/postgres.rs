//! Connections to PostgreSQL, for the store and for `sql` bindings.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Pool, PoolError};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// An acknowledged write must be on disk, whatever the server's default. Stronger settings are left alone.
const INSIST_ON_DURABILITY: &str = "SELECT set_config('synchronous_commit', 'on', false)
     WHERE current_setting('synchronous_commit') = 'off'";

/// Where a database is and how to reach it. No error repeats the URL, which may hold a password.
pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Postgres {
    /// Reads a `postgres://` URL. `sslmode`, `sslrootcert` and `PGPASSWORD` mean what they do to `psql`,
    /// except that checking a certificate always includes its host name.
    pub fn new(url: &str) -> Result<Self, String> {
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut authority, mut others) = (None, None, Vec::new());
        for pair in query.split('&') {
            match url::form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, value)) if name == "sslmode" => mode = Some(value),
                Some((name, value)) if name == "sslrootcert" => authority = Some(value),
                Some(_) => others.push(pair),
                None => {}
            }
        }
        let mut config: Config =
            format!("{address}?{}", others.join("&")).parse().map_err(|error| describe(&error))?;
        let (ssl_mode, must_verify) = match mode.as_deref() {
            Some("disable") => (SslMode::Disable, false),
            None if authority.is_some() => (SslMode::Require, true),
            None | Some("allow" | "prefer") => (SslMode::Prefer, false),
            Some("require") => (SslMode::Require, false),
            Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(other) => {
                return Err(format!(
                    "`sslmode` is `{other}`, not `disable`, `prefer`, `require`, `verify-ca` or `verify-full`"
                ));
            }
        };
        config.ssl_mode(ssl_mode).keepalives_idle(Duration::from_secs(15));
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(5));
        }
        if config.get_application_name().is_none() {
            config.application_name("vsm");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let roots = (must_verify || authority.is_some()).then(|| trusted_roots(authority.as_deref()));
        Ok(Self { config, tls: tls(roots.transpose()?).map_err(|error| error.to_string())? })
    }

    /// A pool of at most `size` connections, each made when it is first needed.
    pub fn pool(&self, size: usize) -> Result<Pool, String> {
        let insist = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(INSIST_ON_DURABILITY).await.map_err(HookError::Backend) })
        });
        Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(size)
            .post_create(insist)
            .build()
            .map_err(|error| error.to_string())
    }
}

/// The server's own words where there are any, since the driver's summary is only "db error".
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Why a pool has no connection to give.
pub fn describe_pool_error(error: &PoolError) -> String {
    match error {
        PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => describe(error),
        other => other.to_string(),
    }
}

fn trusted_roots(authority: Option<&str>) -> Result<RootCertStore, String> {
    let certificates = match authority {
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read the `sslrootcert` file `{path}`: {error}"))?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err("found no certificate authority to trust; name a PEM file with `sslrootcert`".to_owned());
    }
    Ok(roots)
}

fn tls(roots: Option<RootCertStore>) -> Result<MakeRustlsConnect, rustls::Error> {
    #[expect(deprecated, reason = "the post-quantum provider adds minutes of C to every build")]
    let provider = Arc::new(ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match roots {
        Some(roots) => builder.with_root_certificates(roots),
        None => builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms))),
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

/// Encryption without authentication, which is what PostgreSQL means by `prefer` and `require`.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _certificate: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
