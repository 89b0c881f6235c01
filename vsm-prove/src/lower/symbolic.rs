//! Values whose parts are formulas and terms.

use std::collections::BTreeMap;
use std::sync::Arc;

use vsm_core::Value;
use vsm_logic::{Formula, Term, Terms};

use super::outline::{self, Outline};

/// The counterpart of a [`Value`].
#[derive(Clone, Debug, PartialEq)]
pub enum Symbolic {
    Bool(Formula),
    /// Also a JSON value or a secret, of which only the identity matters.
    Number(Term),
    /// Two texts are equal if they are both empty, or agree in length and identity.
    Text {
        length: Term,
        identity: Term,
    },
    /// The variant's position, and a record of fields for each variant.
    Variant(Term, Arc<Vec<Symbolic>>),
    Option(Formula, Arc<Symbolic>),
    /// A struct's fields, or a map's values.
    Record(Arc<Vec<Symbolic>>),
    /// The length, and an item for each position that may exist.
    List(Term, Arc<Vec<Symbolic>>),
    /// The list of the items whose conditions hold. Packing them is quadratic, so it waits until needed.
    Filtered(Arc<Vec<(Formula, Symbolic)>>),
    /// A list that is too long to unroll.
    Outline(Arc<Outline>),
    /// The condition under which each key is a member. A key that is left out is not.
    Set(Arc<BTreeMap<Value, Formula>>),
    /// What no run ever looks at, such as the inside of `None`.
    Absent,
}

impl Symbolic {
    pub fn none() -> Self {
        Self::Option(Formula::FALSE, Arc::new(Self::Absent))
    }

    pub fn some(held: Symbolic) -> Self {
        Self::Option(Formula::TRUE, Arc::new(held))
    }

    pub fn record(parts: Vec<Symbolic>) -> Self {
        Self::Record(Arc::new(parts))
    }

    pub fn list(terms: &mut Terms, items: Vec<Symbolic>) -> Self {
        Self::List(terms.constant(items.len() as i128), Arc::new(items))
    }

    pub fn variant(terms: &mut Terms, position: usize, fields: Vec<Symbolic>) -> Self {
        let mut records = Vec::new();
        if !fields.is_empty() {
            records.resize(position, Self::Absent);
            records.push(Self::record(fields));
        }
        Self::Variant(terms.constant(position as i128), Arc::new(records))
    }

    /// A value of a key type.
    pub fn key(terms: &mut Terms, key: &Value) -> Self {
        match key {
            Value::Bool(truth) => Self::Bool((*truth).into()),
            Value::Number(number) => Self::Number(terms.constant(*number)),
            Value::Variant(position, _) => Self::variant(terms, *position, Vec::new()),
            _ => Self::Absent,
        }
    }

    /// The truth of a Boolean, or whether an option holds a value.
    pub fn truth(&self) -> Formula {
        if let Self::Bool(truth) | Self::Option(truth, _) = self { *truth } else { Formula::FALSE }
    }

    /// A number, a variant's position, or a text's identity, which for dates is in calendar order.
    pub fn term(&self, terms: &mut Terms) -> Term {
        match self {
            Self::Number(term) | Self::Variant(term, _) | Self::Text { identity: term, .. } => *term,
            _ => terms.constant(0),
        }
    }

    /// A record's field, a variant's record, a packed list's item, or at 0 what an option holds.
    pub fn part(&self, position: usize) -> &Symbolic {
        match self {
            Self::Record(parts) | Self::Variant(_, parts) | Self::List(_, parts) => part_of(parts, position),
            Self::Option(_, held) => held,
            _ => &Self::Absent,
        }
    }

    pub fn has_member(&self, key: &Value) -> Formula {
        if let Self::Set(members) = self { members.get(key).copied() } else { None }.unwrap_or(Formula::FALSE)
    }

