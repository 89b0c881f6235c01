//! Rust values whose scalars are terms.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::script::{Script, Term};

#[derive(Clone, PartialEq, Eq)]
pub enum Value {
    Scalar(Term),
    /// A struct's fields, or an array's items by position. An enum has a field for each variant that it may be,
    /// which says whether it is, and one for what that holds.
    Parts(Rc<BTreeMap<String, Value>>),
    /// What no path looks at.
    Nothing,
}

impl Value {
    pub fn of(parts: impl IntoIterator<Item = (String, Value)>) -> Self {
        Self::Parts(Rc::new(parts.into_iter().collect()))
    }

    pub fn variant(name: &str, held: Value) -> Self {
        Self::of([(format!("is {name}"), Self::Scalar(Term::TRUE)), (name.to_owned(), held)])
    }

    pub fn is(&self, variant: &str) -> Term {
        self.part(&format!("is {variant}")).term()
    }

    pub fn term(&self) -> Term {
        match self {
            Self::Scalar(term) => *term,
            Self::Nothing => Term::FALSE,
            Self::Parts(_) => panic!("a scalar was expected"),
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = (&String, &Value)> {
        let parts = if let Self::Parts(parts) = self { Some(parts.iter()) } else { None };
        parts.into_iter().flatten()
    }

    pub fn part(&self, name: &str) -> Self {
        let Self::Parts(parts) = self else { return Self::Nothing };
        let absent = || if name.starts_with("is ") { Self::Scalar(Term::FALSE) } else { Self::Nothing };
        parts.get(name).cloned().unwrap_or_else(absent)
    }

    pub fn select(script: &mut Script, condition: Term, then: &Self, otherwise: &Self) -> Self {
        match (then, otherwise) {
            _ if then == otherwise => then.clone(),
            (only, Self::Nothing) | (Self::Nothing, only) => only.clone(),
            (Self::Scalar(a), b) => Self::Scalar(script.select(condition, *a, b.term())),
            _ => {
                let names: BTreeSet<_> =
                    then.parts().chain(otherwise.parts()).map(|(name, _)| name).collect();
                Self::of(names.into_iter().map(|name| {
                    (name.clone(), Self::select(script, condition, &then.part(name), &otherwise.part(name)))
                }))
            }
        }
    }
}
