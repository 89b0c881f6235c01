//! Headers and variables that differ from caller to caller.

use super::credentials::Credentials;

pub(crate) const CALLER: &str = "{vsm_caller}";
pub(crate) const CREDENTIAL: &str = "{vsm_credential}";

/// A stanza's headers or variables that have `{vsm_caller}` or `{vsm_credential}` in them. It has no `Debug`, since
/// it holds credentials.
#[derive(Default)]
pub(crate) struct CallerValues {
    pub values: Vec<(String, Vec<Piece>)>,
    /// By caller, in the order written.
    pub credentials: Vec<(String, String)>,
}

pub(crate) enum Piece {
    Literal(String),
    Caller,
    Credential,
}

impl CallerValues {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Each name with its value. It fails for a caller who has no credential.
    pub fn of(&self, caller: &str) -> Result<Vec<(String, String)>, String> {
        let shown = || vsm_core::show::excerpt(caller);
        let credential = self.credentials.iter().find(|(name, value)| name == caller && !value.is_empty());
        let text = |piece: &Piece| {
            match piece {
            Piece::Literal(text) => Ok(text.clone()),
            // HTTP drops the spaces around a value, so ` ann` would arrive as `ann`.
            Piece::Caller if caller.trim() != caller || caller.contains(char::is_control) => {
                Err(format!("the caller's name `{}` cannot be sent as it is", shown()))
            }
            Piece::Caller => Ok(caller.to_owned()),
            Piece::Credential => credential.map(|(_, value)| value.clone()).ok_or_else(|| {
                format!("the caller `{}` has no credential for this host; an operator can add one to its `credentials`", shown())
            }),
        }
        };
        let value = |pieces: &[Piece]| pieces.iter().map(text).collect::<Result<String, _>>();
        self.values.iter().map(|(name, pieces)| Ok((name.clone(), value(pieces)?))).collect()
    }

    /// Someone in whose name a server can be asked to describe itself.
    pub fn any_caller(&self) -> &str {
        let first = self.credentials.iter().find(|(_, value)| !value.is_empty());
        first.map_or(vsm_core::script::DEFAULT_CALLER, |(name, _)| name)
    }

    #[cfg(feature = "http")]
    pub fn headers_of(&self, caller: &str) -> Result<reqwest::header::HeaderMap, String> {
        use reqwest::header::{HeaderName, HeaderValue};

        let header = |(name, value): (String, String)| {
            let unfit = || format!("the header `{name}` would hold a line break or other control character");
            let mut value = HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| unfit())?;
            value.set_sensitive(true);
            Ok((HeaderName::try_from(&name).map_err(|_| unfit())?, value))
        };
        self.of(caller)?.into_iter().map(header).collect()
    }

    pub fn add_to(&self, credentials: &Credentials) {
        self.credentials.iter().for_each(|(_, value)| credentials.add_callers(value));
    }
}
