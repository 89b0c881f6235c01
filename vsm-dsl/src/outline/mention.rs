//! Works out, from the nodes around a word, what can stand in its place.

use vsm_core::Type;
use vsm_core::model::split_name;

use super::{Kind, Mention, Symbol, contains, span, symbols, words};
use crate::check::survey::{self, Survey};
use crate::diagnostic::{Code, Severity};
use crate::libraries::Library;
use crate::syntax::Rule;
use crate::syntax::tree::Tree;

pub fn at(
    offset: usize,
    file: &Tree<'_>,
    code: &str,
    symbols: &[Symbol],
    survey: &Survey,
    libraries: &[Library],
) -> Option<Mention> {
    let mut above = Vec::new();
    let word = word_at(offset, file, &mut above)?;
    let mention = Mention {
        span: span(0, word.range.clone()),
        candidates: Vec::new(),
        words: Vec::new(),
        is_guess: false,
    };
    let mut place = Place { word, above, code, symbols, survey, libraries, mention };
    place.fill()?;
    place.keep_to_library();
    Some(place.mention)
}

fn word_at<'p, 't>(offset: usize, tree: &'p Tree<'t>, above: &mut Vec<&'p Tree<'t>>) -> Option<&'p Tree<'t>> {
    if !(tree.range.start..=tree.range.end).contains(&offset) {
        return None;
    }
    let is_stray_word = tree.rule == Some(Rule::token) && tree.text.starts_with(char::is_alphabetic);
    if is_stray_word || tree.rule == Some(Rule::name) {
        return Some(tree);
    }
    above.push(tree);
    let word = tree.children.iter().find_map(|child| word_at(offset, child, above));
    if word.is_none() {
        above.pop();
    }
    word
}

struct Place<'p, 't> {
    word: &'p Tree<'t>,
    /// The nodes around the word, from the file inwards.
    above: Vec<&'p Tree<'t>>,
    code: &'p str,
    symbols: &'p [Symbol],
    survey: &'p Survey,
    libraries: &'p [Library],
    mention: Mention,
}

impl<'p, 't> Place<'p, 't> {
    fn fill(&mut self) -> Option<()> {
        use Kind::*;
        match self.up(0)?.rule? {
            Rule::sources => {
                let is_source = matches!(self.up(1)?.rule, Some(Rule::transition_item | Rule::offer_item));
                self.declared(&[State]).built_in(Keyword, is_source.then_some("any"))
            }
            Rule::targets | Rule::goto_statement => self.declared(&[State]).keywords(&["self"]),
            Rule::assumptions => self.declared(&[Transition]),
            Rule::arrival => self.declared(&[State]),
            Rule::roles | Rule::acting_role => self.declared(&[Role]).built_in(Role, survey::BUILT_IN_ROLES),
            Rule::spends_clause | Rule::establish_statement | Rule::revoke_statement => {
                self.declared(&[Prop])
            }
            Rule::selector => self.declared(&[LibraryName, Query, Effect]).keywords(&["effects", "queries"]),
            Rule::name_list => self.declared(&[Query, Effect]),
            Rule::refusal => {
                self.declared(&[RuleItem]).built_in(Keyword, survey::REFUSALS.map(|code| code.as_str()))
            }
            Rule::attribute => self.built_in(Keyword, survey::attributes()),
            Rule::attribute_argument if self.up(2)?.child(Rule::name)?.text == "allow" => {
                let warnings = Code::ALL.iter().filter(|code| code.severity() == Severity::Warning);
                self.built_in(Keyword, warnings.map(|code| code.as_str()))
            }
            Rule::applied_type => self.type_names(),
            Rule::test_argument => self.members(&[Parameter], Some(&self.holder()?)),
            Rule::field_value | Rule::field_pattern => {
                self.members(&[Field, StateField], Some(&self.holder()?))
            }
            Rule::member => self.after_dot()?,
            Rule::path => self.in_path()?,
            Rule::stray_item => self.between_items(),
            Rule::stray_step if self.continues_line() => self.keywords(words::AFTER_CALL),
            Rule::stray_step => self.keywords(words::TEST_STEPS),
            _ => return None,
        };
        Some(())
    }

