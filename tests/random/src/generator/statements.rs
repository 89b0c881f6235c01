//! The statements of a transition, and of an effect's `then`.

use vsm_core::Type;
use vsm_core::types::{NumberType, Unit};

use super::{Generator, Reach, Typed, typed};

impl Generator {
    /// The names that they bind stay in scope.
    pub(super) fn statements(&mut self, least: usize, most: usize, depth: usize) -> String {
        self.several(least, most, |this| this.insist(|this| this.statement(depth))).join("\n")
    }

    fn block(&mut self, depth: usize, may_leave: bool) -> String {
        self.scoped(|this| {
            let statements = this.statements(1, 2, depth);
            let leaves = may_leave && !this.scope.is_in_then && this.chance(30);
            let ending = if leaves { this.goto_anywhere() } else { String::new() };
            format!("{{\n{}\n}}", indented(&format!("{statements}\n{ending}")))
        })
    }

    /// Writes a block that no path shares with the alternatives before it, so each may have a `run`.
    fn alternative(&mut self, had_run: bool, write: impl FnOnce(&mut Self) -> String) -> String {
        let others_ran = std::mem::replace(&mut self.step.may_have_run, had_run);
        let text = write(self);
        self.step.may_have_run |= others_ran;
        text
    }

    fn statement(&mut self, depth: usize) -> Option<String> {
        let (is_in_step, had_run) = (!self.scope.is_in_then, self.step.may_have_run);
        let may_refuse = is_in_step && !had_run;
        if self.is_open && self.chance(25) {
            return self.change_account();
        }
        if !self.is_finite() && may_refuse && !self.step.sources.is_empty() && self.chance(4) {
            return self.caught_query();
        }
        match self.random.below(if depth == 0 { 30 } else { 38 }) {
            0..=13 => self.change(),
            14 | 15 => self.binding(2),
            16 if is_in_step => {
                let ty = self.ty(64.0);
                let value = self.try_expression(&ty, 1)?;
                let name = self.bind(&ty);
                self.scope.places.push(typed(name.clone(), &ty));
                Some(format!("let mut {name}: {ty} = {value};"))
            }
            17 | 18 if may_refuse => Some(format!("{};", self.requirement())),
            19 if may_refuse && self.chance(60) => {
                let (subject, message) = (self.subject(2)?, self.message());
                Some(format!("let {} = {} else {message};", self.pattern(&subject.ty, 2), subject.text))
            }
            20 | 21 => {
                let prop = self.random.one_of(&self.props)?;
                let is_allowed = prop.role.is_none_or(|role| is_in_step && self.step.role == role);
                let arguments = self.arguments(&prop.parameters, 1).filter(|_| is_allowed)?;
                Some(format!("establish {}{};", prop.name, bracketed(&arguments)))
            }
            22 => Some(format!("revoke {};", self.random.one_of(&self.props)?.name)),
            23 if may_refuse && !self.scope.is_in_loop && !self.step.is_timer => {
                let shown = self.named(|ty| !matches!(ty, Type::Secret))?;
                let has_secret = self.is_wide && self.step.role == "user";
                let by = if has_secret { "" } else { self.random.pick(&["", "", " by manager", " by host"]) };
                Some(format!("confirm{by} \"Go on with {{{}}}?\";", shown.text))
            }
            24..=27 if may_refuse && !self.scope.is_in_loop && !self.step.sources.is_empty() => self.run(),
            28 if is_in_step => {
                let value = match self.step.reply.clone() {
                    Some(ty) => self.chain(1, &|other| other.fits_in(&ty))?,
                    None => self.any_value(2)?,
                };
                self.step.reply.get_or_insert(value.ty);
                Some(format!("reply {};", value.text))
            }
            29 if is_in_step => Some(format!("assert {};", self.claim())),
            30..=33 => {
                let head = self.scoped(|this| {
                    let test = match this.chance(25) {
                        true => this.subject(2).map(|subject| {
                            format!("let {} = {}", this.pattern(&subject.ty, 2), subject.text)
                        })?,
                        false => this.fact(),
                    };
                    Some(format!("if {test} {}", this.block(depth - 1, true)))
                })?;
                if self.chance(50) {
                    return Some(head);
                }
                Some(format!(
                    "{head} else {}",
                    self.alternative(had_run, |this| this.block(depth - 1, false))
                ))
            }
            34 | 35 if is_in_step => {
                // A guard comes before any `run` in an arm, but is written after some, and so has no query.
                let mut may_leave = true;
                self.matching(1, &mut |this| {
                    let leaves = std::mem::take(&mut may_leave) && this.chance(50);
                    Some(this.alternative(had_run, |this| this.block(depth - 1, leaves)))
                })
            }
            36 | 37 if is_in_step => {
                let collection = self.collection(2)?;
                self.scoped(|this| {
                    this.scope.is_in_loop = true;
                    let name = this.bind(collection.ty.item()?);
                    Some(format!("for {name} in {} {}", collection.text, this.block(depth - 1, true)))
                })
            }
            _ => None,
        }
    }

