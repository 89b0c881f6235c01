//! Constants, variables, states, props, functions, host calls and transitions.

use vsm_core::Type;
use vsm_core::types::{NumberType, Unit};

use super::statements::{bracketed, indented};
use super::types::{has_literals, value_count};
use super::{Callable, Effect, Generator, Prop, Reach, State, Transition, Typed, typed};

const ROLES: [&str; 6] = ["agent", "agent", "user", "host", "manager", "agent | manager"];
/// In the finite profile, how many lists of arguments a transition has at most.
const MOST_ARGUMENT_LISTS: f64 = 12.0;

impl Generator {
    pub(super) fn declare_items(&mut self) {
        self.scope.risk = if self.is_careful { 0 } else { self.random.pick(&[3, 10, 25]) };
        self.emit("role manager;");
        self.several(0, 2, Self::declare_constant);
        if self.is_wide && self.chance(30) {
            self.declare_time_constant();
        }
        self.several(0, 1, |this| this.declare_function(Reach::Constants));
        self.declare_states();
        self.several(0, 2, Self::declare_prop);
        self.several(0, 2, |this| this.declare_query(false));
        self.declare_variables_and_start();
        self.several(0, 2, |this| {
            let reach = this.random.pick(&[Reach::Data, Reach::Data, Reach::Step, Reach::Queries]);
            this.declare_function(reach);
        });
        if !self.is_finite() && self.chance(30) {
            self.declare_query(true);
        }
        self.several(0, 2, Self::declare_effect);
        self.declare_transitions();
    }

    fn declare_constant(&mut self) {
        let (name, ty) = (self.name("C"), self.insist(|this| Some(this.ty(64.0)).filter(has_literals)));
        if self.chance(30) {
            let value = self.small_literal();
            self.emit(&format!("const {name} = {} + 1 - 1;", value.text));
            self.scope.values.push(typed(name, &Type::Number(value.range)));
        } else {
            let value = self.literal(&ty).unwrap();
            self.emit(&format!("const {name}: {ty} = {value};"));
            self.scope.values.push(typed(name, &ty));
        }
    }

    fn declare_function(&mut self, reach: Reach) {
        let name = self.name("f");
        let parameters =
            self.several(usize::from(reach == Reach::Constants), 2, |this| this.field("p", 64.0));
        let (result, body) = self.scoped(|this| {
            this.scope.reach = reach;
            this.scope.values.extend(parameters.clone());
            this.insist(|this| {
                let result = this.ty(64.0);
                this.try_expression(&result, 3).map(|body| (result, body))
            })
        });
        self.emit(&format!("fn {name}({}) -> {result} {{ {body} }}", signature(&parameters)));
        self.functions.push(Callable { name, parameters, result, reach, has_clauses: false });
    }

    fn declare_states(&mut self) {
        let pool = self.several(2, 2, |this| this.field("g", 6.0));
        let count = 1 + self.random.below(4);
        for index in 0..count {
            let is_final = index > 0 && index + 1 == count && self.chance(50);
            let (mut fields, mut declared) = (Vec::new(), Vec::new());
            for field in &pool {
                if self.chance(30) {
                    let (text, has_default) = self.with_default(field);
                    fields.push((field.clone(), has_default));
                    declared.push(text);
                }
            }
            let body =
                if fields.is_empty() { ";".to_owned() } else { format!(" {{ {} }}", declared.join(", ")) };
            self.emit(&format!("{}state S{index}{body}", if is_final { "final " } else { "" }));
            self.states.push(State { fields, is_final });
        }
    }

    fn declare_prop(&mut self) {
        let (name, parameters) = (self.name("P"), self.several(0, 2, |this| this.field("p", 4.0)));
        let role = self.chance(20).then_some("agent");
        let by = role.map_or(String::new(), |role| format!(" by {role}"));
        self.emit(&format!("prop {name}{}{by};", bracketed(&signature(&parameters))));
        self.props.push(Prop { name, parameters, role });
    }

    fn host_parameters(&mut self) -> Vec<Typed> {
        let mut parameters = self.several(0, 2, |this| this.field("p", 16.0));
        if self.is_wide && self.chance(15) {
            parameters.push(typed(self.name("p"), &Type::Secret));
        }
        parameters
    }

    fn declare_query(&mut self, has_clauses: bool) {
        let (name, parameters, result) = (self.name("q"), self.host_parameters(), self.ty(3.0));
        let clauses = has_clauses.then(|| {
            self.scoped(|this| {
                this.scope.reach = Reach::Data;
                this.scope.values.extend(parameters.clone());
                let clauses = this.several(1, 2, |this| {
                    this.insist(|this| this.clause().filter(|it| !it.contains("spends")))
                });
                format!("\n{}", indented(&clauses.join("\n")))
            })
        });
        self.emit(&format!(
            "query {name}({}) -> {result}{};",
            signature(&parameters),
            clauses.unwrap_or_default()
        ));
        self.functions.push(Callable { name, parameters, result, reach: Reach::Queries, has_clauses });
    }

