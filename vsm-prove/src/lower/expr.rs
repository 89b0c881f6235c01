//! Expressions and patterns.

use vsm_core::Type;
use vsm_core::model::{
    Arithmetic, Arm, Comparison, Expr, ExprKind, LocalId, Logic, Pattern, PropId, StateId, Template,
};
use vsm_core::types::TextType;
use vsm_logic::{Formula, Term};

use super::lowering::{Cell, Lowering};
use super::symbolic::{Symbolic, is_at, within};

impl Lowering<'_> {
    pub fn value(&mut self, expr: &Expr) -> Symbolic {
        // Past the budget the whole system is thrown away, so anything will do.
        if !self.charge() {
            return Symbolic::Absent;
        }
        match &expr.kind {
            ExprKind::Literal(value) => self.constant(value, &expr.ty),
            ExprKind::Constant(id) => self.constant(&self.machine[*id].value, &self.machine[*id].ty),
            ExprKind::Variable(id) => self.read(Cell::Variable(*id)),
            ExprKind::Field(id) => self.read(Cell::Field(*id)),
            ExprKind::Local(id) => self.read(Cell::Local(*id)),
            ExprKind::Old(operand) => {
                let now = std::mem::replace(&mut self.now, self.before.clone());
                let value = self.value(operand);
                self.now = now;
                value
            }
            ExprKind::Widen(operand) => {
                let value = self.value(operand);
                self.widen(&value, &operand.ty, &expr.ty)
            }
            ExprKind::Fit(operand) => {
                let value = self.value(operand);
                let fits = self.fits(&value, &expr.ty);
                self.demand_in_range(fits);
                if self.encoding.extent.outlines(&expr.ty) { value } else { self.unrolled(value, &expr.ty) }
            }
            ExprKind::Not(operand) => Symbolic::Bool(!self.truth(operand)),
            ExprKind::Negate(operand) | ExprKind::Abs(operand) => {
                let number = self.number(operand);
                let negated = self.terms.neg(number);
                let is_abs = matches!(expr.kind, ExprKind::Abs(_));
                let flips = if is_abs { self.terms.lt(number, negated) } else { Formula::TRUE };
                Symbolic::Number(self.terms.select(flips, negated, number))
            }
            ExprKind::Logic(logic, left, right) => Symbolic::Bool(self.logic(*logic, left, right)),
            ExprKind::Arithmetic(operator, left, right) => {
                Symbolic::Number(self.arithmetic(*operator, left, right))
            }
            ExprKind::Compare(comparison, left, right) => {
                Symbolic::Bool(self.compare(*comparison, left, right))
            }
            ExprKind::Is(operand, variants) => {
                let position = self.number(operand);
                Symbolic::Bool(self.is_among(position, variants.iter().copied()))
            }
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.truth(condition);
                let then = self.only_if(condition, |this| this.value(then));
                let otherwise = self.only_if(!condition, |this| this.value(otherwise));
                Symbolic::select(&mut self.terms, condition, &then, &otherwise)
            }
            ExprKind::Match(subject, arms) => {
                let mut cases = Vec::new();
                self.each_arm(subject, arms, |this, is_taken, body| {
                    cases.push((is_taken, this.only_if(is_taken, |this| this.value(body))));
                });
                Symbolic::first_of(&mut self.terms, &cases)
            }
            ExprKind::Block(lets, value) => {
                for (local, bound) in lets {
                    let bound = self.value(bound);
                    self.bindings.insert(*local, bound);
                }
                self.value(value)
            }
            ExprKind::Struct(fields) => {
                let value = Symbolic::record(self.values(fields));
                let holds = self.satisfies_refinements(&value, expr.ty.base());
                self.demand_in_range(holds);
                value
            }
            ExprKind::Variant(position, fields) => {
                let fields = self.values(fields);
                Symbolic::variant(&mut self.terms, *position, fields)
            }
            ExprKind::Some(held) => Symbolic::some(self.value(held)),
            ExprKind::List(items) => {
                let items = self.values(items);
                Symbolic::list(&mut self.terms, items)
            }
            ExprKind::Set(members) => {
                let members = self.values(members);
                self.with_members(&Symbolic::Absent, &expr.ty, &members, true)
            }
            ExprKind::Repeat(value) => {
                let count = expr.ty.map_key().and_then(Type::key_count).unwrap_or(0);
                Symbolic::record(vec![self.value(value); count])
            }
            ExprKind::Range { start, end, inclusive } => self.range(start, end, *inclusive, &expr.ty),
            ExprKind::Member(whole, position) => self.value(whole).part(*position).clone(),
            ExprKind::Index(collection, index) => {
                let (items, key) = (self.value(collection), self.value(index));
                let cases = self.existing(&items, &collection.ty, &key);
                Symbolic::first_of(&mut self.terms, &cases)
            }
            ExprKind::Method(method, receiver, argument) => {
                self.method(*method, receiver, argument.as_deref())
            }
            ExprKind::Fold { fold, collection, item, body } => {
                self.fold(*fold, collection, *item, body, &expr.ty)
            }
            ExprKind::Matches(text, pattern) => {
                let text = self.value(text);
                Symbolic::Bool(self.matches_pattern(&text, pattern))
            }
            ExprKind::Apply(builtin, arguments) => self.apply(builtin, arguments, &expr.ty),
            ExprKind::Entry(variable, key) => self.entry(*variable, key).1,
            ExprKind::Every(every) => Symbolic::Bool(self.every(every)),
            ExprKind::Total(id) => self.read(Cell::Total(id.index())),
            ExprKind::Tally(measure, tally) => {
                let tally = self.value(tally);
                self.measure(*measure, &tally)
            }
            ExprKind::Call(id, arguments) => {
                let (function, arguments) = (&self.machine[*id], self.values(arguments));
                self.bindings.extend(function.parameters.iter().copied().zip(arguments));
                self.value(&function.body)
            }
            ExprKind::Query(query, arguments) => self.query(*query, arguments),
            ExprKind::At(states) => Symbolic::Bool(self.is_in(states)),
            ExprKind::Established(prop, arguments) => {
                Symbolic::Bool(self.established(*prop, arguments.as_deref().unwrap_or_default()))
            }
            ExprKind::Now => self.inputs.now.map_or(Symbolic::Absent, Symbolic::Number),
            ExprKind::Caller => {
                let caller = self.inputs.caller.take();
                let caller = caller.unwrap_or_else(|| self.input("caller()", &Type::Text(TextType::ANY)));
                self.inputs.caller.insert(caller).clone()
            }
            ExprKind::Confirmed(role) => self.read(Cell::Confirmed(*role)),
        }
    }

    pub fn truth(&mut self, expr: &Expr) -> Formula {
        self.value(expr).truth()
    }

    pub fn number(&mut self, expr: &Expr) -> Term {
        self.value(expr).term(&mut self.terms)
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Vec<Symbolic> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    /// What a message says does not matter, but working it out can fault or ask a query.
    pub fn render(&mut self, template: &Template) -> Symbolic {
        template.values().for_each(|expr| drop(self.value(expr)));
        Symbolic::Absent
    }

    pub fn is_in(&mut self, states: &[StateId]) -> Formula {
        self.now.at.map_or(Formula::FALSE, |at| self.is_among(at, states.iter().map(|state| state.index())))
    }

    fn is_among(&mut self, term: Term, positions: impl Iterator<Item = usize>) -> Formula {
        let cases: Vec<_> = positions.map(|position| is_at(&mut self.terms, term, position)).collect();
        self.terms.any(cases)
    }

    fn logic(&mut self, logic: Logic, left: &Expr, right: &Expr) -> Formula {
        let left = self.truth(left);
        let goes_on = left.negated_if(logic == Logic::Or);
        let right = self.only_if(goes_on, |this| this.value(right)).truth();
        if logic == Logic::And { self.terms.and(left, right) } else { self.terms.implies(goes_on, right) }
    }

    fn arithmetic(&mut self, operator: Arithmetic, left: &Expr, right: &Expr) -> Term {
        let (a, b) = (self.number(left), self.number(right));
        if matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) {
            let is_zero = is_at(&mut self.terms, b, 0);
            self.demand_in_range(!is_zero);
        }
        match operator {
            Arithmetic::Add => self.terms.add(a, b),
            Arithmetic::Subtract => self.terms.sub(a, b),
            Arithmetic::Multiply => self.terms.mul(a, b),
            Arithmetic::Divide => self.terms.div(a, b),
            Arithmetic::Remainder => self.terms.rem(a, b),
            Arithmetic::Min | Arithmetic::Max => {
                let takes_first = self.terms.le(a, b).negated_if(operator == Arithmetic::Max);
                self.terms.select(takes_first, a, b)
            }
        }
    }

    fn compare(&mut self, comparison: Comparison, left: &Expr, right: &Expr) -> Formula {
        let (left, right) = (self.value(left), self.value(right));
        let (a, b) = (left.term(&mut self.terms), right.term(&mut self.terms));
        match comparison {
            Comparison::Equal => left.equals(&mut self.terms, &right),
            Comparison::NotEqual => !left.equals(&mut self.terms, &right),
            Comparison::Less => self.terms.lt(a, b),
            Comparison::AtMost => self.terms.le(a, b),
            Comparison::Greater => self.terms.lt(b, a),
            Comparison::AtLeast => self.terms.le(b, a),
        }
    }

    fn established(&mut self, prop: PropId, arguments: &[Expr]) -> Formula {
        let held = self.read(Cell::Prop(prop));
        let mut conditions = vec![held.truth()];
        for (position, (argument, field)) in arguments.iter().zip(&self.machine[prop].parameters).enumerate()
        {
            let asked = self.value(argument);
            let stored = self.widen(held.part(0).part(position), &field.ty, &argument.ty);
            conditions.push(stored.equals(&mut self.terms, &asked));
        }
        self.terms.all(conditions)
    }

    /// Calls `visit` for each arm, with its bindings in place and the condition under which it is taken.
    pub fn each_arm<Body>(
        &mut self,
        subject: &Expr,
        arms: &[Arm<Body>],
        mut visit: impl FnMut(&mut Self, Formula, &Body),
    ) {
        let value = self.value(subject);
        let mut is_open = Formula::TRUE;
        for (index, arm) in arms.iter().enumerate() {
            let matches = self.bind_pattern(&arm.pattern, &value, &subject.ty);
            let is_last = index + 1 == arms.len() && arm.guard.is_none();
            let mut is_taken = if is_last { is_open } else { self.terms.and(is_open, matches) };
            if let Some(guard) = &arm.guard {
                let passes = self.only_if(is_taken, |this| this.value(guard)).truth();
                is_taken = self.terms.and(is_taken, passes);
            }
            visit(self, is_taken, &arm.body);
            is_open = self.terms.and(is_open, !is_taken);
        }
    }

    /// Binds the pattern's names, and gives the condition under which it matches.
    pub fn bind_pattern(&mut self, pattern: &Pattern, value: &Symbolic, ty: &Type) -> Formula {
        let mut bound = Vec::new();
        let matches = self.matches(pattern, value, ty, &mut bound);
        bound.into_iter().for_each(|(local, value)| self.bind(local, value));
        matches
    }

    fn matches(
        &mut self,
        pattern: &Pattern,
        value: &Symbolic,
        ty: &Type,
        bound: &mut Vec<(LocalId, Symbolic)>,
    ) -> Formula {
        let (head, parts, record, fields) = match (pattern, ty.base()) {
            (Pattern::Bind(local), _) => {
                bound.push((*local, value.clone()));
                return Formula::TRUE;
            }
            (Pattern::Literal(literal), _) => {
                return self.constant(literal, ty).equals(&mut self.terms, value);
            }
            (Pattern::Range(min, max), _) => {
                let number = value.term(&mut self.terms);
                return within(&mut self.terms, number, *min, *max);
            }
            (Pattern::Or(alternatives), _) => return self.matches_any(alternatives, value, ty, bound),
            (Pattern::Some(inner), _) => {
                let inside = self.matches(inner, value.part(0), ty.item().unwrap_or(&Type::Never), bound);
                return self.terms.and(value.truth(), inside);
            }
            (Pattern::Variant(position, parts), Type::Enum(declared)) => {
                let chosen = value.term(&mut self.terms);
                let is_chosen = is_at(&mut self.terms, chosen, *position);
                (is_chosen, parts, value.part(*position), &declared.variants[*position].fields)
            }
            (Pattern::Struct(parts), Type::Struct(declared)) => {
                (Formula::TRUE, parts, value, &declared.fields)
            }
            // Only a subject that has no values lacks its pattern's shape.
            (Pattern::Any | Pattern::Variant(..) | Pattern::Struct(_), _) => return Formula::TRUE,
        };
        let inside =
            parts.iter().map(|(at, inner)| self.matches(inner, record.part(*at), &fields[*at].ty, bound));
        let conditions: Vec<_> = inside.chain([head]).collect();
        self.terms.all(conditions)
    }

    fn matches_any(
        &mut self,
        alternatives: &[Pattern],
        value: &Symbolic,
        ty: &Type,
        bound: &mut Vec<(LocalId, Symbolic)>,
    ) -> Formula {
        let (mut conditions, mut merged) = (Vec::new(), std::collections::BTreeMap::new());
        for alternative in alternatives.iter().rev() {
            let mut own = Vec::new();
            let matches = self.matches(alternative, value, ty, &mut own);
            for (local, value) in own {
                let later = merged.entry(local).or_insert(Symbolic::Absent);
                *later = Symbolic::select(&mut self.terms, matches, &value, later);
            }
            conditions.push(matches);
        }
        bound.extend(merged);
        self.terms.any(conditions)
    }
}
