//! What goes wrong outside a machine, and the one place that says what it means for a caller.

use crate::store::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The machines cannot be served on this store as they are.
    #[error("{0}")]
    Setup(String),
    #[error("the stored source of version `{version}` does not compile with this vsm:\n{cause}")]
    Uncompilable { version: String, cause: String },
    #[error("there is no instance `{0}`\nhelp: `vsm instances` lists those in a store")]
    UnknownInstance(String),
    #[error(
        "`{effect}` was sent, but the store has not taken its outcome: {cause}\n\
         help: do not repeat the call; the server keeps trying, and the instance's status will show the result"
    )]
    OutcomeNotStored { effect: String, cause: String },
    /// Nothing is stored, so the timer stays due for a process that can run it.
    #[error("the timer `{timer}` is due and must fire first, but this process cannot run it: {cause}")]
    TimerBlocked { timer: String, cause: String },
    /// What was being read has changed meanwhile. Whoever is reading starts again.
    #[error("another process kept changing the data")]
    LostRace,
    /// An operator asked for something that cannot be done.
    #[error("{0}")]
    Impossible(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The step may have been taken.
    Unconfirmed,
    /// The step was not taken, and may succeed later.
    Unavailable,
    /// What is stored cannot be used.
    Damaged,
    Setup,
    BadInput,
}

/// An error as a caller is told it. It is not a refusal, which would promise that nothing has changed.
pub struct PublicError {
    pub code: &'static str,
    pub message: &'static str,
}

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(StoreError::Unconfirmed(_)) | Self::OutcomeNotStored { .. } => ErrorKind::Unconfirmed,
            Self::Store(StoreError::Unavailable(_)) | Self::LostRace => ErrorKind::Unavailable,
            Self::Store(_) | Self::Uncompilable { .. } => ErrorKind::Damaged,
            Self::Setup(_) | Self::TimerBlocked { .. } => ErrorKind::Setup,
            Self::UnknownInstance(_) | Self::Impossible(_) => ErrorKind::BadInput,
        }
    }

    /// Logs the details, which are for the operator.
    pub fn for_caller(&self) -> PublicError {
        tracing::error!(error = %self, "a call failed");
        let (code, message) = match self.kind() {
            ErrorKind::Unconfirmed => (
                "unconfirmed",
                "the store failed, so the call may or may not have taken effect; find out before you repeat it",
            ),
            ErrorKind::Unavailable => {
                ("unavailable", "the store is unavailable, so the call was not made; try again later")
            }
            _ => {
                ("unavailable", "the stored instance cannot be used; an operator must read the server's log")
            }
        };
        PublicError { code, message }
    }
}
