//! What a transition gives: its targets, and its reply.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use vsm_core::model::{StateId, Stmt, StmtKind, Target, TransitionId};

use crate::machine::body::Writer;
use crate::machine::names::Names;
use crate::machine::repr::Repr;

pub struct Shape {
    id: TransitionId,
    pub targets: Vec<Target>,
    pub reply: Option<Reply>,
    /// Whether the enum of its tokens must say which source `self` stands for.
    pub is_generic: bool,
}

pub struct Reply {
    pub repr: Repr,
    /// Whether every path replies. If not, the reply is an `Option`.
    pub is_certain: bool,
}

impl Shape {
    pub fn of(writer: &Writer<'_>, id: TransitionId) -> Self {
        let transition = &writer.machine[id];
        let reply = transition.reply.as_ref().map(|ty| {
            let mut is_certain = true;
            follow(&transition.body, false, &mut is_certain);
            Reply { repr: writer.repr(ty), is_certain }
        });
        let is_generic = transition.sources.len() != 1 && transition.targets.contains(&Target::Stay);
        Self { id, targets: transition.targets.clone(), reply, is_generic }
    }

    pub fn named_targets(&self) -> impl Iterator<Item = StateId> {
        self.targets.iter().filter_map(|target| if let Target::State(id) = target { Some(*id) } else { None })
    }

    pub fn variant(names: &Names, target: Target) -> &Ident {
        if let Target::State(id) = target { &names.states[id.index()] } else { &names.stay }
    }

    /// What a body returns: the new state without the variables.
    pub fn exit_type(&self, names: &Names) -> TokenStream {
        let name = match self.targets[..] {
            [Target::Stay] => return self.with_reply(quote!(())),
            [Target::State(id)] => &names.states[id.index()],
            _ => &names.exits[self.id.index()],
        };
        self.with_reply(quote!(#name))
    }

    /// The value, or pattern, of that type for `target`, without the reply.
    pub fn exit(&self, names: &Names, target: Target, state: Option<TokenStream>) -> TokenStream {
        if self.targets.len() == 1 {
            return state.unwrap_or(quote!(()));
        }
        let (name, variant, state) =
            (&names.exits[self.id.index()], Self::variant(names, target), state.into_iter());
        quote!(#name::#variant #((#state))*)
    }

    /// What the user's method gives, from the state `source`.
    pub fn next_type(&self, names: &Names, source: Option<&Ident>) -> TokenStream {
        let name = &names.outcomes[self.id.index()];
        self.with_reply(match self.targets[..] {
            [Target::Stay] => quote!(Established<#source>),
            [only] => {
                let state = Self::variant(names, only);
                quote!(Established<#state>)
            }
            _ if self.is_generic => quote!(#name<#source>),
            _ => quote!(#name),
        })
    }

    pub fn next(&self, names: &Names, target: Target, token: TokenStream) -> TokenStream {
        let (name, variant) = (&names.outcomes[self.id.index()], Self::variant(names, target));
        if self.targets.len() == 1 { token } else { quote!(#name::#variant(#token)) }
    }

    fn with_reply(&self, ty: TokenStream) -> TokenStream {
        match &self.reply {
            None => ty,
            Some(Reply { repr, is_certain: true }) => quote!((#ty, #repr)),
            Some(Reply { repr, .. }) => quote!((#ty, Option<#repr>)),
        }
    }
}

/// Whether every path that gets to the end of `block` has replied. It reasons as rustc does about assignment.
fn follow(block: &[Stmt], mut has_replied: bool, is_certain: &mut bool) -> bool {
    for stmt in block {
        let mut all = |blocks: Vec<&Vec<Stmt>>| {
            blocks.into_iter().filter(|block| !follow(block, has_replied, is_certain)).count() == 0
        };
        has_replied = match &stmt.kind {
            StmtKind::Reply(_) => true,
            StmtKind::If(_, then, otherwise) => all(vec![then, otherwise]),
            StmtKind::Match(_, arms) => all(arms.iter().map(|arm| &arm.body).collect()),
            StmtKind::For(_, _, body) => all(vec![body]) && has_replied,
            StmtKind::Run { catch: Some(catch), .. } => all(vec![&catch.body]) && has_replied,
            StmtKind::Goto(..) => {
                *is_certain &= has_replied;
                true
            }
            _ => has_replied,
        };
    }
    has_replied
}
