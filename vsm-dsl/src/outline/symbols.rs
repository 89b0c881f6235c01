//! Finds the declarations in a tree.

use std::ops::Range;

use super::{Kind, Symbol, span};
use crate::syntax::tree::{Tree, docs_within};
use crate::syntax::{Rule, Scanned};

const MAX_SUMMARY_CHARACTERS: usize = 100;

pub fn read(file: u32, tree: &Tree<'_>, scanned: &Scanned, symbols: &mut Vec<Symbol>) {
    Reader { symbols, file, scanned, above: Vec::new() }.visit(tree, None);
}

/// Whether a path in a pattern binds a name, instead of naming a variant or constant.
pub fn binds(path: &Tree<'_>) -> bool {
    path.children.len() == 1 && !path.text.starts_with(char::is_uppercase)
}

struct Reader<'r, 't> {
    symbols: &'r mut Vec<Symbol>,
    file: u32,
    scanned: &'r Scanned,
    /// The nodes around the one in hand, the nearest last.
    above: Vec<&'r Tree<'t>>,
}

impl<'r, 't> Reader<'r, 't> {
    fn visit(&mut self, tree: &'r Tree<'t>, mut owner: Option<usize>) {
        if let Some((kind, name)) = self.declaration(tree).filter(|(_, name)| name.text != "_") {
            self.symbols.push(self.symbol(kind, name, tree, owner));
            if kind != Kind::Local {
                owner = Some(self.symbols.len() - 1);
            }
        }
        self.above.push(tree);
        tree.children.iter().for_each(|child| self.visit(child, owner));
        self.above.pop();
    }

    /// What `tree` declares, and its name.
    fn declaration(&self, tree: &'r Tree<'t>) -> Option<(Kind, &'r Tree<'t>)> {
        let kind = match tree.rule? {
            Rule::start_item => return Some((Kind::Transition, tree.child(Rule::kw_start)?)),
            Rule::test_item => return Some((Kind::Test, tree.child(Rule::string)?)),
            Rule::machine_item => Kind::Machine,
            Rule::use_item => Kind::LibraryName,
            Rule::rule_item => Kind::RuleItem,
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
            Rule::invariant_item | Rule::reachable_item | Rule::always_item | Rule::eventually_item => {
                Kind::Property
            }
            Rule::field if self.rule_above(0) == Some(Rule::parameters) => Kind::Parameter,
            Rule::field if self.rule_above(1) == Some(Rule::state_item) => Kind::StateField,
            Rule::field => Kind::Field,
            Rule::catch | Rule::test_let | Rule::let_clause => Kind::Local,
            Rule::field_pattern if tree.children.len() == 1 => Kind::Local,
            Rule::path if self.rule_above(0) == Some(Rule::pattern_value) && binds(tree) => Kind::Local,
            _ => return None,
        };
        Some((kind, tree.child(Rule::name)?))
    }

    fn symbol(&self, kind: Kind, name: &Tree<'_>, tree: &'r Tree<'t>, owner: Option<usize>) -> Symbol {
        let item = self.above.last().filter(|above| above.rule == Some(Rule::item)).map_or(tree, |item| item);
        let header = if kind == Kind::Local { name.range.clone() } else { header(tree) };
        let previous_end = self.scanned.code[..item.range.start].trim_end().len();
        let docs = docs_within(&self.scanned.docs, previous_end..header.start);
        let scope = match kind {
            Kind::Local => self.scope_of_local(name, tree),
            Kind::Parameter | Kind::Field => {
                self.above.iter().nth_back(1).map(|it| tree.range.end..it.range.end)
            }
            _ => None,
        };
        Symbol {
            name: name.text.to_owned(),
            kind,
            span: span(self.file, name.range.clone()),
            whole: span(self.file, item.range.clone()),
            summary: summary(&self.scanned.code[header.clone()]),
            header: span(self.file, header),
            doc: docs.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n"),
            owner,
            scope: scope.map(|scope| span(self.file, scope)),
        }
    }

    fn scope_of_local(&self, local: &Tree<'_>, tree: &'r Tree<'t>) -> Option<Range<usize>> {
        use Rule::*;
        let mut start = local.range.end;
        // Every test sees the names of the `setup`.
        if let [whole, _, setup, _, _] = &self.above[..]
            && setup.child(kw_setup).is_some()
        {
            return Some(tree.range.end..whole.range.end);
        }
        for node in self.above.iter().copied().chain([tree]).rev() {
            match node.rule? {
                let_statement | test_let | let_clause => start = node.range.end,
                block | test_block | arm | branch | closure | for_statement | test_for | catch
                | effect_item | query_item | rule_item => {
                    return Some(start..node.range.end);
                }
                _ => {}
            }
        }
        None
    }

    fn rule_above(&self, levels: usize) -> Option<Rule> {
        self.above.iter().nth_back(levels)?.rule
    }
}

fn header(declaration: &Tree<'_>) -> Range<usize> {
    let is_body = |part: &Tree<'_>| {
        part.is(";") || matches!(part.rule, Some(Rule::block | Rule::test_block | Rule::kw_then))
    };
    let parts = declaration.children.iter().filter(|part| part.rule != Some(Rule::attribute));
    let ranges = parts.take_while(|part| !is_body(part)).map(|part| part.range.clone());
    ranges.reduce(|first, last| first.start..last.end).unwrap_or_else(|| declaration.range.clone())
}

fn summary(header: &str) -> String {
    let line = header.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(").replace(", )", ")");
    match line.char_indices().nth(MAX_SUMMARY_CHARACTERS) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}
