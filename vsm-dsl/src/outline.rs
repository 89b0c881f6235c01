//! What each name in a text declares or refers to, read from the syntax alone, so that it works mid-edit.

use std::ops::Range;

use vsm_core::{Sources, Span};

use crate::syntax::tree::{Tree, docs_within};
use crate::syntax::{self, Rule, Scanned};

/// The names of one machine's files.
#[derive(Debug, Default)]
pub struct Outline {
    /// An owner comes before its members.
    pub symbols: Vec<Symbol>,
    pub mentions: Vec<Mention>,
}

#[derive(Debug)]
pub struct Symbol {
    pub name: String,
    pub kind: Kind,
    /// The name.
    pub span: Span,
    pub whole: Span,
    /// The declaration as written, without attributes or a body.
    pub header: Span,
    pub doc: String,
    /// The position among the symbols of what it is a part of.
    pub owner: Option<usize>,
    /// Where a parameter or local is in sight.
    pub scope: Option<Span>,
}

/// A name that is not a declaration.
#[derive(Debug)]
pub struct Mention {
    pub name: String,
    pub span: Span,
    /// What can stand here, the likeliest first.
    pub kinds: &'static [Kind],
    /// The names of what it may be a member of, where the syntax says.
    pub owners: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Machine,
    Constant,
    Alias,
    Enum,
    Variant,
    Struct,
    Field,
    Variable,
    State,
    StateField,
    Prop,
    Role,
    Query,
    Effect,
    Function,
    Transition,
    Parameter,
    Local,
    Property,
    Test,
}

impl Kind {
    pub const VALUES: &[Self] = {
        use Kind::*;
        &[
            Local, Parameter, Field, StateField, Variable, Constant, Prop, Variant, Function, Query, Enum,
            Alias, Struct,
        ]
    };
    pub const TYPES: &[Self] = &[Self::Alias, Self::Enum, Self::Struct, Self::Constant];
    /// After a dot, which a method can follow too.
    pub const MEMBERS: &[Self] = &[Self::Field];
}

impl Outline {
    pub fn new(sources: &Sources) -> Self {
        let mut outline = Self::default();
        stacker::grow(crate::STACK_BYTES, || {
            for (source, file) in sources.files.iter().zip(0..) {
                syntax::with_tree(&source.text, |tree, scanned| {
                    let mut reader =
                        Reader { outline: &mut outline, file, scanned, above: Vec::new(), owner: None };
                    reader.visit(tree);
                });
            }
        });
        outline
    }

    /// The symbols that could stand where `mention` does, whatever their names, the likeliest first.
    pub fn candidates<'o>(&'o self, mention: &'o Mention) -> impl Iterator<Item = &'o Symbol> {
        let is_value = mention.kinds == Kind::VALUES;
        let fits = move |symbol: &&Symbol| {
            let is_owned =
                || symbol.owner.is_some_and(|owner| mention.owners.contains(&self.symbols[owner].name));
            match symbol.kind {
                Kind::Local | Kind::Parameter | Kind::Field if is_value => {
                    symbol.scope.is_some_and(|scope| contains(scope, mention.span))
                }
                Kind::StateField if is_value => is_owned(),
                _ => is_value || mention.owners.is_empty() || is_owned(),
            }
        };
        mention
            .kinds
            .iter()
            .flat_map(move |&kind| self.symbols.iter().filter(move |it| it.kind == kind).filter(fits))
    }

    pub fn resolve<'o>(&'o self, mention: &'o Mention) -> Option<&'o Symbol> {
        self.candidates(mention).find(|symbol| symbol.name == mention.name)
    }
}

pub fn contains(outer: Span, inner: Span) -> bool {
    outer.file == inner.file && outer.start <= inner.start && inner.end <= outer.end
}

struct Reader<'r, 't> {
    outline: &'r mut Outline,
    file: u32,
    scanned: &'r Scanned,
    /// The nodes around the one in hand, the nearest last.
    above: Vec<&'r Tree<'t>>,
    owner: Option<usize>,
}

impl<'r, 't> Reader<'r, 't> {
    fn visit(&mut self, tree: &'r Tree<'t>) {
        let outer = self.owner;
        let declared = self.declaration(tree).map(|(kind, name)| {
            self.declare(kind, name, tree);
            self.owner = Some(self.outline.symbols.len() - 1).filter(|_| kind != Kind::Local).or(outer);
            name.range.start
        });
        self.above.push(tree);
        for child in tree
            .children
            .iter()
            .filter(|child| Some(child.range.start) != declared || !child.children.is_empty())
        {
            match child.rule {
                Some(Rule::name) => self.mention(child),
                _ => self.visit(child),
            }
        }
        self.above.pop();
        self.owner = outer;
    }

    /// What `tree` declares, and its name.
    fn declaration(&self, tree: &'r Tree<'t>) -> Option<(Kind, &'r Tree<'t>)> {
        let kind = match tree.rule? {
            Rule::start_item => return Some((Kind::Transition, tree.child(Rule::kw_start)?)),
            Rule::test_item => return Some((Kind::Test, tree.child(Rule::string)?)),
            Rule::machine_item => Kind::Machine,
            Rule::const_item => Kind::Constant,
            Rule::type_item => Kind::Alias,
            Rule::enum_item => Kind::Enum,
            Rule::variant => Kind::Variant,
            Rule::struct_item => Kind::Struct,
            Rule::var_item => Kind::Variable,
            Rule::state_item => Kind::State,
            Rule::prop_item => Kind::Prop,
            Rule::role_item => Kind::Role,
            Rule::query_item => Kind::Query,
            Rule::effect_item => Kind::Effect,
            Rule::function_item => Kind::Function,
            Rule::transition_item => Kind::Transition,
            Rule::invariant_item | Rule::reachable_item => Kind::Property,
            Rule::field if self.rule_above(0) == Some(Rule::parameters) => Kind::Parameter,
            Rule::field if self.rule_above(1) == Some(Rule::state_item) => Kind::StateField,
            Rule::field => Kind::Field,
            Rule::catch | Rule::test_let => Kind::Local,
            Rule::field_pattern if tree.children.len() == 1 => Kind::Local,
            Rule::path if self.rule_above(0) == Some(Rule::pattern_value) => {
                let is_new = tree.children.len() == 1
                    && tree.text != "_"
                    && !tree.text.starts_with(char::is_uppercase);
                is_new.then_some(Kind::Local)?
            }
            _ => return None,
        };
        Some((kind, tree.child(Rule::name)?))
    }

