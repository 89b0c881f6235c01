//! Statements. There are no loops, so no verifier needs an invariant or a bound for one.

use std::collections::HashSet;

use super::{Code, Kind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Let { name: String, is_mutable: bool, value: Code },
    Assign(Code, Code),
    If(Code, Vec<Statement>, Vec<Statement>),
    Return(Code),
    Comment(String),
}

impl Statement {
    /// Its own, and those of the statements within it.
    pub fn expressions(&self) -> Vec<&Code> {
        match self {
            Self::Let { value, .. } | Self::Return(value) => vec![value],
            Self::Assign(place, value) => vec![place, value],
            Self::If(condition, then, otherwise) => [condition]
                .into_iter()
                .chain(then.iter().chain(otherwise).flat_map(Self::expressions))
                .collect(),
            Self::Comment(_) => Vec::new(),
        }
    }
}

/// Drops the statements whose results neither `value` nor any `return` depends on.
pub fn prune(block: &mut Vec<Statement>, value: Option<&Code>) {
    let mut read = HashSet::new();
    value.into_iter().for_each(|value| note_reads(value, &mut read));
    prune_block(block, &mut read);
}

// INVARIANT: no two locals of a function have the same name.
fn prune_block(block: &mut Vec<Statement>, read: &mut HashSet<String>) {
    block.reverse();
    block.retain_mut(|statement| {
        let reads = match statement {
            Statement::Let { name, value, .. } if read.contains(name) => vec![value],
            Statement::Assign(place, value) if root(place).is_none_or(|name| read.contains(name)) => {
                vec![place, value]
            }
            Statement::Let { .. } | Statement::Assign(..) => return false,
            Statement::If(condition, then, otherwise) => {
                prune_block(then, read);
                prune_block(otherwise, read);
                if then.is_empty() && otherwise.is_empty() {
                    return false;
                }
                vec![condition]
            }
            Statement::Return(value) => vec![value],
            Statement::Comment(_) => Vec::new(),
        };
        reads.into_iter().for_each(|code| note_reads(code, read));
        true
    });
    block.reverse();
}

fn note_reads(code: &Code, read: &mut HashSet<String>) {
    code.walk(&mut |each| {
        if let Kind::Local(name) = &each.kind {
            read.insert(name.clone());
        }
    });
}

fn root(place: &Code) -> Option<&String> {
    match &place.kind {
        Kind::Field(whole, _) | Kind::Index(whole, _) => root(whole),
        Kind::Local(name) => Some(name),
        _ => None,
    }
}
