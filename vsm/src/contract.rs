//! Facts as types: a function that needs a fact takes a token, and only the fact's own rule makes one.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

/// A fact that a token can stand for. Derive it with [`macro@crate::Prop`].
pub trait Prop {
    /// The fact's name, for messages and spans.
    const NAME: &'static str;

    /// What a token is made from, and then owns. Whoever can build one can establish the fact.
    type Credential;
}

/// `C` is enough to establish this fact.
///
/// An implementation has to produce the credential, so one that is written outside the credential's module
/// can only pass on a credential that it was given.
pub trait ProvableFrom<C>: Prop {
    /// Turns `evidence` into the credential.
    fn credential(evidence: C) -> Self::Credential;
}

impl<P: Prop> ProvableFrom<P::Credential> for P {
    fn credential(evidence: P::Credential) -> P::Credential {
        evidence
    }
}

/// A fact about one value, which is established by checking it.
pub trait Predicate: Prop<Credential = Checked<Self>> + Sized {
    /// What the fact is about.
    type Subject;

    /// Whether the fact is true of `subject`.
    fn holds(subject: &Self::Subject) -> bool;
}

/// The token for the fact `P`. It cannot be cloned, and it dereferences to its credential.
///
/// ```
/// mod payment {
///     use vsm::{Established, Prop};
///
///     #[derive(Prop)]
///     pub struct Paid;
///
///     pub fn charge() -> Established<Paid> {
///         Established::prove(PaidCredential(()))
///     }
/// }
///
/// fn ship(_paid: vsm::Established<payment::Paid>) {}
///
/// ship(payment::charge());
/// ```
#[must_use = "a token that is dropped cannot be had again"]
pub struct Established<P: Prop>(P::Credential);

/// A value of which `P` was checked. It can be read and taken back, but not changed.
pub struct Checked<P: Predicate>(P::Subject);

/// The fact that `P` and `Q` both hold.
pub struct And<P, Q>(PhantomData<(P, Q)>);

/// Joins two tokens into one. [`Established::split`] gives them back.
pub fn both<P: Prop, Q: Prop>(first: Established<P>, second: Established<Q>) -> Established<And<P, Q>> {
    Established((first, second))
}

// Those that apply to every token take no `self`, so that they hide no method of a credential.
impl<P: Prop> Established<P> {
    /// Establishes `P` from evidence that `P` accepts.
    pub fn prove<C>(evidence: C) -> Self
    where
        P: ProvableFrom<C>,
    {
        Self(P::credential(evidence))
    }
}

impl<P: Predicate> Established<P> {
    /// Establishes `P` of `subject` if it holds, and otherwise gives `subject` back.
    pub fn check(subject: P::Subject) -> Result<Self, P::Subject> {
        if P::holds(&subject) { Ok(Self(Checked(subject))) } else { Err(subject) }
    }

    /// Spends `token`, and gives back the value that was checked.
    pub fn into_subject(token: Self) -> P::Subject {
        token.0.0
    }
}

impl<P: Prop, Q: Prop> Established<And<P, Q>> {
    /// The two tokens that were joined.
    pub fn split(self) -> (Established<P>, Established<Q>) {
        self.0
    }
}

impl<P: Prop, Q: Prop> Prop for And<P, Q> {
    const NAME: &'static str = "And";
    type Credential = (Established<P>, Established<Q>);
}

impl<P: Prop> Deref for Established<P> {
    type Target = P::Credential;

    fn deref(&self) -> &P::Credential {
        &self.0
    }
}

impl<P: Predicate> Deref for Checked<P> {
    type Target = P::Subject;

    fn deref(&self) -> &P::Subject {
        &self.0
    }
}

impl<P: Prop> fmt::Debug for Established<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Established<{}>", P::NAME)
    }
}

impl<P: Predicate<Subject: fmt::Debug>> fmt::Debug for Checked<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
