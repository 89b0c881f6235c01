//! What the checker needs when it writes code of its own: copies of expressions, and locals that hide no others.

use std::collections::{HashMap, HashSet};

use vsm_core::model::{Expr, ExprKind, LocalId};
use vsm_core::{Span, Type};

use super::Checker;
use crate::diagnostic::Code;
use crate::limits::MAX_EXPANSION;

/// For some locals, the local that takes the place of each.
pub type Renaming = HashMap<LocalId, LocalId>;

#[derive(Default)]
pub struct Copies {
    /// How many nodes have been copied for this machine.
    size: u64,
    /// The words of the machine's text, and the names of the hidden locals so far.
    words: Option<HashSet<String>>,
    /// How many of those names end in a number.
    numbered: usize,
}

impl Checker<'_> {
    /// Counts `size` more nodes against the limit, which is reported only once.
    pub(super) fn count_copied(&mut self, size: usize, span: Span) -> Option<()> {
        let was_within = self.copies.size <= MAX_EXPANSION;
        self.copies.size += size as u64;
        if was_within && self.copies.size > MAX_EXPANSION {
            let message = "the functions and clauses that are written out here expand past a million parts";
            self.complain(
                Code::TooManyValues,
                span,
                message,
                "nest fewer calls, or use them in fewer places",
            );
        }
        (self.copies.size <= MAX_EXPANSION).then_some(())
    }

    pub(super) fn copy(&mut self, expr: &Expr, renaming: &Renaming) -> Option<Expr> {
        let (mut copy, mut size) = (expr.clone(), 0);
        let mut pending = vec![&mut copy];
        while let Some(part) = pending.pop() {
            size += 1;
            if let ExprKind::Local(local) = &mut part.kind {
                *local = renaming.get(local).copied().unwrap_or(*local);
            }
            pending.extend(part.operands_mut());
        }
        self.count_copied(size, expr.span).map(|()| copy)
    }

    /// Generated code keeps the names of locals, so this one gets a name that nothing else has.
    pub(super) fn hidden_local(&mut self, stem: &str, span: Span, ty: Type) -> LocalId {
        let name = self.unused_name(stem);
        self.new_local(&name, span, ty)
    }

    pub(super) fn unused_name(&mut self, stem: &str) -> String {
        let words = self.copies.words.get_or_insert_with(|| {
            self.machine.essence.iter().flat_map(|file| words_of(file)).map(str::to_owned).collect()
        });
        let mut name = stem.to_owned();
        while name == "_" || !words.insert(name.clone()) {
            self.copies.numbered += 1;
            name = format!("{}_{}", stem.trim_end_matches('_'), self.copies.numbered);
        }
        name
    }

    /// A hidden local that can take the place of `local`.
    pub(super) fn local_like(&mut self, local: LocalId) -> LocalId {
        let original = self.machine[local].clone();
        self.hidden_local(&original.name, original.span, original.ty)
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character.is_ascii() && !character.is_alphanumeric() && character != '_')
}

/// The locals that these read, but not within the functions that they call.
pub fn locals_read<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> HashSet<LocalId> {
    let mut locals = HashSet::new();
    for expr in exprs {
        expr.walk(&mut |part| {
            if let ExprKind::Local(local) = part.kind {
                locals.insert(local);
            }
        });
    }
    locals
}
