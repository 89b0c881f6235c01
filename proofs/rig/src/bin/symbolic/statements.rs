//! Statements, branches and calls. Both arms of a branch are executed, and their results merged.

use syn::punctuated::Punctuated;
use syn::{Block, Expr, ExprCall, FnArg, Macro, Pat, Stmt, Token};

use crate::script::Term;
use crate::value::Value;
use crate::{Executor, last_name, unsupported};

impl Executor<'_> {
    pub fn block(&mut self, block: &Block) -> Value {
        block.stmts.iter().fold(Value::Nothing, |_, each| {
            if self.path == Term::FALSE { Value::Nothing } else { self.statement(each) }
        })
    }

    fn statement(&mut self, statement: &Stmt) -> Value {
        match statement {
            Stmt::Expr(expr, None) => return self.value(expr),
            Stmt::Expr(expr, _) => drop(self.value(expr)),
            Stmt::Macro(it) => drop(self.expand(&it.mac)),
            Stmt::Local(syn::Local { pat: Pat::Type(typed), .. }) => {
                let value = self.any(&typed.ty, None);
                self.matches(&typed.pat, &value);
            }
            Stmt::Local(syn::Local { pat, init: Some(init), .. }) => {
                let value = self.value(&init.expr);
                let matches = self.matches(pat, &value);
                if let Some((_, otherwise)) = &init.diverge {
                    self.branch(matches, |_| Value::Nothing, |this| this.value(otherwise));
                }
            }
            _ => unsupported(statement),
        }
        Value::Nothing
    }

    /// Binds the pattern's names too. No generated function uses a name for two things at once.
    pub fn matches(&mut self, pattern: &Pat, value: &Value) -> Term {
        match pattern {
            Pat::Wild(_) => Term::TRUE,
            Pat::Ident(it) => match self.items.constants.get(&it.ident.to_string()) {
                _ if matches!(value, Value::Nothing) => Term::TRUE,
                Some(constant) => {
                    let constant = self.value(constant).term();
                    self.script.equals(value.term(), constant)
                }
                None => {
                    self.locals.insert(it.ident.to_string(), value.clone());
                    Term::TRUE
                }
            },
            Pat::Path(it) => value.is(&last_name(&it.path)),
            Pat::TupleStruct(it) => {
                let name = last_name(&it.path);
                let inside = self.matches(&it.elems[0], &value.part(&name));
                self.script.and(value.is(&name), inside)
            }
            _ => unsupported(pattern),
        }
    }

    pub fn branch(
        &mut self,
        condition: Term,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let (path, locals, opposite) = (self.path, self.locals.clone(), self.script.not(condition));
        let entries = [condition, opposite].map(|each| self.script.and(path, each));
        self.path = entries[0];
        let first = if self.path == Term::FALSE { Value::Nothing } else { then(self) };
        let first_path = std::mem::replace(&mut self.path, entries[1]);
        let first_locals = std::mem::replace(&mut self.locals, locals);
        let second = if self.path == Term::FALSE { Value::Nothing } else { otherwise(self) };
        for (name, local) in self.locals.iter_mut().filter(|_| first_path != Term::FALSE) {
            *local =
                Value::select(&mut self.script, condition, first_locals.get(name).unwrap_or(local), local);
        }
        self.path =
            if [first_path, self.path] == entries { path } else { self.script.or(first_path, self.path) };
        Value::select(&mut self.script, condition, &first, &second)
    }

    pub fn arms(&mut self, subject: &Value, arms: &[syn::Arm]) -> Value {
        let Some((arm, later)) = arms.split_first() else { return Value::Nothing };
        let matches = self.matches(&arm.pat, subject);
        self.branch(matches, |this| this.value(&arm.body), |this| this.arms(subject, later))
    }

    pub fn leave(&mut self, value: Value) -> Value {
        self.returns.push((std::mem::replace(&mut self.path, Term::FALSE), value));
        Value::Nothing
    }

    pub fn call(&mut self, call: &ExprCall) -> Value {
        let Expr::Path(callee) = &*call.func else { unsupported(call) };
        let (name, arguments) =
            (last_name(&callee.path), Vec::from_iter(call.args.iter().map(|it| self.value(it))));
        if callee.path.segments[0].ident == "kani" && name == "assume" {
            self.path = self.script.and(self.path, arguments[0].term());
            return Value::Nothing;
        }
        let Some(function) = self.items.functions.get(&name) else {
            return Value::variant(&name, arguments[0].clone());
        };
        let outer = (self.path, std::mem::take(&mut self.locals), std::mem::take(&mut self.returns));
        for (parameter, argument) in function.sig.inputs.iter().zip(&arguments) {
            let FnArg::Typed(parameter) = parameter else { unsupported(parameter) };
            self.matches(&parameter.pat, argument);
        }
        let last = self.block(&function.block);
        let result = (self.returns.iter().rev())
            .fold(last, |later, (path, value)| Value::select(&mut self.script, *path, value, &later));
        (self.path, self.locals, self.returns) = outer;
        result
    }

    pub fn expand(&mut self, call: &Macro) -> Value {
        let first_argument = || match call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated) {
            Ok(arguments) => arguments[0].clone(),
            Err(_) => unsupported(call),
        };
        match last_name(&call.path).as_str() {
            "panic" | "unreachable" => self.assert(Term::FALSE),
            "assert" => {
                let holds = self.value(&first_argument()).term();
                self.assert(holds);
            }
            "cover" => {
                let is_met = self.value(&first_argument()).term();
                self.covers = self.script.and(self.path, is_met);
            }
            "matches" if call.tokens.to_string().replace(' ', "").ends_with(",Step::Commit(_)") => {
                return Value::Scalar(self.value(&first_argument()).is("Commit"));
            }
            _ => unsupported(call),
        }
        Value::Nothing
    }
}