    fn in_path(&mut self) -> Option<&mut Self> {
        use Kind::*;
        let (path, user) = (self.up(0)?, self.up(1)?);
        // Two enums may share a variant's name, and then only the type tells them apart.
        let own =
            self.enum_before(if user.rule == Some(Rule::struct_literal) { user } else { path }.range.end);
        let (qualifier, is_last) = (self.qualifier(), path.range.end == self.word.range.end);
        let owner =
            qualifier.strip_suffix("::").filter(|it| split_name(it).1.starts_with(char::is_uppercase));
        if owner.is_some() {
            return Some(self.members(&[Variant], own.or(owner)));
        }
        Some(match (is_last, user.rule?) {
            (false, _) => self.declared(&[Enum, Alias, LibraryName]),
            (_, Rule::run | Rule::effect_run) => self.declared(&[Effect, LibraryName]),
            (_, Rule::answer_step | Rule::reject_step) => self.declared(&[Query, Effect, LibraryName]),
            (_, Rule::test_call) if self.has_offers() => {
                self.declared(&[Transition, Query, Effect, LibraryName])
            }
            (_, Rule::test_call) => self.declared(&[Transition]),
            (_, Rule::bound_operand) => self.type_names(),
            _ if !qualifier.is_empty() => self
                .declared(&[Constant, Function, Query, Enum, Alias, Struct, LibraryName])
                .members(if own.is_some() { &[Variant] } else { &[] }, own),
            (_, Rule::variant_test) => self.members(&[Variant], self.enum_before(user.range.start)),
            (_, Rule::pattern_value) if symbols::binds(path) => return None,
            (_, Rule::pattern_value | Rule::pattern_atom) => match self.matched_enum() {
                Some(matched) => self.members(&[Variant], Some(matched)).declared(&[Constant]),
                None => self.declared(&[Variant, Struct, Constant]).built_in(Variant, ["Some", "None"]),
            },
            _ if self.is_argument_of("confirmed") => self.declared(&[Role]).built_in(Role, ["host"]),
            (_, Rule::struct_literal) => self.declared(&[Struct, Alias]).members(&[Variant], own),
            _ if !self.begins_statement() => self.values(own),
            _ if self.continues_line() && user.range == self.word.range => self.keywords(words::AFTER_VALUE),
            _ => {
                let (statements, follows_block) =
                    (words::statements(self.item_rule()), self.before().ends_with('}'));
                self.keywords(statements).built_in(Keyword, follows_block.then_some("else")).values(own)
            }
        })
    }

    /// Whether the word comes straight after `function(`.
    fn is_argument_of(&self, function: &str) -> bool {
        let rest = self.before().strip_suffix('(').and_then(|it| it.trim_end().strip_suffix(function));
        rest.is_some_and(|rest| !rest.ends_with(|last: char| last.is_alphanumeric() || last == '_'))
    }

    fn values(&mut self, own: Option<&str>) -> &mut Self {
        use Kind::*;
        let (place, states) = (self.mention.span, self.states_in_sight());
        let (symbols, item) = (self.symbols, self.item_rule());
        let is_shared = |field: &Symbol| {
            let namesakes =
                symbols.iter().filter(|other| other.kind == StateField && other.name == field.name);
            let owners: Vec<_> = namesakes.filter_map(|other| owner_name(symbols, other)).collect();
            states.iter().all(|state| owners.contains(state))
        };
        let may_run =
            self.up(3).is_some_and(|it| matches!(it.rule, Some(Rule::let_statement | Rule::reply_statement)));
        let seen = &self.survey.rule_parameters;
        self.select(&[Local, Parameter, Field], |it| it.scope.is_some_and(|scope| contains(scope, place)))
            .select(&[Parameter], |it| {
                seen.iter().any(|&(rule, name)| name == it.span && contains(rule, place))
            })
            .select(&[StateField], |it| owner_name(symbols, it) == states.first().copied() && is_shared(it))
            .declared(&[Variable, Constant, Prop, Function, Query])
            .members(&[Variant], own)
            .declared(&[Enum, Alias, Struct, LibraryName])
            .built_in(Function, survey::BUILT_IN_FUNCTIONS)
            .built_in(Variant, ["None"])
            .keywords(words::VALUES)
            .built_in(Keyword, (may_run && item == Some(Rule::transition_item)).then_some("run"))
            .built_in(Keyword, (item == Some(Rule::type_item)).then_some("self"))
    }

