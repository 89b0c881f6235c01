//! What a transition checks and does on its way to some of its targets, in the order in which it happens.

use std::collections::{BTreeSet, HashSet};

use vsm_core::model::{
    Arm, Catch, Clause, Comparison, EffectId, Expr, ExprKind, HostCallId, LocalId, Pattern, Root, Stmt,
    StmtKind, Target, Template, Transition,
};
use vsm_core::show::literal;
use vsm_core::{Machine, Span};

use super::pattern::pattern;
use super::quoting::{is_assignment, is_followed_by, names, quote};
use super::{Detail, Line, Tone, template};

struct Outline<'m> {
    machine: &'m Machine,
    transition: &'m Transition,
    targets: &'m [Target],
    detail: Detail,
    depth: usize,
    /// A line with a name gives that name a value. It is left out unless a later line uses the name.
    lines: Vec<(Line, Option<String>)>,
    /// The names whose values a `goto` carries into a state.
    carried: HashSet<String>,
    /// Where the compiler keeps the last effect's result, until a `let` names it.
    result: Option<LocalId>,
    /// The names given to the results of effects.
    results: Vec<&'m str>,
    /// The shared variables that these paths change.
    shared: BTreeSet<&'m str>,
}

/// One branch of an `if`, a `match` or a `catch`.
struct Branch<'m> {
    /// Its condition, after `when` or `if`.
    condition: String,
    block: &'m [Stmt],
}

/// Only the paths that end at one of `targets` are told.
pub fn body(machine: &Machine, transition: &Transition, targets: &[Target], detail: Detail) -> Vec<Line> {
    let (lines, carried, results, shared) = Default::default();
    let mut outline = Outline {
        machine,
        transition,
        targets,
        detail,
        depth: 0,
        lines,
        carried,
        result: None,
        results,
        shared,
    };
    for parameter in &transition.parameters {
        if let Some(choices) = &parameter.choices {
            outline.say(format!("only if {} is in {}", parameter.field.name, quote(machine, choices.span)));
        }
    }
    transition
        .needs
        .iter()
        .for_each(|each| outline.say(format!("needs {}", quote(machine, each.condition.span))));
    outline.block(&transition.body, false);
    outline.finish()
}

impl<'m> Outline<'m> {
    /// `goes_on` says whether a target can still be reached after the block's last statement.
    fn block(&mut self, block: &'m [Stmt], goes_on: bool) {
        let mut afterwards = vec![goes_on; block.len() + 1];
        for (index, stmt) in block.iter().enumerate().rev() {
            afterwards[index] = self.arrives_through(stmt, afterwards[index + 1]);
        }
        for (stmt, &goes_on) in block.iter().zip(&afterwards[1..]) {
            let first = self.lines.len();
            self.stmt(stmt, goes_on);
            self.name_rule(first, stmt.span);
            if !goes_on {
                break;
            }
        }
    }

    /// Adds its rule's name to the line at `position`, if what is at `span` came from one.
    fn name_rule(&mut self, position: usize, span: Span) {
        let Some((rule, (line, _))) = self.machine.rule_at(span).zip(self.lines.get_mut(position)) else {
            return;
        };
        if !line.text.ends_with(':') && !line.text.ends_with(&format!("(rule {})", rule.name)) {
            line.text += &format!(" (rule {})", rule.name);
        }
    }

    /// The statements that an `offer` is written out as have no text to quote.
    fn offered(&mut self, stmt: &'m Stmt, call: HostCallId) {
        let name = call.name(self.machine);
        match &stmt.kind {
            StmtKind::Match(..) => self.say(format!("asks {name}, and goes on even if it fails")),
            StmtKind::Reply(_) if self.detail == Detail::Full || matches!(call, HostCallId::Query(_)) => {
                self.say(format!("replies with what {name} gives"));
            }
            _ => {}
        }
    }

    fn arrives(&self, block: &[Stmt], goes_on: bool) -> bool {
        block.iter().rev().fold(goes_on, |goes_on, stmt| self.arrives_through(stmt, goes_on))
    }

    fn arrives_through(&self, stmt: &Stmt, goes_on: bool) -> bool {
        match &stmt.kind {
            StmtKind::Goto(target, _) => self.targets.contains(target),
            StmtKind::If(_, then, otherwise) => {
                self.arrives(then, goes_on) || self.arrives(otherwise, goes_on)
            }
            StmtKind::Match(_, arms) => arms.iter().any(|arm| self.arrives(&arm.body, goes_on)),
            StmtKind::For(_, _, body) | StmtKind::Run { catch: Some(Catch { body, .. }), .. } => {
                goes_on || self.arrives(body, false)
            }
            _ => goes_on,
        }
    }