    /// A collection's items in order, each with the condition under which it is there.
    pub fn entries(&self, terms: &mut Terms) -> Vec<(Formula, Symbolic)> {
        let mut entries: Vec<_> = match self {
            Self::List(length, items) => items
                .iter()
                .enumerate()
                .map(|(at, item)| (exceeds(terms, *length, at), item.clone()))
                .collect(),
            Self::Filtered(entries) => entries.to_vec(),
            Self::Set(members) => {
                members.iter().map(|(key, is_in)| (*is_in, Self::key(terms, key))).collect()
            }
            Self::Record(values) => values.iter().map(|value| (Formula::TRUE, value.clone())).collect(),
            // Whatever has no rule for an outline ends up here, and the machine is then unrolled instead.
            Self::Outline(_) => {
                terms.abandon();
                Vec::new()
            }
            _ => Vec::new(),
        };
        entries.retain(|(is_there, _)| *is_there != Formula::FALSE);
        entries
    }

    pub fn length(&self, terms: &mut Terms) -> Term {
        match self {
            Self::List(length, _) | Self::Text { length, .. } => *length,
            Self::Outline(outline) => outline.length,
            _ => {
                let conditions: Vec<_> =
                    self.entries(terms).into_iter().map(|(is_there, _)| is_there).collect();
                count(terms, conditions)
            }
        }
    }

    /// A collection as a length and items at fixed positions.
    pub fn packed(&self, terms: &mut Terms) -> (Term, Arc<Vec<Symbolic>>) {
        if let Self::List(length, items) = self {
            return (*length, items.clone());
        }
        let (mut length, mut items) = (terms.constant(0), Vec::new());
        for (is_there, item) in self.entries(terms) {
            if terms.is_over_limit() {
                break;
            }
            items.push(Self::Absent);
            // An item that is not there is written too, but past the end.
            for (position, held) in items.iter_mut().enumerate() {
                let lands_here = is_at(terms, length, position);
                *held = Self::select(terms, lands_here, &item, held);
            }
            let step = count(terms, [is_there]);
            length = terms.add(length, step);
        }
        (length, Arc::new(items))
    }

    /// `if condition { then } else { otherwise }`.
    pub fn select(terms: &mut Terms, condition: Formula, then: &Symbolic, otherwise: &Symbolic) -> Symbolic {
        let each = |terms: &mut Terms, a: &Arc<Vec<Symbolic>>, b: &Arc<Vec<Symbolic>>| {
            if Arc::ptr_eq(a, b) {
                return a.clone();
            }
            let positions = 0..a.len().max(b.len());
            Arc::new(
                positions.map(|at| Self::select(terms, condition, part_of(a, at), part_of(b, at))).collect(),
            )
        };
        match (then, otherwise) {
            _ if condition == Formula::TRUE => then.clone(),
            _ if condition == Formula::FALSE => otherwise.clone(),
            (Self::Absent, only) | (only, Self::Absent) => only.clone(),
            (Self::Outline(_), _) | (_, Self::Outline(_)) => {
                outline::select(terms, condition, then, otherwise)
            }
            (Self::Bool(a), Self::Bool(b)) => Self::Bool(terms.ite(condition, *a, *b)),
            (Self::Number(a), Self::Number(b)) => Self::Number(terms.select(condition, *a, *b)),
            (Self::Text { length: m, identity: a }, Self::Text { length: n, identity: b }) => Self::Text {
                length: terms.select(condition, *m, *n),
                identity: terms.select(condition, *a, *b),
            },
            (Self::Variant(i, a), Self::Variant(j, b)) => {
                Self::Variant(terms.select(condition, *i, *j), each(terms, a, b))
            }
            (Self::Option(p, a), Self::Option(q, b)) => {
                Self::Option(terms.ite(condition, *p, *q), Arc::new(Self::select(terms, condition, a, b)))
            }
            (Self::Record(a), Self::Record(b)) => Self::Record(each(terms, a, b)),
            (Self::Set(a), Self::Set(b)) => Self::Set(Arc::new(
                (a.keys().chain(b.keys()))
                    .map(|key| {
                        (key.clone(), terms.ite(condition, then.has_member(key), otherwise.has_member(key)))
                    })
                    .collect(),
            )),
            _ => {
                let ((m, a), (n, b)) = (then.packed(terms), otherwise.packed(terms));
                Self::List(terms.select(condition, m, n), each(terms, &a, &b))
            }
        }
    }

