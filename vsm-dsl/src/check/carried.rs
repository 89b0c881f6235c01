//! Finds the bounds that are `#[assumed]`, and the parameters that nothing reads.

use std::collections::{HashMap, HashSet};

use vsm_core::model::{Assumed, Carried, Expr, ExprKind, LocalId, Parameter, StmtKind};
use vsm_core::{Machine, Span};

use super::Checker;
use crate::syntax::ast::{self, ItemKind, TypeKind};

impl Checker<'_> {
    /// It needs the finished model.
    pub(super) fn carried(&self, items: &[&ast::Item]) -> Carried {
        let is_assumed = |item: &ast::Item| item.notes.attributes.iter().any(|it| it.name.text == "assumed");
        let constants = items.iter().filter_map(|item| match &item.kind {
            ItemKind::Const(constant) if is_assumed(item) => Some(constant.name.span),
            _ => None,
        });
        let constants: HashSet<_> = constants.collect();
        if constants.is_empty() {
            return Carried::default();
        }
        let mentions = self.references.iter().filter(|(_, declared)| constants.contains(declared));
        let mentions: HashSet<_> = mentions.map(|(place, _)| *place).collect();
        let mut assumed = HashMap::new();
        for item in items {
            let fields = match &item.kind {
                ItemKind::Alias(alias) => {
                    assumed.insert(alias.name.span, assumed_in(&alias.ty, &mentions));
                    continue;
                }
                ItemKind::Struct(declared) => &declared.fields,
                ItemKind::Query(declared) => &declared.parameters,
                ItemKind::Effect(declared) => &declared.parameters,
                _ => continue,
            };
            assumed.extend(fields.iter().map(|it| (it.name.span, assumed_in(&it.ty, &mentions))));
        }
        assumed.retain(|_, bounds| *bounds != Assumed::default());
        Carried { parameters: unread_parameters(&self.machine), assumed }
    }
}

/// A bound is assumed if it is such a constant, or for a lower bound its negative. One that is worked out from it,
/// such as `MOST_ITEMS / 2`, is the author's own.
fn assumed_in(written: &ast::Type, mentions: &HashSet<Span>) -> Assumed {
    let is_max_assumed = |lengths: &ast::Type| match &lengths.kind {
        TypeKind::Single(most) => mentions.contains(&most.span),
        TypeKind::Range(range) => mentions.contains(&range.high.span),
        _ => false,
    };
    match &written.kind {
        TypeKind::Single(_) => Assumed::default(),
        TypeKind::Range(range) => {
            let after_sign = Span { start: range.low.span.start + 1, ..range.low.span };
            Assumed { lists: 0, min: mentions.contains(&after_sign), max: is_max_assumed(written) }
        }
        TypeKind::Sized(_, lengths) => Assumed { max: is_max_assumed(lengths), ..Assumed::default() },
        TypeKind::Generic(name, arguments) => match (name.text.as_str(), &arguments[..]) {
            ("Option", [item]) => assumed_in(item, mentions),
            ("List", [item, lengths]) => {
                let inner = assumed_in(item, mentions);
                Assumed { lists: inner.lists << 1 | u32::from(is_max_assumed(lengths)), ..inner }
            }
            _ => Assumed::default(),
        },
    }
}

/// What becomes of a local's value at one place.
#[derive(Clone, Copy)]
enum Use {
    Read,
    CopiedTo(LocalId),
    /// It is the argument for the parameter of a query or effect whose name is at this place.
    PassedAs(Span),
}

/// An offered transition's parameters have the places of those that it passes them to.
fn unread_parameters(machine: &Machine) -> HashSet<Span> {
    let uses = uses_of_locals(machine);
    let is_read = |parameter: &&Parameter| {
        let (mut pending, mut seen) = (vec![parameter.local], HashSet::new());
        while let Some(local) = pending.pop() {
            for used in uses.get(&local).into_iter().flatten() {
                match *used {
                    Use::CopiedTo(copy) => pending.extend(seen.insert(copy).then_some(copy)),
                    Use::PassedAs(place) if place == parameter.field.span => {}
                    _ => return true,
                }
            }
        }
        parameter.choices.is_some()
    };
    let of_effects = || machine.effects.iter().flat_map(|effect| &effect.parameters);
    let of_transitions = machine.transitions.iter().flat_map(|transition| &transition.parameters);
    let read: HashSet<_> =
        of_transitions.chain(of_effects()).filter(is_read).map(|it| it.field.span).collect();
    let fields = machine.queries.iter().flat_map(|query| &query.parameters);
    let places = fields.chain(of_effects().map(|it| &it.field)).map(|field| field.span);
    places.filter(|place| !read.contains(place)).collect()
}

fn uses_of_locals(machine: &Machine) -> HashMap<LocalId, Vec<Use>> {
    let mut unread: HashMap<*const Expr, Use> = HashMap::new();
    let copied_to = |local: LocalId| if machine[local].is_mutable { Use::Read } else { Use::CopiedTo(local) };
    machine.walk_statements(&mut |stmt| match &stmt.kind {
        StmtKind::Let(local, value) => drop(unread.insert(value, copied_to(*local))),
        StmtKind::Run { effect, arguments, .. } => {
            let passed = machine[*effect].parameters.iter().map(|it| Use::PassedAs(it.field.span));
            unread.extend(arguments.iter().map(std::ptr::from_ref).zip(passed));
        }
        _ => {}
    });
    let mut uses: HashMap<LocalId, Vec<Use>> = HashMap::new();
    // An expression is visited before its parts.
    machine.walk_expressions(&mut |expr| match &expr.kind {
        ExprKind::Query(query, arguments) => {
            let passed = machine[*query].parameters.iter().map(|field| Use::PassedAs(field.span));
            unread.extend(arguments.iter().map(std::ptr::from_ref).zip(passed));
        }
        ExprKind::Block(lets, _) => {
            unread.extend(lets.iter().map(|(local, value)| (std::ptr::from_ref(value), copied_to(*local))));
        }
        ExprKind::Local(local) => {
            let used = unread.get(&std::ptr::from_ref(expr)).copied();
            uses.entry(*local).or_default().push(used.unwrap_or(Use::Read));
        }
        _ => {}
    });
    uses
}