    fn type_names(&mut self) -> &mut Self {
        use Kind::*;
        self.declared(&[Alias, Enum, Struct, Constant, LibraryName])
            .built_in(Alias, survey::BUILT_IN_TYPES)
            .built_in(Alias, ["Tally"])
            .built_in(Struct, [vsm_core::types::tool_result::NAME])
    }

    fn after_dot(&mut self) -> Option<&mut Self> {
        let dot = self.up(0)?.range.start;
        let previous = self.up(1)?.children.iter().rfind(|part| part.range.end <= dot);
        let method =
            previous.filter(|part| part.rule == Some(Rule::member) && part.child(Rule::arguments).is_some());
        if let Some(folds) = method
            .and_then(|method| survey::folds_after(method.child(Rule::name)?.text, self.type_before(dot)))
        {
            return Some(self.built_in(Kind::Method, folds));
        }
        let Some(receiver) = self.type_before(dot) else {
            self.mention.is_guess = true;
            return Some(self.declared(&[Kind::Field]));
        };
        if let Type::Struct(declared) = receiver.base() {
            return Some(self.members(&[Kind::Field], Some(&declared.name)));
        }
        let updates: &[_] = match receiver.base() {
            Type::List { .. } if self.begins_statement() => &["push", "remove", "clear"],
            Type::Set(_) if self.begins_statement() => &["insert", "remove", "clear"],
            Type::Open(open) if self.begins_statement() && open.is_set => &["insert", "remove", "clear"],
            Type::Open(_) if self.begins_statement() => &["remove", "clear"],
            Type::Tally(_) if self.begins_statement() => &["add", "clear"],
            _ => &[],
        };
        Some(self.built_in(Kind::Method, updates.iter().copied().chain(survey::methods(receiver))))
    }

    fn between_items(&mut self) -> &mut Self {
        let items = self.above.first().map_or(&[][..], |file| &file.children);
        let unended = items.iter().rfind(|item| item.range.end == self.before().len());
        let clauses =
            words::clauses(unended.filter(|_| self.is_unended()).and_then(|it| it.children.last()?.rule));
        let items = if self.continues_line() { &[] } else { words::ITEMS };
        self.keywords(clauses).keywords(items)
    }

