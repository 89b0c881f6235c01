//! Why a request to a server got no answer, and what follows from that.

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;

use super::decode::Unreadable;
use crate::Cause;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(super) struct Failure {
    /// Its summary continues a sentence that begins with the server's name.
    pub cause: Cause,
    pub may_have_run: bool,
    /// Whether the server has shown that it is still there.
    pub keeps_session: bool,
}

impl Failure {
    pub fn not_sent(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), may_have_run: false, keeps_session: false }
    }

    pub fn unknown(cause: impl Into<Cause>) -> Self {
        Self { cause: cause.into(), may_have_run: true, keeps_session: false }
    }

    /// The server's `Retry-After` has this long to go.
    #[cfg(feature = "http")]
    pub fn paused(seconds: u128) -> Self {
        Self {
            keeps_session: true,
            ..Self::not_sent(format!("has asked for a pause; try again in {seconds}s"))
        }
    }

    fn answered(summary: impl Into<String>, quote: impl Into<String>) -> Self {
        Self { keeps_session: true, ..Self::unknown(Cause::quoting(summary, quote)) }
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        const UNREADABLE: &str = "gave an answer that cannot be read";
        match error {
            ServiceError::McpError(error) => match Unreadable::of(&error) {
                Some(Unreadable::TooLong) => Self::answered("gave an answer that is too long", ""),
                Some(Unreadable::Malformed(reason)) => Self::answered(UNREADABLE, reason),
                None => Self::answered(format!("failed with error {}", error.code.0), error.message),
            },
            ServiceError::UnexpectedResponse | ServiceError::ResponseDecode { .. } => {
                Self::answered(UNREADABLE, error.to_string())
            }
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::unknown("stopped before it answered"),
            other => Self::unknown(Cause::quoting("gave no answer", other.to_string())),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::not_sent("stopped before it was ready"),
            ClientInitializeError::JsonRpcError(error) => {
                Self::not_sent(Cause::quoting("refused to begin", error.message))
            }
            other => Self::not_sent(Cause::quoting("refused to begin", other.to_string())),
        }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(error: DynamicTransportError) -> Self {
        #[cfg(feature = "http")]
        {
            use rmcp::transport::streamable_http_client::StreamableHttpError;

            if let Some(StreamableHttpError::<Self>::Client(failure)) = error.error.downcast_ref() {
                return failure.clone();
            }
        }
        Self::unknown(Cause::quoting("cannot be reached", error.error.to_string()))
    }
}
