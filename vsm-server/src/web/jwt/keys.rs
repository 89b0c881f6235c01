//! An issuer's public keys, read again as they age or when a token names a new one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use reqwest::Client;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use url::Url;
use vsm_bindings::decode_text;
use vsm_bindings::http::{Endpoint, root_cause};
use vsm_engine::lock;

use super::signatures;

/// How long a withdrawn key may still be believed, while the issuer answers.
const FRESH_FOR: Duration = Duration::from_secs(5 * 60);
/// Made-up key ids must not become a flood of requests to the issuer.
const BETWEEN_READS: Duration = Duration::from_secs(2);
const TIME_TO_FETCH: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;

pub(crate) struct KeySet {
    source: Source,
    known: Mutex<Arc<[Key]>>,
    /// When it was last tried. Whoever holds the lock is reading it.
    last_read: tokio::sync::Mutex<Option<Instant>>,
}

enum Source {
    File(PathBuf),
    Url(Url, Client),
}

struct Key {
    jwk: Jwk,
    key: DecodingKey,
}

impl KeySet {
    pub fn in_file(path: PathBuf) -> Result<Self, String> {
        Ok(Self::new(read_file(&path)?, Source::File(path)))
    }

    /// The keys are fetched when they are first needed, so the server starts while the issuer is down.
    pub fn at(url: Url) -> Result<Self, String> {
        let client = Endpoint::new(&url, HeaderMap::new(), false, TIME_TO_FETCH)?.client;
        Ok(Self::new(Arc::new([]), Source::Url(url, client)))
    }

    fn new(keys: Arc<[Key]>, source: Source) -> Self {
        signatures::provide();
        Self { source, known: Mutex::new(keys), last_read: tokio::sync::Mutex::new(None) }
    }

    /// The keys that may have signed a token with this header; `None` if the set has never been read.
    pub(super) async fn candidates(&self, header: &Header) -> Option<Vec<DecodingKey>> {
        let is_known = lock(&self.known).iter().any(|key| key.fits(header));
        let (turn, good_for) = if is_known {
            (self.last_read.try_lock().ok(), FRESH_FOR)
        } else {
            (Some(self.last_read.lock().await), BETWEEN_READS)
        };
        if let Some(mut last_read) = turn.filter(|last| last.is_none_or(|time| time.elapsed() > good_for)) {
            // The time is noted before the read too, since this request may be dropped while it waits.
            *last_read = Some(Instant::now());
            match self.read().await {
                Ok(keys) => *lock(&self.known) = keys,
                Err(cause) => tracing::warn!(cause, "cannot read the keys of `[auth.jwt]`"),
            }
            *last_read = Some(Instant::now());
        }
        let known = lock(&self.known).clone();
        (!known.is_empty())
            .then(|| known.iter().filter(|key| key.fits(header)).map(|key| key.key.clone()).collect())
    }

    async fn read(&self) -> Result<Arc<[Key]>, String> {
        let (url, client) = match &self.source {
            Source::File(path) => return read_file(path),
            Source::Url(url, client) => (url, client),
        };
        let failed = |error: reqwest::Error| root_cause(&error.without_url());
        let mut response = client.get(url.clone()).timeout(TIME_TO_FETCH).send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(format!("the server answered {}", response.status()));
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MOST_BYTES {
                return Err(format!("the answer has more than {MOST_BYTES} bytes"));
            }
        }
        parse(&decode_text(bytes).map_err(|error| error.to_string())?)
    }
}

impl Key {
    /// `None` for one that is not a public key for signatures. A shared secret in a set is no secret.
    fn read(value: serde_json::Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(value).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature)).then_some(Self { jwk, key })
    }

    fn fits(&self, header: &Header) -> bool {
        let common = &self.jwk.common;
        self.key.family() == header.alg.family()
            && common
                .key_algorithm
                .as_ref()
                .is_none_or(|name| name.to_string().parse().ok() == Some(header.alg))
            && (header.kid.is_none() || common.key_id.is_none() || header.kid == common.key_id)
    }
}

fn read_file(path: &Path) -> Result<Arc<[Key]>, String> {
    let text = std::fs::read(path).and_then(decode_text);
    parse(&text.map_err(|error| format!("cannot read `{}`: {error}", path.display()))?)
}

fn parse(text: &str) -> Result<Arc<[Key]>, String> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }
    let set: Set = serde_json::from_str(text)
        .map_err(|error| format!("expected a JSON Web Key Set, `{{\"keys\": […]}}`: {error}"))?;
    let keys: Arc<[Key]> = set.keys.into_iter().filter_map(Key::read).collect();
    if keys.is_empty() {
        Err("the set has no RSA, EC or Ed25519 key for signatures".to_owned())
    } else {
        Ok(keys)
    }
}