    fn declare(&mut self, kind: Kind, name: &Tree<'_>, tree: &'r Tree<'t>) {
        let item = self.above.last().filter(|above| above.rule == Some(Rule::item)).map_or(tree, |item| item);
        let first = tree.children.iter().find(|part| part.rule != Some(Rule::attribute)).unwrap_or(tree);
        let is_body =
            |part: &&Tree<'_>| matches!(part.rule, Some(Rule::block | Rule::test_block | Rule::kw_then));
        let last =
            tree.children.iter().take_while(|part| !is_body(part) && !part.is(";")).last().unwrap_or(tree);
        let previous_end = self.scanned.code[..item.range.start].trim_end().len();
        let docs = docs_within(&self.scanned.docs, previous_end..first.range.start);
        let scope = match kind {
            Kind::Local => {
                use Rule::*;
                let scopes = [block, test_block, arm, branch, closure, for_statement, test_for, catch];
                let mut around = self.above.iter().copied().chain([tree]).rev();
                around.find(|node| node.rule.is_some_and(|rule| scopes.contains(&rule)))
            }
            Kind::Parameter | Kind::Field => self.above.iter().copied().nth_back(1),
            _ => None,
        };
        self.outline.symbols.push(Symbol {
            name: name.text.to_owned(),
            kind,
            span: self.span(name.range.clone()),
            whole: self.span(item.range.clone()),
            header: self.span(if kind == Kind::Local {
                name.range.clone()
            } else {
                first.range.start..last.range.end
            }),
            doc: docs.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n"),
            owner: self.owner,
            scope: scope.map(|scope| self.span(name.range.end..scope.range.end)),
        });
    }

    fn mention(&mut self, name: &Tree<'_>) {
        let Some((kinds, owners)) = self.expected(name) else { return };
        let span = self.span(name.range.clone());
        self.outline.mentions.push(Mention { name: name.text.to_owned(), span, kinds, owners });
    }

    /// What can stand where `name` does, and what that must be a member of.
    fn expected(&self, name: &Tree<'_>) -> Option<(&'static [Kind], Vec<String>)> {
        use Kind::*;
        let parent = *self.above.last()?;
        let holder = || {
            let holder = self.above.iter().nth_back(2)?;
            holder
                .child(Rule::path)
                .unwrap_or(holder)
                .children
                .iter()
                .rfind(|part| part.rule == Some(Rule::name))
        };
        let of_holder = |kinds: &'static [Kind]| Some((kinds, vec![holder()?.text.to_owned()]));
        let kinds: &[Kind] = match parent.rule? {
            Rule::sources | Rule::targets | Rule::goto_statement | Rule::arrival => &[State],
            Rule::roles | Rule::acting_role => &[Role],
            Rule::spends_clause | Rule::establish_statement | Rule::revoke_statement => &[Prop],
            Rule::run | Rule::effect_run => &[Effect],
            Rule::answer_step | Rule::reject_step => &[Query, Effect],
            Rule::test_call => &[Transition],
            Rule::applied_type => Kind::TYPES,
            Rule::member => Kind::MEMBERS,
            Rule::test_argument => return of_holder(&[Parameter]),
            Rule::field_value | Rule::field_pattern => return of_holder(&[Field, StateField]),
            Rule::path => match (&parent.children[..], self.rule_above(1)) {
                ([first, _, ..], _) if first.range == name.range => Kind::TYPES,
                ([first, _, ..], _) => return Some((&[Variant], vec![first.text.to_owned()])),
                (_, Some(Rule::bound_operand)) => Kind::TYPES,
                (_, Some(Rule::variant_test)) => &[Variant],
                (_, Some(Rule::pattern_value)) => &[Variant, Constant],
                (_, Some(Rule::struct_literal | Rule::pattern_atom)) => &[Struct, Variant, Alias],
                _ => return Some((Kind::VALUES, self.states_in_sight(name))),
            },
            _ => return None,
        };
        Some((kinds, Vec::new()))
    }

    /// The states whose fields `name` may read: the item's sources, or in a test the last one named.
    fn states_in_sight(&self, name: &Tree<'_>) -> Vec<String> {
        let Some(item) = self.above.get(2) else { return Vec::new() };
        if item.rule == Some(Rule::test_item) {
            let mut earlier =
                self.outline.mentions.iter().rev().take_while(|it| it.span.start as usize > item.range.start);
            let last =
                earlier.find(|it| it.kinds == [Kind::State] && (it.span.end as usize) < name.range.start);
            return last.map(|state| state.name.clone()).into_iter().collect();
        }
        let sources = item.child(Rule::sources).into_iter().flat_map(|sources| &sources.children);
        sources.filter(|source| source.rule.is_some()).map(|source| source.text.to_owned()).collect()
    }

    fn rule_above(&self, levels: usize) -> Option<Rule> {
        self.above.iter().nth_back(levels)?.rule
    }

    fn span(&self, range: Range<usize>) -> Span {
        Span { file: self.file, start: range.start as u32, end: range.end as u32 }
    }
}