    fn declare_effect(&mut self) {
        let (name, parameters) = (self.name("e"), self.host_parameters());
        let result = self.chance(60).then(|| self.ty(4.0));
        let clauses = self.scoped(|this| {
            this.scope.reach = Reach::Queries;
            this.scope.values.extend(parameters.clone());
            let outer_names = this.scope.values.len();
            let mut clauses = this.several(0, 2, |this| this.insist(Self::clause));
            // `then` cannot use a `let` that reads a spent prop.
            if clauses.iter().any(|clause| clause.contains("spends")) {
                this.scope.values.truncate(outer_names);
            }
            if this.chance(60) {
                (this.scope.reach, this.scope.is_in_then) = (Reach::Step, true);
                clauses.push(format!("then {{\n{}\n}}", indented(&this.statements(1, 2, 1))));
            }
            clauses.join("\n")
        });
        let arrow = result.as_ref().map_or(String::new(), |ty| format!(" -> {ty}"));
        self.emit(&format!("effect {name}({}){arrow}\n{};", signature(&parameters), indented(&clauses)));
        self.effects.push(Effect { name, parameters, result });
    }

    fn clause(&mut self) -> Option<String> {
        if !self.is_finite() && self.chance(25) {
            return Some(self.binding(2)?.trim_end_matches(';').to_owned());
        }
        match self.random.below(5) {
            0 | 1 => Some(self.requirement()),
            2 => Some(format!("needs {}", self.claim())),
            _ => {
                let prop = self.random.one_of(&self.props)?;
                let fact = format!("{}{}", prop.name, bracketed(&self.arguments(&prop.parameters, 0)?));
                Some(if self.is_careful || self.chance(50) {
                    format!("require {fact}\nspends {fact}")
                } else {
                    format!("spends {fact}")
                })
            }
        }
    }

    /// In the wide profile, a time and a JSON value are always in scope, since neither has a literal.
    fn declare_variables_and_start(&mut self) {
        let mut variables = self.several(2, 4, |this| this.field("v", 32.0));
        if self.is_open {
            variables.truncate(2);
            let holder = self.random.one_of(&self.key_types).filter(|_| self.chance(60));
            variables.extend(holder.map(|ty| typed(self.name("v"), &ty)));
        }
        let mut parameters = Vec::new();
        if self.shares && self.chance(50) {
            parameters.push(typed(self.name("x"), &self.key_types[0]));
        }
        for (name, ty) in [("time", Type::Number(NumberType::TIME)), ("blob", Type::Json)] {
            if self.is_wide {
                variables.push(typed(name.to_owned(), &ty));
                parameters.push(typed(format!("first_{name}"), &ty));
            }
        }
        let (declared, assignments, scope) = self.scoped(|this| {
            this.scope.reach = Reach::Constants;
            this.scope.values.extend(parameters.clone());
            this.scope.risk /= 5;
            let declared = [vec![signature(&parameters)], this.parameters(1)].concat();
            let assignments: Vec<_> =
                variables.iter().filter_map(|variable| this.declare_variable(variable)).collect();
            (declared, assignments, this.scope.clone())
        });
        let is_key = |variable: &&Typed| self.source.contains(&format!("#[key] var {}:", variable.text));
        self.scope.places = variables.iter().filter(|variable| !is_key(variable)).cloned().collect();
        if self.is_open {
            variables.extend(self.declare_accounts());
        }
        self.scope.values.extend(variables.clone());

        self.step = Transition { role: "agent".to_owned(), ..Transition::default() };
        let body = self.scoped(|this| {
            (this.scope.values, this.scope.risk) = ([variables, scope.values].concat(), scope.risk);
            this.scope.reach = Reach::Queries;
            let extra = if this.chance(20) { this.statements(1, 1, 1) } else { String::new() };
            format!("{}\n{extra}\n{}", assignments.join("\n"), this.goto(Some(0)))
        });
        let declared: Vec<_> = declared.into_iter().filter(|text| !text.is_empty()).collect();
        let head = format!("start{} -> {}", bracketed(&declared.join(", ")), self.targets());
        self.emit(&format!("{head} {{\n{}\n}}", indented(&body)));
        self.step = Transition::default();
    }

    /// Gives the assignment that `start` owes it, if any.
    fn declare_variable(&mut self, Typed { text, ty }: &Typed) -> Option<String> {
        let hidden = if self.chance(10) { "#[hidden] " } else { "" };
        if let Some(initial) = self.chance(70).then(|| self.literal(ty)).flatten() {
            let shared = self.sharing();
            self.emit(&format!("{hidden}{shared}var {text}: {ty} = {initial};"));
            return None;
        }
        let is_scalar =
            matches!(ty.base(), Type::Text(_) | Type::Number(NumberType { unit: Unit::INTEGER, .. }));
        let is_key =
            is_scalar && !self.source.contains("#[key]") && self.chance(if self.shares { 80 } else { 20 });
        self.emit(&format!("{}var {text}: {ty};", if is_key { "#[key] " } else { hidden }));
        Some(format!("{text} = {};", self.expression(ty, 1)))
    }

