//! Which of a host's errors mean that nothing happened.

use regex::Regex;
use vsm_core::Json;

use super::{Answer, Cause};

/// A stanza's `rejected`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rejections {
    pub is_all: bool,
    /// Exit statuses, HTTP statuses or JSON-RPC error codes.
    pub codes: Vec<i32>,
    pub patterns: Vec<Regex>,
}

/// What a program's exit statuses, or a server's HTTP statuses, mean.
#[derive(Clone, Debug)]
pub(crate) struct Statuses {
    pub rejected: Rejections,
    /// These stand for the answer `None`.
    pub absent: Vec<i32>,
}

/// What a status means unless the stanza lists it by its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StatusClass {
    Success,
    /// The host itself reports an error, so `"all"` and patterns apply.
    HostError,
    /// The request was turned away before the host looked at what it asks for.
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only HTTP has such statuses"))]
    NotSent,
    /// The host may have been cut off at any point, or may still be at work.
    Unknown,
}

impl Rejections {
    pub fn of_codes(codes: impl IntoIterator<Item = i32>) -> Self {
        Self { codes: codes.into_iter().collect(), ..Self::default() }
    }

    /// Whether the host's own error with this text is a rejection.
    pub fn covers(&self, error: &str) -> bool {
        self.is_all || self.patterns.iter().any(|pattern| pattern.is_match(error))
    }
}

impl Statuses {
    /// The answer that `status` decides, or `None` for a plain success. `summary` says in words what the
    /// status was, and `detail` is the host's own explanation, which may be empty.
    pub fn judge(&self, status: i32, class: StatusClass, summary: String, detail: &str) -> Option<Answer> {
        let detail = detail.trim();
        let is_rejected = self.rejected.codes.contains(&status)
            || class == StatusClass::HostError && self.rejected.covers(detail);
        Some(match class {
            _ if self.absent.contains(&status) => Answer::Value(Json::Null),
            _ if is_rejected => Answer::Rejected(if detail.is_empty() { summary } else { detail.to_owned() }),
            StatusClass::Success => return None,
            StatusClass::NotSent => Answer::not_sent(Cause::quoting(summary, detail)),
            // A crash gives the same statuses as an error that the host meant, so neither is `Failed`.
            StatusClass::HostError | StatusClass::Unknown => Answer::unknown(Cause::quoting(summary, detail)),
        })
    }
}
