//! Every item but types and transitions.

use vsm_core::footprint::{Footprint, Part};
use vsm_core::model::{
    Constant, ConstantId, Expr, FieldId, Function, FunctionId, Obligation, Parameter, Predicate,
    PredicateKind, Prop, PropertyKind, RoleId, State, StateField, StateId, Variable,
};
use vsm_core::types::Field;
use vsm_core::{Span, Type, Value, eval};

use super::Checker;
use super::attributes::Subject;
use super::facts::Site;
use crate::diagnostic::{Code, Diagnostic};
use crate::syntax::ast::{self, ItemKind};

impl<'a> Checker<'a> {
    pub(super) fn items(&mut self, items: &[&'a ast::Item]) {
        let declared = self.all(self.types.places(), Self::declared_type);
        self.machine.types.splice(..0, declared);
        self.all(self.constants.places(), Self::constant);
        self.machine.variables = self.all(self.variables.places(), Self::variable);
        self.machine.has_open_collections =
            self.machine.variables.iter().any(|it| it.field.ty.as_open().is_some());
        self.machine.props = self.all(self.props.places(), Self::prop);
        self.machine.queries = self.all(self.queries.places(), Self::query);
        self.all(self.functions.places(), Self::function);
        for item in items {
            match &item.kind {
                ItemKind::State(state) => {
                    self.in_fresh_scope(&state.name, |checker| checker.state(state, &item.notes))
                }
                ItemKind::Const(_) => drop(self.attributes(&item.notes, Subject::Constant)),
                ItemKind::Use(..)
                | ItemKind::Alias(_)
                | ItemKind::Struct(_)
                | ItemKind::Prop(_)
                | ItemKind::Role(_)
                | ItemKind::Test(_)
                | ItemKind::Setup(_)
                | ItemKind::Function(_) => drop(self.attributes(&item.notes, Subject::Other)),
                _ => {}
            }
        }
        // The model promises that `start` is the first transition.
        let mut own: Vec<_> = items.iter().filter(|item| item.span.file == 0).collect();
        own.sort_by_key(|item| !matches!(item.kind, ItemKind::Start(_)));
        for item in &own {
            if let ItemKind::Invariant(claim) | ItemKind::Reachable(claim) = &item.kind {
                let predicate = self.in_fresh_scope(&claim.name, |checker| checker.predicate(claim, item));
                self.machine.predicates.extend(predicate);
            }
        }
        self.all(self.effects.places(), Self::effect);
        self.list_host_calls();
        let own: Vec<&ast::Item> = own.into_iter().copied().collect();
        let offers = self.offers(&own);
        self.declare_rules(&own, &offers);
        let mut transitions = Vec::new();
        for item in &own {
            if let ItemKind::Start(written) | ItemKind::Transition(written) = &item.kind {
                transitions
                    .extend(self.in_fresh_scope(&written.name, |checker| checker.transition(written, item)));
            }
        }
        transitions.extend(self.offered_transitions(&offers, &own));
        self.check_unused_rules();
        self.distinct_in_json(transitions.iter().map(|it| (&*it.name, &*it.json_name, it.span)));
        self.machine.transitions = transitions;
        self.machine.liveness = own.iter().filter_map(|item| self.liveness(item)).collect();
    }

    fn all<T>(
        &mut self,
        places: Vec<(usize, Span)>,
        demand: fn(&mut Self, usize, Span) -> Option<T>,
    ) -> Vec<T> {
        places.into_iter().filter_map(|(position, span)| demand(self, position, span)).collect()
    }

    pub(super) fn constant_item(&mut self, item: &'a ast::Item) -> Option<ConstantId> {
        let ItemKind::Const(written) = &item.kind else { return None };
        let declared = match &written.ty {
            Some(ty) => Some(self.storable_type(ty)?),
            None => None,
        };
        let (value, ty) = self.constant_value(&written.value, declared.as_ref())?;
        let (name, doc, span) = (self.scope.owner.to_owned(), item.notes.doc.clone(), written.name.span);
        self.machine.constants.push(Constant { name, doc, span, ty: declared.unwrap_or(ty), value });
        Some(ConstantId::new(self.machine.constants.len() - 1))
    }

    pub(super) fn constant_value(
        &mut self,
        written: &'a ast::Expr,
        wanted: Option<&Type>,
    ) -> Option<(Value, Type)> {
        let expr = match wanted {
            Some(ty) => self.converted(written, ty),
            None => self.expr(written, None),
        }?;
        self.evaluate(expr)
    }

    pub(super) fn evaluate(&mut self, expr: Expr) -> Option<(Value, Type)> {
        let expr = self.admit(expr, Site::Constant)?;
        match eval::constant(&self.machine, &expr) {
            Ok(value) => Some((value, expr.ty)),
            Err(reason) => self.fail(
                Code::OutOfRange,
                expr.span,
                reason,
                "a constant must have a value that fits its type",
            ),
        }
    }

    pub(super) fn variable_item(&mut self, item: &'a ast::Item) -> Option<Variable> {
        let ItemKind::Var { field: written, is_shared } = &item.kind else { return None };
        let attributes = self.attributes(&item.notes, Subject::Variable);
        if let Some(attribute) = self.per_session.filter(|_| attributes.is_key) {
            let message = "a `#[per_session]` machine cannot have a `#[key]`";
            let error = Diagnostic::new(Code::InvalidAttribute, attribute, message)
                .with_secondary(written.name.span, "this is a key")
                .with_help("a key finds the same instance in every conversation; remove one of the two");
            self.report(error);
        }
        let field = self.field(written, Subject::Variable)?;
        let field = Field { doc: item.notes.doc.clone(), is_hidden: attributes.is_hidden, ..field };
        let name = &field.name;
        if attributes.is_key && (*is_shared || field.ty.is_for_variables()) {
            let help = "a key is one value, which tells an instance from the others";
            self.complain(Code::InvalidAttribute, field.span, format!("`{name}` cannot be a `#[key]`"), help);
        } else if field.default.is_none() && (*is_shared || field.ty.is_for_variables()) {
            let help = match field.ty.as_open() {
                Some(open) => format!("give every key a value with `= [value; {}]`", open.key),
                None => "it is set once, before any instance starts; write `= value`".to_owned(),
            };
            return self.fail(Code::Unassigned, field.span, format!("`{name}` needs an initial value"), help);
        }
        Some(Variable { field, is_key: attributes.is_key, is_shared: *is_shared })
    }

    pub(super) fn prop_item(&mut self, item: &'a ast::Item) -> Option<Prop> {
        let ItemKind::Prop(written) = &item.kind else { return None };
        let (parameters, roles) =
            (self.fields(&written.parameters, Subject::PlainParameter), self.role_ids(&written.roles));
        let (name, doc, span) = (self.scope.owner.to_owned(), item.notes.doc.clone(), written.name.span);
        Some(Prop { name, doc, span, parameters: parameters?, roles: roles? })
    }

    pub(super) fn role_ids(&mut self, names: &[ast::Name]) -> Option<Vec<RoleId>> {
        self.distinct(names)?;
        self.each(names, |checker, name| match checker.roles.get(name.text.as_str()) {
            Some(role) => Some(*role),
            None => {
                let help = format!("declare it with `role {};`", name.text);
                checker.reject(checker.unknown("role", name, checker.roles.keys().copied(), &help))
            }
        })
    }

    /// Checks the parameters in order, bringing each into sight for those after it.
    pub(super) fn parameters(
        &mut self,
        written: &'a [ast::Field],
        subject: Subject,
    ) -> Option<Vec<Parameter>> {
        let parameters = self.each(written, |checker, parameter| {
            let field = checker.field(parameter, subject);
            let choices = field
                .as_ref()
                .zip(parameter.choices.as_ref())
                .filter(|_| subject == Subject::TransitionParameter);
            let choices = choices.and_then(|(field, choices)| checker.choices(choices, &field.ty));
            let local = checker.bind(&parameter.name, field.as_ref().map(|field| field.ty.clone()));
            Some(Parameter { field: field?, local: local?, choices })
        })?;
        self.distinct_fields_in_json(parameters.iter().map(|parameter| &parameter.field));
        Some(parameters)
    }

    pub(super) fn function_item(&mut self, item: &'a ast::Item) -> Option<FunctionId> {
        let ItemKind::Function(written) = &item.kind else { return None };
        let parameters = self.parameters(&written.parameters, Subject::PlainParameter);
        let result = self.storable_type(&written.result)?;
        let body = self.value_block(&written.body, Some(&result))?;
        let body = self.convert(body, &result)?;
        let facts = self.facts(&body)?;
        let parameters = parameters?.iter().map(|parameter| parameter.local).collect();
        let (name, doc, span) = (self.scope.owner.to_owned(), item.notes.doc.clone(), written.name.span);
        self.function_facts.push(facts);
        self.machine.functions.push(Function { name, doc, span, parameters, result, body });
        Some(FunctionId::new(self.machine.functions.len() - 1))
    }

    pub(super) fn needs(&mut self, condition: &'a ast::Expr) -> Option<Obligation> {
        let condition = self.condition(condition, Site::Needs)?;
        self.warn_of_deny_lists(&condition);
        Some(self.obligation(PropertyKind::Needs, condition))
    }

    pub(super) fn obligation(&mut self, kind: PropertyKind, condition: Expr) -> Obligation {
        // A rule's clause is written out for each of its targets, and gets one verdict for them all.
        let known = self.rules.properties.get(&condition.span).copied();
        let property = known.unwrap_or_else(|| self.property(kind, self.scope.owner, condition.span));
        self.rules.properties.extend(self.scope.rule.map(|_| (condition.span, property)));
        Obligation { property, condition }
    }

    fn state(&mut self, written: &'a ast::State, notes: &'a ast::Notes) {
        let Some(&(id, _)) =
            self.states.get(written.name.text.as_str()).filter(|(_, span)| *span == written.name.span)
        else {
            return;
        };
        let attributes = self.attributes(notes, Subject::State);
        self.scope.allowed_warnings = attributes.allowed.clone();
        written.fields.iter().for_each(|field| _ = self.forbid_shadowing(&field.name));
        let fields = self.fields(&written.fields, Subject::StateField);
        // Results and stores put the variables and the state's fields in one object.
        for field in fields.iter().flatten() {
            let mut variables = self.machine.variables.iter().map(|variable| &variable.field);
            if let Some(variable) = variables.find(|variable| variable.json_name == field.json_name).cloned()
            {
                self.distinct_fields_in_json([&variable, field]);
            }
        }
        if fields.is_none() {
            self.broken_states.insert(id);
        }
        let fields = fields.into_iter().flatten().zip(&written.fields);
        let fields = fields
            .map(|(field, written)| StateField { id: self.field_id(&written.name, &field.ty), field })
            .collect();
        self.machine.states.push(State {
            name: written.name.text.clone(),
            doc: notes.doc.clone(),
            span: written.name.span,
            is_final: written.is_final,
            fields,
            prompts: Vec::new(),
            allowed: attributes.allowed.clone(),
        });
        self.enter_states(&[id]);
        self.machine.states[id.index()].prompts = self.prompts(&attributes);
    }

    fn field_id(&mut self, name: &'a ast::Name, ty: &Type) -> FieldId {
        let namesakes = self.state_fields.entry(&name.text).or_default();
        if let Some((_, id)) = namesakes.iter().find(|(other, _)| other.is_same_as(ty)) {
            return *id;
        }
        let id = FieldId::new(self.field_count);
        self.field_count += 1;
        namesakes.push((ty.clone(), id));
        id
    }

    pub(super) fn state_id(&mut self, name: &ast::Name) -> Option<StateId> {
        if let Some(&(id, declared)) =
            self.states.get(name.text.as_str()).filter(|_| !self.scope.is_in_library)
        {
            self.refer(name.span, declared);
            return Some(id);
        }
        let help = if self.scope.is_in_library {
            "a library sees no states".to_owned()
        } else {
            format!("declare it with `state {};`", name.text)
        };
        self.reject(self.unknown("state", name, self.states.keys().copied(), &help))
    }

    /// Resolves a list of states, or `any`, and brings their shared fields into sight.
    pub(super) fn enter_named_states(&mut self, names: &[ast::Name]) -> Option<Vec<StateId>> {
        let states = match names {
            [only] if only.text == "any" => {
                let states: Vec<_> =
                    self.machine.state_ids().filter(|&id| !self.machine[id].is_final).collect();
                states.iter().for_each(|&id| self.refer(only.span, self.machine[id].span));
                Some(states)
            }
            _ => self.distinct(names).and_then(|()| {
                self.each(names, |checker, name| match name.text.as_str() {
                    "any" => checker.fail(
                        Code::InvalidHeader,
                        name.span,
                        "`any` stands alone",
                        "remove it, or the other states",
                    ),
                    _ => checker.state_id(name),
                })
            }),
        };
        match &states {
            Some(states) => self.enter_states(states),
            None => self.scope.lacks_fields = true,
        }
        states
    }

    fn predicate(&mut self, claim: &'a ast::Claim, item: &'a ast::Item) -> Option<Predicate> {
        let allowed = self.attributes(&item.notes, Subject::Predicate).allowed;
        self.scope.allowed_warnings = allowed.clone();
        let is_invariant = matches!(item.kind, ItemKind::Invariant(_));
        let states = self.enter_named_states(&claim.states);
        self.scope.allows_old = is_invariant;
        let condition = self.condition(&claim.condition, Site::Predicate)?;
        let mut uses_old = false;
        condition.walk(&mut |expr| uses_old |= matches!(expr.kind, vsm_core::model::ExprKind::Old(_)));
        let (kind, property) = match (is_invariant, uses_old) {
            (false, _) => (PredicateKind::Reachable, PropertyKind::Reachable),
            (true, false) => (PredicateKind::Always, PropertyKind::Invariant),
            (true, true) => (PredicateKind::EveryTransition, PropertyKind::Invariant),
        };
        let footprint = Footprint::of_expression(&self.machine, &condition);
        let mut is_shared = Vec::new();
        for part in &footprint.reads {
            is_shared.push(
                matches!(part, Part::Variable(id) if self.variable(id.index(), claim.name.span)?.is_shared),
            );
        }
        // Instances that share data share the clock by which tallies are read.
        let sees_others =
            is_shared.contains(&true) || (footprint.reads_clock && self.machine.has_shared_variables());
        Some(Predicate {
            binds_others: sees_others && (uses_old || !claim.states.is_empty() || is_shared.contains(&false)),
            name: claim.name.text.clone(),
            doc: item.notes.doc.clone(),
            span: claim.name.span,
            kind,
            states: (!claim.states.is_empty()).then_some(states?),
            property: self.property(property, &claim.name.text, condition.span),
            range: self.property(PropertyKind::Range, &claim.name.text, claim.name.span),
            condition,
            allowed,
        })
    }
}