    /// Declares parameters and brings them into scope. Most have the type of something that they can go into.
    fn parameters(&mut self, most: usize) -> Vec<String> {
        let mut room = if self.is_finite() { MOST_ARGUMENT_LISTS } else { f64::INFINITY };
        let declared = self.several(0, most, |this| {
            let related = this.random.one_of(&this.scope.places).filter(|_| this.chance(70));
            let related = related.map(|place| place.ty.item().filter(|_| this.chance(70)).unwrap_or(&place.ty).clone());
            let related = this.key_or_amount().or(related);
            let ty = Some(related.unwrap_or_else(|| this.ty(8.0))).filter(|ty| value_count(ty) <= room)?;
            room /= value_count(&ty);
            let is_offer = |offer: &Type| {
                matches!(offer.base(), Type::List { item, .. } | Type::Set(item) if item.fits_in(&ty))
            };
            let choices = this.chance(35).then(|| this.chain(2, &is_offer)).flatten();
            let choices = choices.map_or(String::new(), |choices| format!(" in {}", choices.text));
            Some(format!("{}: {ty}{choices}", this.bind(&ty)))
        });
        declared.into_iter().flatten().collect()
    }

    /// Every state gets a way in, and every state that is not final a way out.
    fn declare_transitions(&mut self) {
        let live = self.states.iter().filter(|state| !state.is_final).count();
        for target in 1..self.states.len() {
            let source = self.random.below(target);
            self.declare_transition(source, Some(target), live);
        }
        for round in 0..live + 1 + self.random.below(2) {
            let source = if round < live { round } else { self.random.below(live) };
            let target = self.chance(50).then(|| self.random.below(live));
            self.declare_transition(source, target, live);
        }
    }

    fn declare_transition(&mut self, source: usize, target: Option<usize>, live: usize) {
        let other = self.random.below(live);
        let (sources, written) = match self.random.below(8) {
            0 => ((0..live).collect(), "any".to_owned()),
            1 | 2 if other != source => (vec![source, other], format!("S{source} | S{other}")),
            _ => (vec![source], format!("S{source}")),
        };
        let is_timer = self.chance(12);
        let role = if is_timer { "host" } else { self.random.pick(&ROLES) };
        let fields = self.shared_fields(&sources);
        self.step = Transition { sources, role: role.to_owned(), is_timer, ..Transition::default() };
        let (parameters, needs, body) = self.scoped(|this| {
            this.scope.reach = Reach::Queries;
            this.scope.values.extend(fields.clone());
            this.scope.places.extend(fields);
            let outer_names = this.scope.values.len();
            this.scope.is_in_header = true;
            let mut parameters = this.parameters(if is_timer { 0 } else { 2 });
            if this.is_wide && role == "user" {
                parameters.push(format!("{}: Secret", this.bind(&Type::Secret)));
            }
            let needs = if this.chance(8) { format!(" needs {}", this.claim()) } else { String::new() };
            this.scope.is_in_header = false;
            let intake = this.intake(outer_names);
            let booking = (this.is_open && this.chance(65)).then(|| this.change_account()).flatten();
            let rest = if booking.is_some() { this.statements(0, 1, 2) } else { this.statements(1, 2, 2) };
            let statements = format!("{intake}\n{}\n{rest}", booking.unwrap_or_default());
            let ending = this.goto(target);
            let is_implied = this.step.targets.len() == 1 && !ending.contains('{');
            (parameters, needs, if is_implied { statements } else { format!("{statements}\n{ending}") })
        });
        let (name, parameters, targets) = (self.name("t"), bracketed(&parameters.join(", ")), self.targets());
        let by = if is_timer {
            format!("after {}", self.random.pick(&["1ms", "30s", "24h"]))
        } else {
            format!("by {role}")
        };
        self.emit(&format!(
            "transition {name}{parameters}: {written} -> {targets} {by}{needs} {{\n{}\n}}",
            indented(&body)
        ));
        self.step = Transition::default();
    }

    pub(super) fn shared_fields(&self, states: &[usize]) -> Vec<Typed> {
        let is_in = |field: &Typed, state: usize| {
            self.states[state].fields.iter().any(|(own, _)| own.text == field.text)
        };
        let fields = self.states[states[0]].fields.iter().map(|(field, _)| field.clone());
        fields.filter(|field| states.iter().all(|&state| is_in(field, state))).collect()
    }

    fn targets(&self) -> String {
        let spell = |target: &Option<usize>| target.map_or("self".to_owned(), |state| format!("S{state}"));
        self.step.targets.iter().map(spell).collect::<Vec<_>>().join(" | ")
    }
}

fn signature(parameters: &[Typed]) -> String {
    parameters
        .iter()
        .map(|parameter| format!("{}: {}", parameter.text, parameter.ty))
        .collect::<Vec<_>>()
        .join(", ")
}
