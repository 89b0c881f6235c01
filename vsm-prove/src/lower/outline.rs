//! A long list as one value: its length, a number that stands for its items, and how the step made it.

use std::sync::Arc;

use vsm_core::Type;
use vsm_logic::{Formula, Term, Terms};

use super::identities::ANY;
use super::lists::{Body, Stage};
use super::symbolic::{Symbolic, exceeds};

/// Two are equal if they are both empty, or agree in length and identity.
pub struct Outline {
    pub length: Term,
    pub identity: Term,
    pub(super) source: Source,
}

/// The lists in here need not be outlines themselves.
pub(super) enum Source {
    /// A slot or an input, with the type of its items and its greatest length.
    Unknown(Type, usize),
    Items(Symbolic),
    Choice(Formula, Symbolic, Symbolic),
    /// With the item at its end, if the condition holds.
    Push(Symbolic, Formula, Symbolic),
    Remove(Symbolic, Term),
    Replace(Symbolic, Term, Symbolic),
    Filter(Symbolic, Arc<Body>),
    Map(Symbolic, Stage),
}

impl Symbolic {
    pub(super) fn outline(length: Term, identity: Term, source: Source) -> Self {
        Self::Outline(Arc::new(Outline { length, identity, source }))
    }

    /// The number that stands for a list. One that is not an outline gets a new input.
    pub(super) fn identity(&self, terms: &mut Terms) -> Term {
        match self {
            Self::Outline(outline) => outline.identity,
            _ => {
                let input = terms.integer("list()", ANY.0, ANY.1);
                terms.number(input)
            }
        }
    }
}

/// At least one of the lists is an outline.
pub fn select(terms: &mut Terms, condition: Formula, then: &Symbolic, otherwise: &Symbolic) -> Symbolic {
    if then == otherwise {
        return then.clone();
    }
    let lengths = (then.length(terms), otherwise.length(terms));
    let identities = (then.identity(terms), otherwise.identity(terms));
    let source = match then {
        // As a choice, a row of such pushes would double the work with each.
        Symbolic::Outline(outline)
            if let Source::Push(list, is_pushed, item) = &outline.source
                && list == otherwise =>
        {
            Source::Push(list.clone(), terms.and(condition, *is_pushed), item.clone())
        }
        _ => Source::Choice(condition, then.clone(), otherwise.clone()),
    };
    let length = terms.select(condition, lengths.0, lengths.1);
    Symbolic::outline(length, terms.select(condition, identities.0, identities.1), source)
}

/// At least one of the lists is an outline.
pub fn equals(terms: &mut Terms, left: &Symbolic, right: &Symbolic) -> Formula {
    let (m, n) = (left.length(terms), right.length(terms));
    let (a, b) = (left.identity(terms), right.identity(terms));
    let (has_items, is_same) = (exceeds(terms, m, 0).min(exceeds(terms, n, 0)), terms.eq(a, b));
    let both = [terms.eq(m, n), terms.implies(has_items, is_same)];
    terms.all(both)
}

impl PartialEq for Outline {
    fn eq(&self, other: &Self) -> bool {
        (self.length, self.identity) == (other.length, other.identity)
    }
}

impl std::fmt::Debug for Outline {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        (self.length, self.identity).fmt(f)
    }
}
