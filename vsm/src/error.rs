//! The one error of the library.

use std::fmt;

use crate::{Invalid, Refusal};

/// Why something could not be done. Its text names the cause and, where there is one, the way out.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    refusal: Option<Box<Refusal>>,
}

/// What sort of [`Error`] it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A machine or a derived type cannot be read, or has an error.
    Invalid,
    /// A value is outside its type, or a request makes no sense.
    BadInput,
    /// A generator found no value that meets a type's rules.
    NoValue,
    /// A script's result is not the one that was expected.
    Mismatch,
    /// A run breaks one of the machine's properties.
    Refuted,
    /// One of the machine's properties is neither proved nor refuted.
    Unproved,
    /// The machines, their hosts and the store's address do not fit together.
    Setup,
    /// The store failed.
    Store,
    /// The store did not confirm a write, so a step may have been taken. Look at the instance before repeating it.
    Unconfirmed,
    /// The person said no, dismissed the question, or gave no usable answer.
    Declined,
    /// Nobody could be asked, or no answer came in time.
    Unanswered,
    /// A typed call was refused. [`Error::refusal`] says why.
    Refused,
    /// `?` made it of an I/O or boxed error. A tool's caller is not shown its message.
    Other,
    /// It was made by [`Error::custom`].
    Custom,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), refusal: None }
    }

    /// An error of your own, for the body of a tool to end with. The caller is shown the message.
    pub fn custom(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Custom, message)
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Why a typed call was refused, if that is what happened.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_deref()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self { kind: ErrorKind::Refused, message: refusal.to_string(), refusal: Some(Box::new(refusal)) }
    }
}

macro_rules! from {
    ($($ty:ty => $kind:ident),*) => {$(
        impl From<$ty> for Error {
            fn from(error: $ty) -> Self {
                Self::new(ErrorKind::$kind, error)
            }
        }
    )*};
}

from!(
    Invalid => BadInput,
    std::io::Error => Other,
    Box<dyn std::error::Error> => Other,
    Box<dyn std::error::Error + Send + Sync> => Other
);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The text itself, since this is what a `main` or a test that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