    fn stmt(&mut self, stmt: &'m Stmt, goes_on: bool) {
        let machine = self.machine;
        let quoted = |expr: &Expr| quote(machine, expr.span);
        let offered = self.transition.offers.filter(|_| stmt.span == self.transition.span);
        match &stmt.kind {
            StmtKind::Let(..) | StmtKind::Match(..) | StmtKind::Reply(_) if offered.is_some() => {
                offered.into_iter().for_each(|call| self.offered(stmt, call));
            }
            StmtKind::Let(local, value) => {
                let name = &machine[*local].name;
                let mut is_result = false;
                value.walk(&mut |part| {
                    is_result |= matches!(part.kind, ExprKind::Local(id) if Some(id) == self.result)
                });
                self.results.extend(is_result.then_some(name.as_str()));
                let what = if is_result { "the result of " } else { "" };
                self.define(name, format!("takes {name} = {what}{}", quoted(value)));
            }
            StmtKind::Require { condition, message } => {
                self.say(format!("only if {}", quoted(condition)));
                self.refusal(condition, message);
            }
            StmtKind::LetElse { pattern: wanted, value, message } => {
                self.say(format!("only if {} is {}", quoted(value), pattern(machine, wanted, &value.ty)));
                self.refusal(value, message);
            }
            StmtKind::Change(place, _) => {
                let written = quote(machine, stmt.span);
                let verb = if is_assignment(machine, stmt.span) { "sets" } else { "does" };
                let text = format!("{verb} {written}");
                match place.root {
                    Root::Local(local) => self.define(&machine[local].name, text),
                    Root::Variable(id) if machine[id].is_shared => {
                        self.shared.insert(&machine[id].field.name);
                        self.say(format!("{text} (shared)"));
                    }
                    Root::Variable(_) | Root::Field(_) => self.say(text),
                }
            }
            StmtKind::If(condition, then, otherwise) => {
                let otherwise = Branch { condition: negated(machine, condition), block: otherwise };
                self.branches(
                    vec![Branch { condition: affirmed(machine, condition), block: then }, otherwise],
                    goes_on,
                );
            }
            StmtKind::Match(subject, arms) if machine.caught_query(stmt).is_some() => {
                let each = arms.iter().zip(["fails", "succeeds"]).map(|(arm, verb)| Branch {
                    condition: format!("{} {verb}", quoted(subject)),
                    block: &arm.body,
                });
                self.branches(each.collect(), goes_on);
            }
            StmtKind::Match(subject, arms) => self.branches(self.arms(subject, arms), goes_on),
            StmtKind::For(local, collection, body) => {
                let heading = format!("for each {} in {}:", machine[*local].name, quoted(collection));
                self.under(heading, |this| this.block(body, true));
            }
            StmtKind::Establish(prop, arguments) => {
                let each: Vec<_> = arguments.iter().map(quoted).collect();
                self.say(format!("establishes {}{}", machine[*prop].name, bracketed(each)));
            }
            StmtKind::Revoke(prop) => self.say(format!("revokes {}", machine[*prop].name)),
            StmtKind::Confirm(role, text) => {
                let who = machine.confirmer_name(*role).map(|role| format!("someone else, as {role},"));
                let who = who.as_deref().unwrap_or("the person");
                self.say(format!("only if {who} confirms \"{}\"", template(machine, text)));
            }
            StmtKind::Run { effect, arguments, result, catch } => {
                self.result = *result;
                self.run(*effect, arguments, catch.as_ref(), goes_on);
            }
            StmtKind::Reply(value) => {
                let written = quoted(value);
                if self.detail == Detail::Full || !self.results.contains(&written.as_str()) {
                    self.say(format!("replies {written}"));
                }
            }
            StmtKind::PassOn(_) => self.say("passes the host's error on".to_owned()),
            StmtKind::Assert(claim) if self.detail == Detail::Full => {
                self.say(format!("asserts {}", quoted(&claim.condition)));
            }
            StmtKind::Assert(_) => {}
            StmtKind::Goto(target, values) => self.goto(*target, values),
        }
    }

    fn goto(&mut self, target: Target, values: &[Expr]) {
        if let Target::State(state) = target {
            let state = &self.machine[state];
            for (field, value) in state.fields.iter().map(|each| &each.field).zip(values) {
                let (name, written) = (&field.name, quote(self.machine, value.span));
                // The value of a field that is left out has the target's place in the text.
                match &value.kind {
                    ExprKind::Literal(value) => {
                        self.say(format!("sets {name} = {}", literal(value, &field.ty)))
                    }
                    _ if written == *name || written == state.name => self.carried.extend([name.clone()]),
                    _ => self.say(format!("sets {name} = {written}")),
                }
            }
        }
        if self.depth > 0 {
            self.say("ends here".to_owned());
        }
    }