    /// The states whose shared fields the word may read: the item's sources, or in a test the last one named.
    fn states_in_sight(&self) -> Vec<&'p str> {
        let Some(item) = self.item() else { return Vec::new() };
        let names = |node: &'p Tree<'t>| node.children.iter().filter(|it| it.rule == Some(Rule::name));
        let holder = match item.rule {
            Some(Rule::state_item) => Some(item),
            Some(Rule::test_item) => last_arrival(item, self.word.range.start),
            _ => item.child(Rule::sources),
        };
        let named: Vec<_> = holder.into_iter().flat_map(names).map(|name| name.text).collect();
        if named != ["any"] {
            return named;
        }
        let open =
            self.symbols.iter().filter(|it| it.kind == Kind::State && !it.summary.starts_with("final"));
        open.map(|state| state.name.as_str()).collect()
    }

    /// The enum that the pattern around the word is matched against.
    fn matched_enum(&self) -> Option<&'p str> {
        use Rule::*;
        let is_part = |node: &&&Tree<'_>| {
            matches!(node.rule, Some(path | pattern_value | pattern_atom | pattern | arm))
        };
        let user = self.above.iter().rev().find(|node| !is_part(node))?;
        self.enum_before(user.child(condition)?.range.end)
            .filter(|_| matches!(user.rule, Some(match_expression | branch)))
    }

    /// The name of the struct, variant, state or call in whose brackets the word is.
    fn holder(&self) -> Option<String> {
        let holder = self.up(2)?;
        let parts = holder.child(Rule::path).unwrap_or(holder).children.iter();
        let names: Vec<_> =
            parts.filter(|part| part.rule == Some(Rule::name)).map(|name| name.text).collect();
        let (last, before) = names.split_last()?;
        let libraries = before.iter().filter(|name| !name.starts_with(char::is_uppercase));
        Some(libraries.chain([last]).copied().collect::<Vec<_>>().join("::"))
    }

    /// What stands before the word in its path, such as `crm::`.
    fn qualifier(&self) -> String {
        let path = self.up(usize::from(self.up(0).is_some_and(|it| it.rule == Some(Rule::name_list))));
        let path = path.filter(|it| matches!(it.rule, Some(Rule::path | Rule::selector)));
        let parts = path.into_iter().flat_map(|path| &path.children);
        let before =
            parts.filter(|part| part.rule == Some(Rule::name) && part.range.end <= self.word.range.start);
        before.flat_map(|name| [name.text, "::"]).collect()
    }

    /// Drops the items of other libraries than the one before the word, and after one, the language's own words.
    fn keep_to_library(&mut self) {
        let (qualifier, symbols, libraries) = (self.qualifier(), self.symbols, self.libraries);
        self.mention
            .candidates
            .retain(|&it| symbols[it].owner.is_some() || is_in(libraries, &qualifier, &symbols[it]));
        self.mention.words.retain(|_| qualifier.is_empty());
    }

    fn has_offers(&self) -> bool {
        self.above
            .iter()
            .take(1)
            .flat_map(|file| &file.children)
            .any(|it| it.child(Rule::offer_item).is_some())
    }

    /// The type of the value that ends last before `offset`.
    fn type_before(&self, offset: usize) -> Option<&'p Type> {
        self.survey.types.get(&(0, self.code[..offset].trim_end().len() as u32))
    }

    fn enum_before(&self, offset: usize) -> Option<&'p str> {
        if let Type::Enum(declared) = self.type_before(offset)?.base() { Some(&declared.name) } else { None }
    }

    /// Whether the word is in the first operand of a statement.
    fn begins_statement(&self) -> bool {
        let (Some(operand), Some(statement)) = (self.up(1), self.up(3)) else { return false };
        statement.rule == Some(Rule::expression_statement) && statement.range.start == operand.range.start
    }

    fn before(&self) -> &'p str {
        self.code[..self.word.range.start].trim_end()
    }

    fn is_unended(&self) -> bool {
        !self.before().is_empty() && !self.before().ends_with([';', '{', '}'])
    }

    fn continues_line(&self) -> bool {
        self.is_unended() && !self.code[self.before().len()..self.word.range.start].contains('\n')
    }

    fn up(&self, levels: usize) -> Option<&'p Tree<'t>> {
        self.above.iter().nth_back(levels).copied()
    }

    /// The declaration that the word is in, or whose attribute it is in.
    fn item(&self) -> Option<&'p Tree<'t>> {
        self.above.get(1).copied()?.children.last()
    }

    fn item_rule(&self) -> Option<Rule> {
        self.item()?.rule
    }

    fn select(&mut self, kinds: &[Kind], fits: impl Fn(&Symbol) -> bool) -> &mut Self {
        for &kind in kinds {
            let found = self.symbols.iter().enumerate().filter(|(_, it)| it.kind == kind && fits(it));
            self.mention.candidates.extend(found.map(|(index, _)| index));
        }
        self
    }

    fn declared(&mut self, kinds: &[Kind]) -> &mut Self {
        self.select(kinds, |_| true)
    }

    /// Those of `owner`, or of any if that is not known.
    fn members(&mut self, kinds: &[Kind], owner: Option<&str>) -> &mut Self {
        let (symbols, libraries) = (self.symbols, self.libraries);
        self.select(kinds, |member| {
            owner.map(split_name).is_none_or(|(library, name)| {
                owner_name(symbols, member) == Some(name) && is_in(libraries, library, member)
            })
        })
    }

    fn built_in(&mut self, kind: Kind, words: impl IntoIterator<Item = &'static str>) -> &mut Self {
        self.mention.words.extend(words.into_iter().map(|word| (kind, word)));
        self
    }

    fn keywords(&mut self, words: &[&'static str]) -> &mut Self {
        self.built_in(Kind::Keyword, words.iter().copied())
    }
}

fn is_in(libraries: &[Library], prefix: &str, symbol: &Symbol) -> bool {
    libraries
        .iter()
        .any(|library| library.prefix == prefix && library.files.contains(&(symbol.span.file as usize)))
}

fn owner_name<'s>(symbols: &'s [Symbol], member: &Symbol) -> Option<&'s str> {
    Some(&symbols[member.owner?].name)
}

/// The last `-> State` of a test that ends before `offset`.
fn last_arrival<'p, 't>(tree: &'p Tree<'t>, offset: usize) -> Option<&'p Tree<'t>> {
    if tree.rule == Some(Rule::arrival) {
        return Some(tree).filter(|_| tree.range.end < offset);
    }
    tree.children.iter().rev().find_map(|child| last_arrival(child, offset))
}