    /// The first value whose condition holds, or anything if none does.
    pub fn first_of(terms: &mut Terms, cases: &[(Formula, Symbolic)]) -> Symbolic {
        let choose =
            |later, (condition, value): &(Formula, Symbolic)| Self::select(terms, *condition, value, &later);
        cases.iter().rev().fold(Self::Absent, choose)
    }

    pub fn equals(&self, terms: &mut Terms, other: &Symbolic) -> Formula {
        // The parts at each position agree wherever `matters` says that they exist.
        let agree =
            |terms: &mut Terms, a: &[Self], b: &[Self], matters: &dyn Fn(&mut Terms, usize) -> Formula| {
                let pairs = a.iter().zip(b).enumerate().map(|(position, (a, b))| {
                    let (matters, are_equal) = (matters(terms, position), a.equals(terms, b));
                    terms.implies(matters, are_equal)
                });
                pairs.collect::<Vec<_>>()
            };
        let (head, mut rest) = match (self, other) {
            (Self::Absent, _) | (_, Self::Absent) => return Formula::TRUE,
            (Self::Outline(_), _) | (_, Self::Outline(_)) => return outline::equals(terms, self, other),
            (Self::Bool(a), Self::Bool(b)) => return terms.iff(*a, *b),
            (Self::Number(a), Self::Number(b)) => return terms.eq(*a, *b),
            (Self::Text { length: m, identity: a }, Self::Text { length: n, identity: b }) => {
                // With equal lengths either test will do, and one of them is often plainly true.
                let has_content = exceeds(terms, *m, 0).min(exceeds(terms, *n, 0));
                let is_same = terms.eq(*a, *b);
                (terms.eq(*m, *n), vec![terms.implies(has_content, is_same)])
            }
            (Self::Variant(i, a), Self::Variant(j, b)) => {
                (terms.eq(*i, *j), agree(terms, a, b, &|terms, position| is_at(terms, *i, position)))
            }
            (Self::Option(p, a), Self::Option(q, b)) => {
                let are_equal = a.equals(terms, b);
                (terms.iff(*p, *q), vec![terms.implies(*p.min(q), are_equal)])
            }
            (Self::Record(a), Self::Record(b)) => (Formula::TRUE, agree(terms, a, b, &|_, _| Formula::TRUE)),
            (Self::Set(a), Self::Set(b)) => {
                let keys = a.keys().chain(b.keys());
                (
                    Formula::TRUE,
                    keys.map(|key| terms.iff(self.has_member(key), other.has_member(key))).collect(),
                )
            }
            _ => {
                let ((m, a), (n, b)) = (self.packed(terms), other.packed(terms));
                (terms.eq(m, n), agree(terms, &a, &b, &|terms, position| exceeds(terms, m, position)))
            }
        };
        rest.push(head);
        terms.all(rest)
    }
}

fn part_of(parts: &[Symbolic], position: usize) -> &Symbolic {
    parts.get(position).unwrap_or(&Symbolic::Absent)
}

/// `term == position`.
pub fn is_at(terms: &mut Terms, term: Term, position: usize) -> Formula {
    let position = terms.constant(position as i128);
    terms.eq(term, position)
}

/// `length > position`.
pub fn exceeds(terms: &mut Terms, length: Term, position: usize) -> Formula {
    !terms.at_most(length, (position as i128).into())
}

/// `min <= term && term <= max`.
pub fn within(terms: &mut Terms, term: Term, min: i128, max: i128) -> Formula {
    let (least, most) = (terms.constant(min), terms.constant(max));
    let (above, below) = (terms.le(least, term), terms.le(term, most));
    terms.and(above, below)
}

/// How many of `conditions` hold.
pub fn count(terms: &mut Terms, conditions: impl IntoIterator<Item = Formula>) -> Term {
    let (one, zero) = (terms.constant(1), terms.constant(0));
    let ones: Vec<_> = conditions.into_iter().map(|condition| terms.select(condition, one, zero)).collect();
    terms.sum(ones)
}
