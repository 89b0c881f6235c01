//! Indexing, and the methods of texts, options and collections. Every loop is unrolled.

use vsm_core::Type;
use vsm_core::model::{Expr, Fold, LocalId, Method};

use super::Translator;
use super::value::{Flat, combine, entry, range_of};
use crate::code::{Code, Operator};

impl Translator<'_> {
    /// Whether `key` names an item of a list or map, and that item.
    pub fn lookup(&mut self, collection: &Flat, ty: &Type, key: &Code) -> (Code, Flat) {
        if let Some(keys) = ty.map_key() {
            let exists = is_key(key, keys);
            if let Flat::Stored(array, stored) = collection {
                return (exists, entry(array, keys, key, stored.item().unwrap_or(&Type::Never)));
            }
            let each = keys.keys().enumerate();
            let cases: Vec<_> = each
                .map(|(at, own)| (key.equals(&self.constant(&own, keys).code()), collection.part(at)))
                .collect();
            return (exists, self.first_of(&cases));
        }
        let (length, items) = self.packed(collection);
        let exists = key.is_below(&Code::number(0)).not().and(&key.is_below(&length));
        let item = match collection {
            _ if exists.as_truth() == Some(false) => Flat::Absent,
            Flat::Stored(list, stored) => Flat::item(
                &list.field("items", None),
                key,
                items.len(),
                stored.item().unwrap_or(&Type::Never),
            ),
            _ => self.first_of(&(0..).map(|at| key.is_at(at)).zip(items).collect::<Vec<_>>()),
        };
        (exists, item)
    }

    pub fn set_of(&mut self, members: &[Expr], ty: &Type) -> Flat {
        let members: Vec<Code> = members.iter().map(|member| self.shared("member", member).code()).collect();
        let keys = ty.item().unwrap_or(&Type::Never);
        let each = keys.keys().map(|key| {
            let code = self.constant(&key, keys).code();
            (key, (Code::any(members.iter().map(|member| member.equals(&code))), code))
        });
        Flat::Set(each.collect())
    }

    pub fn contains(&mut self, collection: &Flat, wanted: &Flat) -> Code {
        if let (Flat::Stored(array, ty), Flat::Scalar(key)) = (collection, wanted)
            && let Type::Set(keys) = ty.base()
        {
            return is_key(key, keys).and(&entry(array, keys, key, &Type::Bool).truth());
        }
        let entries = self.entries(collection);
        let each = entries
            .iter()
            .map(|(is_there, item)| is_there.and(&self.guarded(is_there, |this| this.equals(wanted, item))));
        Code::any(each)
    }

    pub fn range(&mut self, start: &Expr, end: &Expr, inclusive: bool, ty: &Type) -> Flat {
        let (start, end) = (self.shared("first", start).code(), self.shared("last", end).code());
        let span = end.subtract(&start).add(&Code::number(inclusive.into()));
        let most = if let Type::List { max, .. } = ty.base() { *max } else { 0 };
        // Nothing may rest on the compiler's bound alone.
        self.demand_in_range(&span.exceeds(most).not());
        let length = span.is_below(&Code::number(0)).select(&Code::number(0), &span);
        let items = (0..most).map(|step| Flat::Scalar(start.add(&Code::position(step))));
        Flat::List(self.share_code("length", length), items.collect())
    }

    pub fn method(&mut self, method: Method, receiver: &Expr, argument: Option<&Expr>) -> Flat {
        let this = self.value(receiver);
        let other = argument.map_or(Flat::Absent, |argument| self.shared("argument", argument));
        let opened = self.open(&this);
        match method {
            Method::Len => Flat::Scalar(self.length(&opened)),
            Method::IsEmpty if matches!(opened, Flat::Text { .. } | Flat::List(..)) => {
                Flat::Scalar(self.length(&opened).is_at(0))
            }
            Method::IsEmpty => Flat::Scalar(self.has_any(&opened).not()),
            Method::Contains => Flat::Scalar(self.contains(&this, &other)),
            Method::First | Method::Last => {
                let shared = self.share("item", &opened);
                let mut entries = self.entries(&shared);
                if method == Method::Last {
                    entries.reverse();
                } else if matches!(opened, Flat::List(..)) {
                    entries.truncate(1);
                }
                Flat::Option(self.has_any(&shared), Box::new(self.first_of(&entries)))
            }
            Method::Get => {
                let (exists, item) = self.lookup(&this, &receiver.ty, &other.code());
                Flat::Option(exists, Box::new(item))
            }
            Method::Values => {
                let values: Vec<_> = self.entries(&opened).into_iter().map(|(_, value)| value).collect();
                Flat::List(Code::position(values.len()), values)
            }
            Method::Union => combine(&opened, &self.open(&other), Code::or),
            Method::Intersection => combine(&opened, &self.open(&other), Code::and),
            Method::Difference | Method::IsSubset => {
                let outside = combine(&opened, &self.open(&other), |a, b| a.and(&b.not()));
                if method == Method::Difference {
                    outside
                } else {
                    Flat::Scalar(self.has_any(&outside).not())
                }
            }
            Method::IsSome => Flat::Scalar(opened.truth()),
            Method::IsNone => Flat::Scalar(opened.truth().not()),
            Method::UnwrapOr => {
                let is_some = self.share_code("is_some", opened.truth());
                self.select(&is_some, &opened.part(0), &other)
            }
        }
    }

    fn has_any(&mut self, collection: &Flat) -> Code {
        match collection {
            Flat::List(length, _) => length.compare(Operator::Greater, &Code::number(0)),
            _ => Code::any(self.entries(collection).into_iter().map(|(is_there, _)| is_there)),
        }
    }

    pub fn fold(&mut self, fold: Fold, collection: &Expr, local: LocalId, body: &Expr, ty: &Type) -> Flat {
        let name = &self.machine[local].name;
        let collection = self.opened(collection);
        let collection = self.share(name, &collection);
        // `all`, `any` and `find` stop at the first item that decides them.
        let (mut is_undecided, mut results) = (Code::truth(true), Vec::new());
        for (is_there, item) in self.entries(&collection) {
            self.frame.bindings.insert(local, item.clone());
            let written = self.frame.statements.len();
            let is_visited = is_undecided.and(&is_there);
            let result = self.only_if(&is_visited, body);
            if matches!(fold, Fold::Map | Fold::Sum) {
                results.push((is_there, result));
                continue;
            }
            let mut counts =
                is_there.and(&if fold == Fold::All { result.truth().not() } else { result.truth() });
            if fold == Fold::Find {
                counts = self.guarded(&is_undecided, |this| this.share_code("is_found", counts));
            }
            if matches!(fold, Fold::All | Fold::Any | Fold::Find) {
                is_undecided = is_undecided.and(&counts.not());
                // Each item's checks would otherwise repeat the conditions of all the items before it.
                if self.frame.statements.len() > written {
                    is_undecided = self.share_code("is_undecided", is_undecided);
                }
            }
            results.push(if fold == Fold::All {
                (is_there.implies(&result.truth()), item)
            } else {
                (counts, item)
            });
        }
        let conditions = results.iter().map(|(condition, _)| condition.clone());
        match (fold, &collection) {
            (Fold::All, _) => Flat::Scalar(Code::all(conditions)),
            (Fold::Any, _) => Flat::Scalar(Code::any(conditions)),
            (Fold::Find, _) => Flat::Option(Code::any(conditions), Box::new(self.first_of(&results))),
            (Fold::Count, _) => Flat::Scalar(Code::sum(conditions.map(|counts| counts.count()))),
            (Fold::Sum, _) => Flat::Scalar(Code::sum(
                results.iter().map(|(is_there, share)| is_there.select(&share.code(), &Code::number(0))),
            )),
            (Fold::Filter, Flat::Set(members)) if matches!(ty.base(), Type::Set(_)) => {
                let possible = members.iter().filter(|(_, (is_in, _))| is_in.as_truth() != Some(false));
                let kept = possible
                    .zip(conditions)
                    .map(|((key, (_, code)), is_in)| (key.clone(), (is_in, code.clone())));
                Flat::Set(kept.collect())
            }
            (Fold::Filter, Flat::Absent) => Flat::Absent,
            (Fold::Map, Flat::List(length, _)) => {
                Flat::List(length.clone(), results.into_iter().map(|(_, result)| result).collect())
            }
            (Fold::Map | Fold::Filter, _) => Flat::Filtered(results),
        }
    }
}

/// Whether `key` is among the values of `keys`.
pub fn is_key(key: &Code, keys: &Type) -> Code {
    match range_of(keys) {
        Some(range) => key.within(range),
        None => Code::truth(!matches!(keys.base(), Type::Never)),
    }
}
