//! Statements, and the changes that they make.

use vsm_core::Type;
use vsm_core::model::{Access, Change, Expr, LocalId, Obligation, Place, Stmt, StmtKind, Target};
use vsm_prove::lower::Cell;

use super::Translator;
use super::collections::is_key;
use super::patterns::Bound;
use super::value::{Flat, entry};
use crate::code::{Code, Kind, Operator, Statement};
use crate::model::Origin;

impl Translator<'_> {
    pub fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if !self.frame.has_ended {
                self.stmt(stmt);
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Let(local, expr) => {
                let value = self.value(expr);
                self.declare_local(*local, &value);
            }
            StmtKind::Require { condition, message } => {
                let passes = self.truth(condition);
                self.require(&passes, |this| this.render(message));
            }
            StmtKind::LetElse { pattern, value, message } => {
                let (subject, mut bound) = (self.shared("subject", value), Bound::new());
                let matches = self.matches(pattern, &subject, &value.ty, &mut bound);
                self.require(&matches, |this| this.render(message));
                bound.into_iter().for_each(|(local, value)| self.declare_local(local, &value));
            }
            StmtKind::Change(place, change) => self.change(place, change),
            StmtKind::If(condition, then, otherwise) => {
                let condition = self.truth(condition);
                self.branch(&condition, |this| this.block(then), |this| this.block(otherwise));
            }
            StmtKind::Match(subject, arms) => {
                let value = self.shared("subject", subject);
                self.match_statement(&value, &subject.ty, arms);
            }
            StmtKind::For(local, collection, body) => {
                let collection = self.value(collection);
                let collection = self.snapshot(&format!("each_{}", self.machine[*local].name), &collection);
                for (is_there, item) in self.entries(&collection) {
                    self.frame.bindings.insert(*local, item);
                    self.branch(&is_there, |this| this.block(body), |_| {});
                }
            }
            StmtKind::Establish(prop, arguments) => {
                let values = Flat::Record(self.values(arguments));
                self.write(Cell::Prop(*prop), &Flat::Option(Code::truth(true), Box::new(values)));
            }
            StmtKind::Revoke(prop) => self.revoke(*prop),
            StmtKind::Confirm(role, text) => {
                self.render(text);
                let agrees = self.input(Origin::Agreement, "person_agrees", &Type::Bool).truth();
                self.require(&agrees, |_| {});
                let confirmed = self.read(Cell::Confirmed(*role)).code();
                self.assign(confirmed, Code::truth(true));
            }
            StmtKind::Run { effect, arguments, result, catch } => {
                self.run(*effect, arguments, *result, catch.as_ref());
            }
            StmtKind::Reply(expr) => drop(self.value(expr)),
            StmtKind::PassOn(_) => {}
            StmtKind::Assert(obligation) => self.oblige(obligation),
            StmtKind::Goto(target, fields) => self.goto(*target, fields),
        }
    }

    pub fn oblige(&mut self, obligation: &Obligation) {
        let holds = self.truth(&obligation.condition);
        self.demand(&holds, Some(obligation.property));
    }

    /// Binds a local for the statements that follow.
    pub fn declare_local(&mut self, local: LocalId, value: &Flat) {
        let declared = &self.machine[local];
        // A struct that has just been built stays in parts, so that a query about one keeps its spelling.
        let is_whole =
            matches!(value, Flat::Scalar(_) | Flat::Stored(..) | Flat::Text { .. } | Flat::Variant(..));
        let bound = if declared.is_mutable {
            let (name, value) =
                (self.frame.names.claim_local(&declared.name), self.construct(value, &declared.ty));
            self.emit(Statement::Let { name: name.clone(), is_mutable: true, value });
            Flat::at(&declared.ty, |range| Code::mutable(&name, range))
        } else if is_whole {
            let ty = if let Flat::Stored(_, stored) = value { stored } else { &declared.ty };
            let built = self.construct(value, ty);
            let name = self.declare(&declared.name, built).kind.clone();
            Flat::at(ty, |range| Code::new(name, range))
        } else {
            self.snapshot(&declared.name, value)
        };
        self.frame.bindings.insert(local, bound);
    }

    fn goto(&mut self, target: Target, fields: &[Expr]) {
        if let Target::State(state) = target {
            let mut writes = Vec::new();
            for (shared, value) in self.machine[state].fields.iter().zip(self.values(fields)) {
                let mut value = self.construct(&value, &shared.field.ty);
                // The fields are assigned one by one, but each reads the others as they were.
                if writes.iter().any(|(earlier, own)| earlier != own && value.mentions(earlier)) {
                    value = self.declare(&shared.field.name, value);
                }
                writes.push((self.read(Cell::Field(shared.id)).code(), value));
            }
            writes.into_iter().for_each(|(place, value)| self.assign(place, value));
            let (place, state) = (self.state(), self.state_constant(state));
            self.assign(place, state);
            let now = self.read(Cell::Clock);
            self.write(Cell::Entered, &now);
        }
        let data = Code::new(Kind::Local("s".to_owned()), None);
        self.emit(Statement::Return(Code::call("Step::Commit", vec![data])));
    }

    fn change(&mut self, place: &Place, change: &Change) {
        let operand = change.operand().map_or(Flat::Absent, |operand| self.value(operand));
        let mut ty = self.type_of(place.root.into());
        let (mut part, mut holders) = (self.read(place.root.into()), Vec::new());
        for access in &place.path {
            holders.push((part.clone(), ty.clone()));
            (part, ty) = match (access, ty.base()) {
                (Access::Member(at), Type::Struct(declared)) => {
                    (self.open(&part).part(*at), declared.fields[*at].ty.clone())
                }
                (Access::Index(index), _) => {
                    let key = self.value(index);
                    let key = self.snapshot("index", &key).code();
                    let (exists, item) = self.lookup(&part, &ty, &key);
                    self.demand_in_range(&exists);
                    (item, ty.item().cloned().unwrap_or(Type::Never))
                }
                (Access::Entry(key), _) => return drop(self.refuse(key, "a key of an open collection")),
                (Access::Member(_), _) => return,
            };
        }
        match (change, ty.base()) {
            (Change::Assign(_), _) => {
                let value = self.construct(&operand, &ty);
                self.assign(part.code(), value);
            }
            (Change::Clear, Type::Set(_)) => {
                let empty = self.construct(&Flat::Absent, &ty);
                self.assign(part.code(), empty);
            }
            (_, Type::Set(keys)) => {
                let key = self.share_code("member", operand.code());
                let (member, is_in) =
                    (entry(&part.code(), keys, &key, &Type::Bool), matches!(change, Change::Insert(_)));
                self.branch(
                    &is_key(&key, keys),
                    |this| this.assign(member.code(), Code::truth(is_in)),
                    |_| {},
                );
            }
            _ => self.change_list(&part, &ty, change, &operand),
        }
        holders.extend((!matches!(change, Change::Assign(_))).then_some((part, ty)));
        for (holder, ty) in holders.iter().rev() {
            let holds = self.satisfies_refinements(holder, ty);
            self.demand_in_range(&holds);
        }
    }

    fn change_list(&mut self, list: &Flat, ty: &Type, change: &Change, operand: &Flat) {
        let Type::List { item, min, max } = ty.base() else { return };
        let ((length, items), one) = (self.packed(list), Code::number(1));
        let new_length = match change {
            Change::Push(_) => {
                self.demand_in_range(&length.is_below(&Code::position(*max)));
                let end = Flat::item(&list.code().field("items", None), &length, *max, item);
                let value = self.construct(operand, item);
                self.assign(end.code(), value);
                length.add(&one)
            }
            Change::RemoveAt(_) => {
                let index = self.snapshot("index", operand).code();
                let (exists, _) = self.lookup(list, ty, &index);
                self.demand_in_range(&if *min == 0 { exists } else { exists.and(&length.exceeds(*min)) });
                for (at, pair) in items.windows(2).enumerate() {
                    let moves = index.compare(Operator::AtMost, &Code::position(at));
                    self.branch(&moves, |this| this.assign(pair[0].code(), pair[1].code()), |_| {});
                }
                length.subtract(&one)
            }
            _ => {
                self.demand_in_range(&Code::truth(*min == 0));
                Code::number(0)
            }
        };
        self.assign(length, new_length);
    }
}