    fn arms(&self, subject: &Expr, arms: &'m [Arm<Vec<Stmt>>]) -> Vec<Branch<'m>> {
        let (name, mut earlier) = (quote(self.machine, subject.span), Vec::new());
        // Where arms can overlap, the first that fits is taken.
        let may_overlap = !arms.iter().all(|arm| arm.guard.is_none() && is_plain(&arm.pattern));
        // The opposites of the guards of earlier `_` arms, which say nothing of the subject.
        let mut failed = Vec::new();
        let each = arms.iter().map(|arm| {
            let wanted = pattern(self.machine, &arm.pattern, &subject.ty);
            let guards = arm.guard.iter().map(|guard| quote(self.machine, guard.span));
            let guards: Vec<_> = failed.iter().cloned().chain(guards).collect();
            let guard: String = guards.iter().map(|guard| format!(" and {guard}")).collect();
            let but = || format!("not {}", earlier.join(", nor "));
            let condition = match arm.pattern {
                Pattern::Any if !earlier.is_empty() => format!("{name} is {}{guard}", but()),
                Pattern::Any if !guards.is_empty() => guards.join(" and "),
                _ if may_overlap && !earlier.is_empty() => {
                    format!("{name} is {wanted}{guard}, but {}", but())
                }
                _ => format!("{name} is {wanted}{guard}"),
            };
            match (&arm.pattern, &arm.guard) {
                (Pattern::Any, Some(guard)) => failed.push(negated(self.machine, guard)),
                (_, Some(guard)) => {
                    earlier.push(format!("({wanted} and {})", quote(self.machine, guard.span)))
                }
                (_, None) => earlier.push(wanted),
            }
            Branch { condition, block: &arm.body }
        });
        each.collect()
    }

    fn branches(&mut self, mut branches: Vec<Branch<'m>>, goes_on: bool) {
        let count = branches.len();
        branches.retain(|branch| self.arrives(branch.block, goes_on));
        if let [only] = &branches[..] {
            self.say(format!("when {}", only.condition));
            return self.block(only.block, goes_on);
        }
        if branches.len() < count {
            let each: Vec<_> = branches.iter().map(|branch| branch.condition.as_str()).collect();
            self.say(format!("when {}", each.join(", or ")));
        }
        for branch in branches {
            self.under(format!("if {}:", branch.condition), |this| this.block(branch.block, goes_on));
        }
    }

    fn run(&mut self, id: EffectId, arguments: &[Expr], catch: Option<&'m Catch>, goes_on: bool) {
        let (machine, effect) = (self.machine, &self.machine[id]);
        let each = effect.parameters.iter().zip(arguments).map(|(parameter, argument)| {
            let (name, value) = (&parameter.field.name, quote(machine, argument.span));
            if *name == value { value } else { format!("{name}: {value}") }
        });
        let arguments = if self.detail == Detail::Brief { String::new() } else { bracketed(each.collect()) };
        self.push(Tone::Effect, format!("runs {}{arguments}", effect.name), None);
        self.depth += 1;
        for clause in &effect.clauses {
            self.say(match clause {
                Clause::Require { condition, .. } => format!("only if {}", quote(machine, condition.span)),
                Clause::Needs(claim) => format!("needs {}", quote(machine, claim.condition.span)),
                Clause::Spends(prop, claim) => {
                    let written = quote(machine, claim.condition.span);
                    let name = &machine[*prop].name;
                    format!(
                        "needs and uses up {}",
                        written.find(name).map_or(name.as_str(), |at| &written[at..])
                    )
                }
            });
            match clause {
                Clause::Require { condition, message } => self.refusal(condition, message),
                Clause::Needs(claim) | Clause::Spends(_, claim) => {
                    self.name_rule(self.lines.len() - 1, claim.condition.span)
                }
            }
        }
        if goes_on {
            self.block(&effect.then, true);
        }
        self.depth -= 1;
        match catch {
            Some(catch) if !goes_on => {
                self.say(format!("when {} is rejected", effect.name));
                self.block(&catch.body, false);
            }
            Some(catch) if self.arrives(&catch.body, false) => {
                self.under(format!("if {} is rejected:", effect.name), |this| this.block(&catch.body, false));
            }
            Some(_) => self.say(format!("when {} succeeds", effect.name)),
            None => {}
        }
    }

    /// The author's message is often the rule in plain words. The compiler's only repeats the condition.
    fn refusal(&mut self, condition: &Expr, message: &Template) {
        if self.detail == Detail::Full && is_followed_by(self.machine, condition.span, "else") {
            let line =
                Line::new(Tone::Aside, format!("the refusal says “{}”", template(self.machine, message)));
            self.lines.push((Line { depth: self.depth + 1, ..line }, None));
        }
    }

    fn under(&mut self, heading: String, tell: impl FnOnce(&mut Self)) {
        self.say(heading);
        self.depth += 1;
        tell(self);
        self.depth -= 1;
    }

    fn say(&mut self, text: String) {
        self.push(Tone::Plain, text, None);
    }

    fn define(&mut self, name: &str, text: String) {
        self.push(Tone::Plain, text, (self.detail < Detail::Full).then(|| name.to_owned()));
    }

    fn push(&mut self, tone: Tone, text: String, defines: Option<String>) {
        self.lines.push((Line { depth: self.depth, ..Line::new(tone, text) }, defines));
    }

    /// Leaves out what the reader does not need, and adds the values of the constants.
    fn finish(self) -> Vec<Line> {
        let (mut kept, mut used) = (Vec::<Line>::new(), self.carried);
        for (line, defines) in self.lines.into_iter().rev() {
            let next_depth = kept.last().map(|next| next.depth);
            let is_empty_heading =
                line.text.ends_with(':') && next_depth.is_none_or(|depth| depth <= line.depth);
            // An early end matters only if something is told after it.
            let is_idle_end = line.text == "ends here" && kept.is_empty();
            let is_unused = defines.is_some_and(|name| !used.contains(&name));
            let is_too_fine = self.detail == Detail::Brief && line.tone != Tone::Effect;
            if !(is_empty_heading || is_idle_end || is_unused || is_too_fine) {
                used.extend(names(&line.text));
                kept.push(if self.detail == Detail::Brief { Line { depth: 0, ..line } } else { line });
            }
        }
        kept.reverse();
        if self.detail == Detail::Brief {
            kept.dedup();
            let shared = Vec::from_iter(self.shared).join(", ");
            kept.extend(
                (!shared.is_empty()).then(|| Line::new(Tone::Plain, format!("changes shared {shared}"))),
            );
        }
        let constants = self.machine.constants.iter().filter(|constant| used.contains(&constant.name));
        kept.extend(constants.map(|constant| {
            Line::new(Tone::Aside, format!("{} is {}", constant.name, literal(&constant.value, &constant.ty)))
        }));
        kept
    }
}

/// A condition as written, but that a lone `!` is spelt out.
fn affirmed(machine: &Machine, condition: &Expr) -> String {
    match &condition.kind {
        ExprKind::Not(inner) => format!("not {}", quote(machine, inner.span)),
        _ => quote(machine, condition.span),
    }
}

/// The opposite of a condition, without a double negative.
fn negated(machine: &Machine, condition: &Expr) -> String {
    let written = quote(machine, condition.span);
    match &condition.kind {
        ExprKind::Not(inner) => quote(machine, inner.span),
        ExprKind::Compare(comparison, left, right) => {
            let opposite = match comparison {
                Comparison::Equal => "!=",
                Comparison::NotEqual => "==",
                Comparison::Less => ">=",
                Comparison::AtMost => ">",
                Comparison::Greater => "<=",
                Comparison::AtLeast => "<",
            };
            format!("{} {opposite} {}", quote(machine, left.span), quote(machine, right.span))
        }
        _ if written.contains(' ') => format!("not ({written})"),
        _ => format!("not {written}"),
    }
}

/// Whether it names whole values or variants, which a later arm has no reason to name again.
fn is_plain(pattern: &Pattern) -> bool {
    let takes_all = |part: &Pattern| matches!(part, Pattern::Any | Pattern::Bind(_));
    match pattern {
        Pattern::Any | Pattern::Literal(_) => true,
        Pattern::Or(alternatives) => alternatives.iter().all(is_plain),
        Pattern::Some(inner) => takes_all(inner),
        Pattern::Variant(_, parts) => parts.iter().all(|(_, part)| takes_all(part)),
        Pattern::Bind(_) | Pattern::Range(..) | Pattern::Struct(_) => false,
    }
}

fn bracketed(arguments: Vec<String>) -> String {
    if arguments.is_empty() { String::new() } else { format!("({})", arguments.join(", ")) }
}
