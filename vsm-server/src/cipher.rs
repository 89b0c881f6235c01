//! Hands a value to someone who must bring it back, and can neither read nor change it.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

/// The text opens only with the same `secret` and `purpose`.
pub(crate) fn encrypt(secret: &str, purpose: &str, content: &impl Serialize) -> Option<String> {
    let (salt, mut bytes) = (Uuid::new_v4().into_bytes(), serde_json::to_vec(content).ok()?);
    key(secret, &salt)?.seal_in_place_append_tag(nonce(), Aad::from(purpose), &mut bytes).ok()?;
    Some(URL_SAFE_NO_PAD.encode([&salt[..], &bytes].concat()))
}

pub(crate) fn decrypt<T: DeserializeOwned>(secret: &str, purpose: &str, text: &str) -> Option<T> {
    let mut bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
    let (salt, rest) = bytes.split_first_chunk_mut()?;
    serde_json::from_slice(key(secret, salt)?.open_in_place(nonce(), Aad::from(purpose), rest).ok()?).ok()
}

/// `None` if the secret is too short to be the one that was made, as in a damaged store.
fn key(secret: &str, salt: &[u8; 16]) -> Option<LessSafeKey> {
    let secret = hmac::Key::new(hmac::HMAC_SHA256, Some(secret).filter(|it| it.len() >= 32)?.as_bytes());
    UnboundKey::new(&CHACHA20_POLY1305, hmac::sign(&secret, salt).as_ref()).ok().map(LessSafeKey::new)
}

/// Each text has a key of its own.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; NONCE_LEN])
}
