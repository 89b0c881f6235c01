//! Builds items, fields and types.

use super::Rule;
use super::ast::*;
use super::node::{Builder, Node};
use super::tree::{Tree, docs_within};

impl Builder<'_> {
    pub fn file(&mut self, node: &Node) -> File {
        let items = node.all(Rule::item).filter_map(|item| self.item(&item)).collect();
        let (tree, mut tokens) = (Tree::new(node, self.docs), Vec::new());
        tree.list_tokens(&self.origin, &mut tokens);
        File { items, essence: tree.essence(self.docs), tokens }
    }

    fn item(&mut self, item: &Node) -> Option<Item> {
        let node = &item.children().last()?;
        let notes = self.notes(item, node)?;
        let docs = docs_within(self.docs, item.surroundings().0.trim_end().len()..item.range().start);
        let start = docs.first().map_or(item.range().start, |line| line.offset);
        let (span, whole) = (self.span(node), self.origin.span(start..item.range().end));
        if node.rule() == Rule::use_item {
            let path = self.text(&node.child(Rule::string)?)?;
            return Some(Item { notes, kind: ItemKind::Use(path, self.name_in(node)), span, whole });
        }
        if node.rule() == Rule::offer_item {
            return Some(Item { notes, kind: ItemKind::Offer(self.offer(node)?), span, whole });
        }
        if node.rule() == Rule::test_item {
            let kind = if node.has(Rule::kw_setup) { ItemKind::Setup } else { ItemKind::Test };
            return Some(Item { notes, kind: kind(self.test(node)?), span, whole });
        }
        let name = self.word(&node.child(Rule::name).or_else(|| node.child(Rule::kw_start))?);
        let kind = match node.rule() {
            Rule::machine_item => ItemKind::Machine(name),
            Rule::role_item => ItemKind::Role(name),
            Rule::const_item => ItemKind::Const(Const {
                name,
                ty: self.optional(node, Rule::written_type, Self::written_type)?,
                value: self.expression_in(node)?,
            }),
            Rule::type_item => ItemKind::Alias(Alias {
                name,
                ty: self.type_in(node)?,
                refinement: self.optional_expression_in(node)?,
            }),
            Rule::enum_item => {
                let variants = self.each(&node.child(Rule::variants)?, Rule::variant, Self::variant)?;
                ItemKind::Enum(Enum { name, variants })
            }
            Rule::struct_item => ItemKind::Struct(Struct {
                name,
                fields: self.fields_in(node, Rule::fields)?,
                refinement: self.optional_expression_in(node)?,
            }),
            Rule::var_item => ItemKind::Var {
                field: self.field_with(node, Notes::default())?,
                is_shared: node.has(Rule::kw_shared),
            },
            Rule::state_item => ItemKind::State(State {
                name,
                is_final: node.has(Rule::kw_final),
                fields: self.fields_in(node, Rule::fields)?,
            }),
            Rule::prop_item => ItemKind::Prop(Prop {
                name,
                parameters: self.fields_in(node, Rule::parameters)?,
                roles: self.names_in(node, Rule::roles),
            }),
            Rule::query_item => ItemKind::Query(Query {
                name,
                parameters: self.fields_in(node, Rule::parameters)?,
                result: self.type_in(node)?,
                clauses: self.clauses_in(node)?,
            }),
            Rule::function_item => ItemKind::Function(Function {
                name,
                parameters: self.fields_in(node, Rule::parameters)?,
                result: self.type_in(node)?,
                body: self.block_in(node)?,
            }),
            Rule::effect_item => ItemKind::Effect(self.effect(node, name)?),
            Rule::start_item => ItemKind::Start(self.transition(node, name)?),
            Rule::transition_item => ItemKind::Transition(self.transition(node, name)?),
            Rule::invariant_item => ItemKind::Invariant(self.claim(node, name)?),
            Rule::always_item => ItemKind::AlwaysReachable(self.claim(node, name)?),
            Rule::eventually_item => {
                ItemKind::Eventually(self.claim(node, name)?, self.names_in(node, Rule::assumptions))
            }
            Rule::reachable_item => ItemKind::Reachable(self.claim(node, name)?),
            Rule::rule_item => ItemKind::Rule(self.rule_item(node, name)?),
            _ => return None,
        };
        Some(Item { notes, kind, span, whole })
    }

    /// The attributes of `node`, and the doc comments between the token before it and `subject`.
    fn notes(&mut self, node: &Node, subject: &Node) -> Option<Notes> {
        let from = node.surroundings().0.trim_end().len();
        let first = self.docs.partition_point(|line| line.offset < from);
        let lines = self.docs.iter().skip(first).take_while(|line| line.offset < subject.range().start);
        let doc = lines.map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n").trim().to_owned();
        let attributes = self.each(node, Rule::attribute, Self::attribute)?;
        Some(Notes { doc: (!doc.is_empty()).then_some(doc), attributes })
    }

    fn attribute(&mut self, node: &Node) -> Option<Attribute> {
        let name = self.name_in(node)?;
        let interpolates = matches!(name.text.as_str(), "prompt" | "url");
        let argument = |builder: &mut Self, argument: &Node| {
            Some(match (builder.name_in(argument), argument.child(Rule::string)) {
                (Some(key), Some(string)) => AttributeArgument::Setting(key, builder.text(&string)?),
                (word, None) => AttributeArgument::Word(word?),
                (None, Some(string)) if interpolates => {
                    AttributeArgument::Template(builder.template(&string)?)
                }
                (None, Some(string)) => AttributeArgument::Text(builder.text(&string)?),
            })
        };
        let arguments = match node.child(Rule::attribute_arguments) {
            Some(list) => self.each(&list, Rule::attribute_argument, argument)?,
            None => Vec::new(),
        };
        Some(Attribute { name, arguments, span: self.span(node) })
    }

    fn variant(&mut self, node: &Node) -> Option<Variant> {
        let name = node.child(Rule::name)?;
        let notes = self.notes(node, &name)?;
        Some(Variant { notes, name: self.word(&name), fields: self.fields_in(node, Rule::fields)? })
    }

    fn fields_in(&mut self, node: &Node, rule: Rule) -> Option<Vec<Field>> {
        let Some(list) = node.child(rule) else { return Some(Vec::new()) };
        self.each(&list, Rule::field, |builder, field| {
            let notes = builder.notes(field, &field.child(Rule::name)?)?;
            builder.field_with(field, notes)
        })
    }

    fn field_with(&mut self, node: &Node, notes: Notes) -> Option<Field> {
        Some(Field {
            notes,
            name: self.name_in(node)?,
            ty: self.type_in(node)?,
            choices: self.optional(node, Rule::choices, Self::expression_in)?,
            default: self.optional_expression_in(node)?,
        })
    }

    pub fn clauses_in(&mut self, node: &Node) -> Option<Vec<Clause>> {
        let mut clauses = Vec::new();
        for clause in node.children() {
            clauses.push(match clause.rule() {
                Rule::let_clause => Clause::Let(Box::new(LetClause {
                    name: self.name_in(&clause)?,
                    ty: self.optional(&clause, Rule::written_type, Self::written_type)?,
                    value: self.expression_in(&clause)?,
                    span: self.span(&clause),
                })),
                Rule::require_clause => Clause::Require(self.requirement(&clause)?),
                Rule::needs_clause => Clause::Needs(self.expression_in(&clause)?),
                Rule::spends_clause => Clause::Spends(self.call(&clause)?),
                Rule::confirm_clause => Clause::Confirm(Box::new(self.confirm_clause(&clause)?)),
                _ => continue,
            });
        }
        Some(clauses)
    }

    fn effect(&mut self, node: &Node, name: Name) -> Option<Effect> {
        Some(Effect {
            name,
            parameters: self.fields_in(node, Rule::parameters)?,
            result: self.optional(node, Rule::written_type, Self::written_type)?,
            clauses: self.clauses_in(node)?,
            then: self.optional(node, Rule::block, Self::block)?,
        })
    }

    fn transition(&mut self, node: &Node, name: Name) -> Option<Transition> {
        Some(Transition {
            name,
            parameters: self.fields_in(node, Rule::parameters)?,
            sources: self.names_in(node, Rule::sources),
            targets: self.names_in(node, Rule::targets),
            roles: self.names_in(node, Rule::roles),
            after: self.optional(node, Rule::timer, Self::condition_in)?,
            needs: self.each(node, Rule::precondition, Self::condition_in)?,
            body: self.optional(node, Rule::block, Self::block)?,
        })
    }

    fn claim(&mut self, node: &Node, name: Name) -> Option<Claim> {
        Some(Claim { name, states: self.names_in(node, Rule::sources), condition: self.expression_in(node)? })
    }

    fn type_in(&mut self, node: &Node) -> Option<Type> {
        self.written_type(&node.child(Rule::written_type)?)
    }

    pub fn written_type(&mut self, node: &Node) -> Option<Type> {
        let kind = if let Some(applied) = node.child(Rule::applied_type) {
            let name = self.name_in(&applied)?;
            if applied.text().ends_with(')') {
                TypeKind::Sized(name, Box::new(self.type_in(&applied)?))
            } else {
                TypeKind::Generic(name, self.each(&applied, Rule::written_type, Self::written_type)?)
            }
        } else if node.has(Rule::range_operator) {
            TypeKind::Range(self.range(node, Rule::bound)?)
        } else {
            TypeKind::Single(self.expression(&node.child(Rule::bound)?)?)
        };
        Some(Type { kind, matching: self.optional(node, Rule::string, Self::text)?, span: self.span(node) })
    }
}