    /// A `require`, as a statement or clause.
    pub(super) fn requirement(&mut self) -> String {
        let message = if self.chance(50) { format!(" else {}", self.message()) } else { String::new() };
        format!("require {}{message}", self.fact())
    }

    fn fact(&mut self) -> String {
        let condition = self.condition(2);
        self.scope.facts.push(condition.clone());
        condition
    }

    /// A condition to be proved, which has a fair chance of being true.
    pub(super) fn claim(&mut self) -> String {
        // A known fact may hold a query.
        let known = self.random.one_of(&self.scope.facts).filter(|_| self.reach() == Reach::Queries);
        known.unwrap_or_else(|| {
            let options = self.scoped(|this| {
                this.scope.sees_all_keys = true;
                this.several(2, 3, |this| this.condition(1))
            });
            let premise = if self.is_careful { format!("{} ==> ", options[0]) } else { String::new() };
            format!("{premise}{}", options.join(" || "))
        })
    }

    /// Stores some of the values from position `first` on, which are parameters, so that runs spread out.
    pub(super) fn intake(&mut self, first: usize) -> String {
        let stores = self.scope.values.clone().into_iter().skip(first).filter_map(|Typed { text, ty }| {
            let ways = self.scope.places.iter().filter(|place| place.ty.refinements().is_empty()).filter_map(
                |place| {
                    let name = &place.text;
                    Some(match place.ty.base() {
                        _ if ty.fits_in(&place.ty) => format!("{name} = {text};"),
                        Type::Option(item) if ty.fits_in(item) => format!("{name} = Some({text});"),
                        Type::Set(key) if ty.fits_in(key) => format!("{name}.insert({text});"),
                        Type::List { item, max, .. } if ty.fits_in(item) => {
                            format!("if {name}.len() < {max} {{ {name}.push({text}); }}")
                        }
                        _ => return None,
                    })
                },
            );
            self.random.one_of(&ways.collect::<Vec<_>>()).filter(|_| self.chance(45))
        });
        stores.collect::<Vec<_>>().join("\n")
    }

    fn message(&mut self) -> String {
        let shown = self.any_value(1).filter(|value| !value.text.contains(['{', '"']));
        shown.map_or("\"no\"".to_owned(), |value| format!("\"not with {{{}}}\"", value.text))
    }

    fn run(&mut self) -> Option<String> {
        let effect = self.random.one_of(&self.effects)?;
        let call = format!("run {}({})", effect.name, self.arguments(&effect.parameters, 1)?);
        self.step.may_have_run = true;
        if !self.is_finite() && effect.result.is_some() && self.step.reply.is_none() && self.chance(30) {
            self.step.reply = effect.result;
            return Some(format!("reply {call};"));
        }
        let catch = self.chance(45).then(|| {
            self.scoped(|this| {
                let error = match this.is_wide {
                    true => this.bind(&Type::Text(vsm_core::types::TextType::ANY)),
                    false => this.name("error"),
                };
                let body = format!("{}\n{}", this.statements(0, 2, 0), this.goto_anywhere());
                format!(" catch {error} {{\n{}\n}}", indented(&body))
            })
        });
        let result = effect.result.filter(|_| self.chance(80)).map(|ty| format!("let {} = ", self.bind(&ty)));
        Some(format!("{}{call}{};", result.unwrap_or_default(), catch.unwrap_or_default()))
    }

    fn caught_query(&mut self) -> Option<String> {
        let query = self.random.one_of(&self.functions).filter(|callee| callee.name.starts_with('q'))?;
        let arguments = self.arguments(&query.parameters, 1)?;
        let catch = self.scoped(|this| {
            let error = this.bind(&Type::Text(vsm_core::types::TextType::ANY));
            let statements = this.statements(0, 2, 0);
            format!("catch {error} {{\n{}\n}}", indented(&format!("{statements}\n{}", this.goto_anywhere())))
        });
        Some(format!("let {} = {}({arguments}) {catch};", self.bind(&query.result), query.name))
    }

    fn change(&mut self) -> Option<String> {
        let place = self.random.one_of(&self.scope.places)?;
        self.change_within(place)
    }

