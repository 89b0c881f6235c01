//! Statements, and an effect's contract.

use std::sync::Arc;

use vsm_core::Type;
use vsm_core::model::{
    Access, Catch, Change, Clause, EffectId, Expr, LocalId, Obligation, Place, Root, Stmt, StmtKind, Template,
};
use vsm_core::types::TextType;
use vsm_logic::{Formula, Int};

use super::lowering::{Cell, EffectInput, Ending, Lowering, Shown};
use super::outline::Source;
use super::symbolic::{Symbolic, exceeds, is_at};

impl Lowering<'_> {
    pub fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.path != Formula::FALSE {
                self.stmt(stmt);
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Let(local, expr) => {
                let value = self.value(expr);
                self.bind(*local, value);
            }
            StmtKind::Require { condition, message } => {
                let passes = self.truth(condition);
                self.require(passes, message);
            }
            StmtKind::LetElse { pattern, value, message } => {
                let subject = self.value(value);
                let matches = self.bind_pattern(pattern, &subject, &value.ty);
                self.require(matches, message);
            }
            StmtKind::Change(place, change) => self.change(place, change),
            StmtKind::If(condition, then, otherwise) => {
                let condition = self.truth(condition);
                self.branch(condition, |this| this.block(then), |this| this.block(otherwise));
            }
            StmtKind::Match(subject, arms) => self.each_arm(subject, arms, |this, is_taken, body| {
                this.branch(is_taken, |this| this.block(body), |_| {});
            }),
            StmtKind::For(local, collection, body) => {
                let list = self.value(collection);
                for (is_there, item) in self.unrolled(list, &collection.ty).entries(&mut self.terms) {
                    self.bind(*local, item);
                    self.branch(is_there, |this| this.block(body), |_| {});
                }
            }
            StmtKind::Establish(prop, arguments) => {
                let values = Symbolic::record(self.values(arguments));
                self.write(Cell::Prop(*prop), Symbolic::some(values));
            }
            StmtKind::PassOn(_) => {}
            StmtKind::Revoke(prop) => self.write(Cell::Prop(*prop), Symbolic::none()),
            // Declining only ever ends a run, so whoever is asked is taken to agree.
            StmtKind::Confirm(role, _) => {
                let shown =
                    Shown { role: self.machine.confirmer_name(*role).map(str::to_owned), ..self.shown(stmt) };
                self.inputs.confirms.push(shown);
                self.write(Cell::Confirmed(*role), Symbolic::Bool(Formula::TRUE));
            }
            StmtKind::Run { effect, arguments, result, catch } => {
                self.run(*effect, arguments, *result, catch.as_ref())
            }
            StmtKind::Reply(_) => {
                let shown = self.shown(stmt);
                self.inputs.replies.push(shown);
            }
            StmtKind::Assert(obligation) => self.oblige(obligation),
            StmtKind::Goto(target, fields) => {
                let fields = self.values(fields);
                let path = std::mem::replace(&mut self.path, Formula::FALSE);
                self.endings.push(Ending {
                    path,
                    target: *target,
                    fields,
                    changed: self.now.changed.clone(),
                });
            }
        }
    }

    fn shown(&mut self, stmt: &Stmt) -> Shown {
        let values = stmt.expressions().into_iter().map(|expr| self.value(expr)).collect();
        Shown { statement: stmt.span, role: None, values, is_reached: self.path }
    }

    pub fn oblige(&mut self, obligation: &Obligation) {
        let holds = self.truth(&obligation.condition);
        self.demand(holds, obligation.property);
    }

    fn require(&mut self, passes: Formula, message: &Template) {
        let outer = self.path;
        self.only_if(!passes, |this| this.render(message));
        self.path = self.terms.and(outer, passes);
    }

    fn run(&mut self, id: EffectId, arguments: &[Expr], result: Option<LocalId>, catch: Option<&Catch>) {
        let (effect, arguments) = (&self.machine[id], self.values(arguments));
        self.bindings
            .extend(effect.parameters.iter().map(|parameter| parameter.local).zip(arguments.clone()));
        let outer_range = std::mem::replace(&mut self.range, effect.range);
        for clause in &effect.clauses {
            match clause {
                Clause::Require { condition, message } => {
                    let passes = self.truth(condition);
                    self.require(passes, message);
                }
                Clause::Needs(obligation) | Clause::Spends(_, obligation) => self.oblige(obligation),
            }
        }
        for clause in &effect.clauses {
            if let Clause::Spends(prop, _) = clause {
                self.write(Cell::Prop(*prop), Symbolic::none());
            }
        }

        // Without `catch`, a rejection is a refusal, and an instance in doubt only waits for one of the two.
        let name = &effect.name;
        let is_rejected = catch
            .map_or(Formula::FALSE, |_| self.input(&format!("{name}() is rejected"), &Type::Bool).truth());
        let error = catch.map_or(Symbolic::Absent, |_| self.input("error", &Type::Text(TextType::ANY)));
        let answer =
            effect.result.as_ref().map_or(Symbolic::Absent, |ty| self.input(&format!("{name}()"), ty));
        let is_run = self.path;
        self.inputs.effects.push(EffectInput {
            effect: id,
            arguments: Symbolic::record(arguments),
            is_run,
            is_rejected,
            result: answer.clone(),
            error: error.clone(),
        });
        let succeed = |this: &mut Self| {
            effect.result.iter().for_each(|ty| this.assume_valid(&answer, ty));
            this.block(&effect.then);
            result.into_iter().for_each(|local| this.bind(local, answer.clone()));
        };
        let fail = |this: &mut Self| {
            this.range = outer_range;
            if let Some(catch) = catch {
                this.bind(catch.error, error);
                this.block(&catch.body);
            }
        };
        self.branch(!is_rejected, succeed, fail);
        self.range = outer_range;
    }

    fn change(&mut self, place: &Place, change: &Change) {
        let operand = change.operand().map_or(Symbolic::Absent, |operand| self.value(operand));
        self.note_tally_change(place, change, &operand);
        let ty = match place.root {
            Root::Variable(id) => self.machine[id].field.ty.clone(),
            Root::Field(id) => self.encoding.field_types.get(&id).cloned().unwrap_or(Type::Never),
            Root::Local(id) => self.machine[id].ty.clone(),
        };
        if let (Root::Variable(variable), Some(open)) = (place.root, ty.as_open()) {
            let Some((Access::Entry(key), rest)) = place.path.split_first() else {
                return self.clear_entries(variable);
            };
            let (key, old) = self.entry(variable, key);
            let new = self.edit(&old, &open.value, rest, change, operand);
            return self.write_entry(variable, &key, &old, &new);
        }
        let changed = self.edit(&self.read(place.root.into()), &ty, &place.path, change, operand);
        self.write(place.root.into(), changed);
    }

    fn edit(
        &mut self,
        whole: &Symbolic,
        ty: &Type,
        path: &[Access],
        change: &Change,
        operand: Symbolic,
    ) -> Symbolic {
        let changed = match (path.split_first(), ty.base()) {
            (None, _) if matches!(change, Change::Assign(_)) => return operand,
            (None, Type::Tally(_)) if matches!(change, Change::Clear) => self.empty_tally(ty),
            (None, Type::Tally(_)) => self.add_to_tally(whole, &operand),
            (None, Type::Set(_)) if matches!(change, Change::Clear) => Symbolic::Set(Arc::default()),
            (None, Type::Set(_)) => {
                self.with_members(whole, ty, &[operand], matches!(change, Change::Insert(_)))
            }
            (None, _) => self.edit_list(whole, ty, change, &operand),
            (Some((Access::Member(position), rest)), Type::Struct(declared)) => {
                let mut fields: Vec<_> =
                    (0..declared.fields.len()).map(|at| whole.part(at).clone()).collect();
                fields[*position] =
                    self.edit(whole.part(*position), &declared.fields[*position].ty, rest, change, operand);
                Symbolic::record(fields)
            }
            (Some((Access::Index(index), rest)), Type::List { item, .. } | Type::Map { value: item, .. }) => {
                let key = self.value(index);
                let cases = self.existing(whole, ty, &key);
                let part = Symbolic::first_of(&mut self.terms, &cases);
                let edited = self.edit(&part, item, rest, change, operand);
                let items =
                    cases.iter().map(|(is_named, old)| self.replace_changed(*is_named, &part, &edited, old));
                let items = Arc::new(items.collect());
                if let Symbolic::Outline(outline) = whole {
                    let index = key.term(&mut self.terms);
                    self.derive(outline.length, Source::Replace(whole.clone(), index, edited))
                } else if ty.map_key().is_some() {
                    Symbolic::Record(items)
                } else {
                    Symbolic::List(whole.length(&mut self.terms), items)
                }
            }
            (Some(_), _) => Symbolic::Absent,
        };
        let holds = self.satisfies_refinements(&changed, ty);
        self.demand_in_range(holds);
        changed
    }

    /// `if is_named { edited } else { old }`, where `old` is `part` whenever `is_named` holds. Fields that the
    /// edit left alone stay as they are, which keeps them out of every later question.
    fn replace_changed(
        &mut self,
        is_named: Formula,
        part: &Symbolic,
        edited: &Symbolic,
        old: &Symbolic,
    ) -> Symbolic {
        match (edited, old) {
            _ if edited == part => old.clone(),
            (Symbolic::Record(fields), Symbolic::Record(_)) => Symbolic::record(
                (fields.iter().enumerate())
                    .map(|(at, field)| self.replace_changed(is_named, part.part(at), field, old.part(at)))
                    .collect(),
            ),
            _ => Symbolic::select(&mut self.terms, is_named, edited, old),
        }
    }

    fn edit_list(&mut self, list: &Symbolic, ty: &Type, change: &Change, operand: &Symbolic) -> Symbolic {
        let changed = match (list, change) {
            (Symbolic::Outline(outline), Change::Push(_)) => {
                let length = self.terms.offset(outline.length, Int::ONE);
                self.derive(length, Source::Push(list.clone(), Formula::TRUE, operand.clone()))
            }
            (Symbolic::Outline(outline), Change::RemoveAt(_)) => {
                self.existing(list, ty, operand);
                let (length, index) =
                    (self.terms.offset(outline.length, Int::MINUS_ONE), operand.term(&mut self.terms));
                self.derive(length, Source::Remove(list.clone(), index))
            }
            (_, Change::Push(_) | Change::RemoveAt(_)) => self.edit_items(list, ty, change, operand),
            _ => Symbolic::list(&mut self.terms, Vec::new()),
        };
        let fits = self.is_within_bounds(&changed, ty);
        self.demand_in_range(fits);
        changed
    }

    fn edit_items(&mut self, list: &Symbolic, ty: &Type, change: &Change, operand: &Symbolic) -> Symbolic {
        let (length, items) = list.packed(&mut self.terms);
        let packed = Symbolic::List(length, items.clone());
        let room = if let Type::List { max, .. } = ty.base() { *max } else { 0 };
        match change {
            Change::Push(_) => {
                let pushed = (0..room.min(items.len() + 1)).map(|at| {
                    let is_end = is_at(&mut self.terms, length, at);
                    Symbolic::select(&mut self.terms, is_end, operand, packed.part(at))
                });
                let pushed = Arc::new(pushed.collect());
                Symbolic::List(self.terms.offset(length, Int::ONE), pushed)
            }
            _ => {
                self.existing(&packed, ty, operand);
                let index = operand.term(&mut self.terms);
                let shifted = (1..items.len()).map(|next| {
                    let stays = exceeds(&mut self.terms, index, next - 1);
                    Symbolic::select(&mut self.terms, stays, &items[next - 1], &items[next])
                });
                let shifted = Arc::new(shifted.collect());
                Symbolic::List(self.terms.offset(length, Int::MINUS_ONE), shifted)
            }
        }
    }
}
