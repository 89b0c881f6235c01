//! Expressions. But for [helpers](super::helpers), functions are written out where they are called.

use vsm_core::Type;
use vsm_core::model::{Arithmetic, Comparison, Expr, ExprKind, LocalId, Logic, PropId, Template};
use vsm_core::types::TextType;
use vsm_prove::lower::Cell;

use super::Translator;
use super::value::Flat;
use crate::code::{Code, Operator};
use crate::model::Origin;

impl Translator<'_> {
    pub fn value(&mut self, expr: &Expr) -> Flat {
        // Past the limit the whole model is thrown away, so anything will do.
        if !self.spend(1) {
            return Flat::Absent;
        }
        match &expr.kind {
            ExprKind::Literal(value) => self.constant(value, &expr.ty),
            ExprKind::Constant(id) => self.authors_constant(*id),
            ExprKind::Variable(id) => self.read(Cell::Variable(*id)),
            ExprKind::Field(id) => self.read(Cell::Field(*id)),
            ExprKind::Local(id) => self.read(Cell::Local(*id)),
            ExprKind::Old(operand) => {
                let now = self.frame.data.replace(super::data::before());
                let value = self.value(operand);
                self.frame.data = now;
                value
            }
            ExprKind::Widen(operand) => {
                let value = self.value(operand);
                self.widen(&value, &operand.ty, &expr.ty)
            }
            ExprKind::Fit(operand) => {
                let value = self.shared("value", operand);
                let fits = self.fits(&value, &expr.ty);
                self.demand_in_range(&fits);
                value
            }
            ExprKind::Not(operand) => Flat::Scalar(self.truth(operand).not()),
            ExprKind::Negate(operand) => Flat::Scalar(self.number(operand).negate()),
            ExprKind::Abs(operand) => Flat::Scalar(self.shared("operand", operand).code().abs()),
            ExprKind::Logic(logic, left, right) => {
                let left = self.truth(left);
                let goes_on = if *logic == Logic::Or { left.not() } else { left.clone() };
                let right = self.only_if(&goes_on, right).truth();
                Flat::Scalar(match logic {
                    Logic::And => left.and(&right),
                    Logic::Or => left.or(&right),
                    Logic::Implies => left.implies(&right),
                })
            }
            ExprKind::Arithmetic(operator, left, right) => {
                Flat::Scalar(self.arithmetic(*operator, left, right))
            }
            ExprKind::Compare(comparison, left, right) => {
                Flat::Scalar(self.compare(*comparison, left, right))
            }
            ExprKind::Is(operand, variants) => {
                let position = self.number(operand);
                let Type::Enum(declared) = operand.ty.base() else { return Flat::Absent };
                let position = self.share_code("variant", position);
                Flat::Scalar(Code::any(
                    variants.iter().map(|&at| position.equals(&self.variant_constant(declared, at))),
                ))
            }
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.shared("condition", condition).truth();
                let (then, otherwise) =
                    (self.only_if(&condition, then), self.only_if(&condition.not(), otherwise));
                self.select(&condition, &then, &otherwise)
            }
            ExprKind::Match(subject, arms) => {
                let value = self.shared("subject", subject);
                self.match_value(&value, &subject.ty, arms)
            }
            ExprKind::Block(lets, value) => {
                for (local, bound) in lets {
                    let bound = self.value(bound);
                    self.bind(*local, &bound);
                }
                self.value(value)
            }
            ExprKind::Struct(fields) => {
                let mut value = Flat::Record(self.values(fields));
                if !expr.ty.base().refinements().is_empty() {
                    value = self.share("field", &value);
                    let holds = self.satisfies_refinements(&value, expr.ty.base());
                    self.demand_in_range(&holds);
                }
                value
            }
            ExprKind::Variant(position, fields) => {
                let Type::Enum(declared) = expr.ty.base() else { return Flat::Absent };
                let fields = self.values(fields);
                self.variant(declared, *position, fields)
            }
            ExprKind::Some(held) => Flat::Option(Code::truth(true), Box::new(self.value(held))),
            ExprKind::List(items) => Flat::List(Code::position(items.len()), self.values(items)),
            ExprKind::Set(members) => self.set_of(members, &expr.ty),
            ExprKind::Repeat(value) => {
                let count = expr.ty.map_key().and_then(Type::key_count).unwrap_or(0);
                Flat::Record(vec![self.shared("each", value); count])
            }
            ExprKind::Range { start, end, inclusive } => self.range(start, end, *inclusive, &expr.ty),
            ExprKind::Member(whole, position) => self.opened(whole).part(*position),
            ExprKind::Index(collection, index) => {
                let (items, key) = (self.value(collection), self.shared("index", index).code());
                let (exists, item) = self.lookup(&items, &collection.ty, &key);
                self.demand_in_range(&exists);
                item
            }
            ExprKind::Method(method, receiver, argument) => {
                self.method(*method, receiver, argument.as_deref())
            }
            ExprKind::Fold { fold, collection, item, body } => {
                self.fold(*fold, collection, *item, body, &expr.ty)
            }
            ExprKind::Call(id, arguments) => {
                let (function, arguments) = (&self.machine[*id], self.values(arguments));
                if let Some(call) = self.call_helper(*id, &arguments) {
                    return Flat::Scalar(call);
                }
                for (parameter, argument) in function.parameters.iter().zip(arguments) {
                    self.bind(*parameter, &argument);
                }
                self.shared(&function.name, &function.body)
            }
            ExprKind::Query(query, arguments) => self.query(*query, arguments),
            ExprKind::At(states) => Flat::Scalar(self.is_in(states)),
            ExprKind::Established(prop, arguments) => {
                Flat::Scalar(self.established(*prop, arguments.as_deref().unwrap_or_default()))
            }
            ExprKind::Now => self.read(Cell::Clock),
            ExprKind::Caller => self.input(Origin::Caller, "caller", &Type::Text(TextType::ANY)),
            ExprKind::Confirmed(role) => self.read(Cell::Confirmed(*role)),
            ExprKind::Matches(text, pattern) => self.matches_pattern(expr, text, pattern),
            ExprKind::Apply(builtin, arguments) => self.apply(expr, builtin, arguments),
            ExprKind::Entry(..) | ExprKind::Every(_) | ExprKind::Total(_) => {
                self.refuse(expr, "which ranges over open keys")
            }
            ExprKind::Tally(..) => self.refuse(expr, "which reads a tally"),
        }
    }

    pub fn opened(&mut self, expr: &Expr) -> Flat {
        let value = self.value(expr);
        self.open(&value)
    }

    /// For a value that will be used more than once.
    pub fn shared(&mut self, name: &str, expr: &Expr) -> Flat {
        let value = self.value(expr);
        self.share(name, &value)
    }

    pub fn truth(&mut self, expr: &Expr) -> Code {
        self.opened(expr).truth()
    }

    pub fn number(&mut self, expr: &Expr) -> Code {
        self.opened(expr).number()
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Vec<Flat> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub fn only_if(&mut self, condition: &Code, expr: &Expr) -> Flat {
        match condition.as_truth() {
            Some(false) => Flat::Absent,
            _ => self.guarded(condition, |this| this.value(expr)),
        }
    }

    /// For the rest of the present expression.
    pub fn bind(&mut self, local: LocalId, value: &Flat) {
        let value = self.share(&self.machine[local].name, value);
        self.frame.bindings.insert(local, value);
    }

    /// What a message says does not matter, but working it out can fault or ask a query.
    pub fn render(&mut self, template: &Template) {
        template.values().for_each(|expr| drop(self.value(expr)));
    }

    fn arithmetic(&mut self, operator: Arithmetic, left: &Expr, right: &Expr) -> Code {
        let (mut a, mut b) = (self.number(left), self.number(right));
        if !matches!(operator, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::Multiply) {
            (a, b) = (self.share_code("left", a), self.share_code("right", b));
        }
        if matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) {
            self.demand_in_range(&b.is_at(0).not());
        }
        match operator {
            Arithmetic::Add => a.add(&b),
            Arithmetic::Subtract => a.subtract(&b),
            Arithmetic::Multiply => a.multiply(&b),
            Arithmetic::Divide => a.divide(&b).0,
            Arithmetic::Remainder => a.divide(&b).1,
            Arithmetic::Min => a.compare(Operator::AtMost, &b).select(&a, &b),
            Arithmetic::Max => a.compare(Operator::AtLeast, &b).select(&a, &b),
        }
    }

    fn compare(&mut self, comparison: Comparison, left: &Expr, right: &Expr) -> Code {
        let (left, right) = (self.value(left), self.value(right));
        let (a, b) = (self.open(&left).number(), self.open(&right).number());
        let order = |operator| a.compare(operator, &b);
        match comparison {
            Comparison::Equal => self.equals(&left, &right),
            Comparison::NotEqual => self.equals(&left, &right).not(),
            Comparison::Less => order(Operator::Less),
            Comparison::AtMost => order(Operator::AtMost),
            Comparison::Greater => order(Operator::Greater),
            Comparison::AtLeast => order(Operator::AtLeast),
        }
    }

    fn established(&mut self, prop: PropId, arguments: &[Expr]) -> Code {
        let (held, parameters) = (self.read(Cell::Prop(prop)), &self.machine[prop].parameters);
        let each = arguments.iter().zip(parameters).enumerate().map(|(position, (argument, field))| {
            let asked = self.value(argument);
            let stored = self.widen(&held.part(0).part(position), &field.ty, &argument.ty);
            self.equals(&stored, &asked)
        });
        held.truth().and(&Code::all(each))
    }
}