    pub(super) fn change_within(&mut self, mut place: Typed) -> Option<String> {
        while self.chance(60) {
            // A part can be changed in a way that breaks the `where` of the whole.
            if !place.ty.refinements().is_empty() && !self.chance(4 * self.scope.risk) {
                break;
            }
            let Some(part) = self.part_of(&place) else { break };
            place = part;
        }
        let Typed { text, ty } = &place;
        let is_free = ty.refinements().is_empty() || self.chance(4 * self.scope.risk);
        Some(match (ty.base(), self.random.below(10)) {
            (Type::Number(range), 0..=4) if is_free => self.count_on(text, range)?,
            (Type::List { item, max, .. }, 0..=4) if is_free => {
                let push = format!("{text}.push({});", self.try_expression(item, 2)?);
                self.guarded(&format!("{text}.len() < {max}"), push)
            }
            (Type::List { min, max, .. }, 5 | 6) if is_free => {
                let index = self.number_within(&NumberType::integer(0, *max as i128 - 1), 0)?;
                self.guarded(
                    &format!("{text}.len() > max({index}, {min})"),
                    format!("{text}.remove({index});"),
                )
            }
            (Type::Set(key), 0..=4) if is_free => format!("{text}.insert({});", self.try_expression(key, 1)?),
            (Type::Set(key), 5 | 6) if is_free => {
                let member = if key.as_number().is_some() {
                    self.number(Unit::INTEGER, 1)?.text
                } else {
                    self.try_expression(key, 1)?
                };
                format!("{text}.remove({member});")
            }
            (Type::Set(_) | Type::List { min: 0, .. }, 7) if is_free => format!("{text}.clear();"),
            _ => format!("{text} = {};", self.try_expression(ty, 2).filter(|value| value != text)?),
        })
    }

    fn part_of(&mut self, place: &Typed) -> Option<Typed> {
        if let Type::Struct(declared) = place.ty.base() {
            let field = self.random.one_of(&declared.fields)?;
            return Some(typed(format!("{}.{}", place.text, field.name), &field.ty));
        }
        // The place may be written twice, and no name may be bound twice in one scope.
        Some(typed(format!("{}[{}]", place.text, self.index(place, 0)?), place.ty.item()?))
    }

    /// A counter or a balance: the kind of change that makes runs long.
    fn count_on(&mut self, place: &str, range: &NumberType) -> Option<String> {
        let unit = if range.unit == Unit::Time { Unit::Duration } else { range.unit };
        let amount = if self.chance(55) { unit.show(1) } else { self.number(unit, 0)?.text };
        let operator = self.random.pick(&["+", "+", "-"]);
        let change = format!("{place} {operator}= {amount};");
        if range.unit == Unit::Time {
            return Some(change);
        }
        let (result, min, max) =
            (format!("{place} {operator} {amount}"), unit.show(range.min), unit.show(range.max));
        Some(self.guarded(&format!("{min} <= {result} && {result} <= {max}"), change))
    }

    pub(super) fn guarded(&mut self, guard: &str, statement: String) -> String {
        match self.random.below(2) {
            _ if self.dares() => statement,
            0 if !self.scope.is_in_then && !self.step.may_have_run => {
                format!("require {guard};\n{statement}")
            }
            _ => format!("if {guard} {{ {statement} }}"),
        }
    }

    fn goto_anywhere(&mut self) -> String {
        let stays = !self.step.sources.is_empty() && self.chance(30);
        let target = (!stays).then(|| self.random.below(self.states.len()));
        self.goto(target)
    }

    pub(super) fn goto(&mut self, target: Option<usize>) -> String {
        if !self.step.targets.contains(&target) {
            self.step.targets.push(target);
        }
        let Some(target) = target else { return "goto self;".to_owned() };
        let mut given = Vec::new();
        for (field, has_default) in self.states[target].fields.clone() {
            let is_in_scope = self.scope.values.iter().any(|value| value.text == field.text);
            let is_in_a_source = (self.step.sources.iter())
                .any(|&source| self.states[source].fields.iter().any(|(own, _)| own.text == field.text));
            if !(is_in_scope || (has_default && !is_in_a_source)) || self.chance(50) {
                given.push(format!("{}: {}", field.text, self.expression(&field.ty, 1)));
            }
        }
        if given.is_empty() {
            format!("goto S{target};")
        } else {
            format!("goto S{target} {{ {} }};", given.join(", "))
        }
    }
}

pub fn indented(text: &str) -> String {
    text.lines()
        .filter(|line| !line.is_empty())
        .map(|line| format!("    {line}"))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn bracketed(list: &str) -> String {
    if list.is_empty() { String::new() } else { format!("({list})") }
}
