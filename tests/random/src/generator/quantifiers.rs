//! Claims about all the keys of an open collection, and totals over them.

use vsm_core::Type;

use super::conditions::COMPARISONS;
use super::open::{Account, COUNTER_LIMIT, Content, is_integer};
use super::{Generator, Reach, typed};

impl Generator {
    pub(super) fn about_all_keys(&mut self, depth: usize) -> Option<String> {
        let account = self.random.one_of(&self.accounts).filter(Account::is_open)?;
        self.scoped(|this| {
            (this.scope.sees_all_keys, this.scope.reach) = (false, this.reach().min(Reach::Step));
            if this.chance(60) {
                return this.quantified(&account, depth);
            }
            let whole = this.now_or_before(&account);
            let total = this.total(&account, &whole)?;
            let other = match this.chance(30) {
                true => this
                    .random
                    .one_of(&this.accounts)
                    .filter(Account::is_open)
                    .and_then(|it| this.total(&it, &it.name))?,
                false => this.number(vsm_core::types::Unit::INTEGER, depth)?.text,
            };
            Some(format!("({total} {} {other})", this.random.pick(&COMPARISONS)))
        })
    }

    /// A claim that the usual changes of an account keep true, or nearly.
    pub(super) fn balance(&mut self) -> Option<String> {
        let account = self.random.one_of(&self.accounts)?;
        let (name, comparison) = (&account.name, self.random.pick(&["==", "<=", "<=", "<"]));
        let limit = self.random.pick(&[2, 3, 3, COUNTER_LIMIT]).to_string();
        let bound = account.counter.clone().filter(|_| self.chance(70)).unwrap_or(limit);
        let key = self.name("x");
        let measure = match &account.content {
            Content::Tally(_) => format!("{}.sum()", account.at(name, &key)),
            Content::Value(initial) if !is_integer(&initial.ty) => return None,
            _ if account.is_open() && self.chance(65) => {
                return Some(format!("{} {comparison} {bound}", self.total(&account, name)?));
            }
            Content::Value(_) => account.at(name, &key),
            Content::Member => return None,
        };
        Some(match &account.key {
            None => format!("{measure} {comparison} {bound}"),
            Some(_) if !account.is_open() => return None,
            Some(ty) => format!(
                "{ty}.all(|{key}| {} ==> {measure} {comparison} {bound})",
                is_in_use(&account, name, &key)
            ),
        })
    }

    fn now_or_before(&mut self, account: &Account) -> String {
        let is_old = !self.scope.old_values.is_empty() && self.chance(50);
        if is_old { format!("old({})", account.name) } else { account.name.clone() }
    }

    fn total(&mut self, account: &Account, whole: &str) -> Option<String> {
        let item = self.name("x");
        Some(match &account.content {
            Content::Member if self.chance(70) => format!("{whole}.len()"),
            Content::Member => {
                let key = account.key.as_ref()?;
                let test = match key.base() {
                    Type::Text(_) => self.random.pick(&[".starts_with(\"a\")", ".len() > 1", ".is_empty()"]),
                    Type::Number(_) => self.random.pick(&[" > 0", " < 2"]),
                    _ => return Some(format!("{whole}.len()")),
                };
                format!("{whole}.count(|{item}| {item}{test})")
            }
            Content::Value(initial) if initial.ty.fits_in(&Type::integer(-9, 9)) && self.chance(70) => {
                format!("{whole}.values().sum(|{item}| {item} - {})", initial.text)
            }
            Content::Value(initial) => format!("{whole}.values().count(|{item}| {item} != {})", initial.text),
            Content::Tally(_) => return None,
        })
    }

    fn quantified(&mut self, account: &Account, depth: usize) -> Option<String> {
        let (ty, whole) = (account.key.clone()?, self.now_or_before(account));
        let (method, key) = (self.random.pick(&["all", "all", "any"]), self.name("x"));
        let has_spare_keys = matches!(ty.base(), Type::Text(text) if text.format.is_none() && text.max > 2)
            && ty.refinements().is_empty();
        let alike = self.accounts.iter().filter(|it| it.key.as_ref().is_some_and(|own| own.is_same_as(&ty)));
        let other = self.random.one_of(&alike.cloned().collect::<Vec<_>>())?;
        let others = self.now_or_before(&other);
        match (&account.content, &other.content, self.random.below(10)) {
            (Content::Member, Content::Member, 0 | 1) => return Some(format!("{whole}.is_subset({others})")),
            (Content::Value(_) | Content::Tally(_), _, 0 | 1) if has_spare_keys => {
                let value = self.reading(account, key.clone());
                return Some(format!(
                    "{}.values().{method}(|{key}| {})",
                    account.name,
                    self.test(&value, depth)?
                ));
            }
            _ => {}
        }
        let (own, beside) =
            (self.reading(account, account.at(&whole, &key)), self.reading(&other, other.at(&others, &key)));
        let is_guarded = !has_spare_keys || self.chance(60);
        // The key may be looked at only once it is known to be in use.
        self.scope.values.extend(is_guarded.then(|| typed(key.clone(), &ty)));
        let body = match self.random.below(4) {
            0 => self.condition(depth),
            1 => format!("({} ==> {})", self.test(&own, 0)?, self.test(&beside, depth)?),
            2 if own.text != beside.text && own.ty.is_same_as(&beside.ty) => {
                let comparisons =
                    if own.ty.as_number().is_some() { &COMPARISONS[..] } else { &COMPARISONS[..2] };
                format!("({} {} {})", own.text, self.random.pick(comparisons), beside.text)
            }
            _ => self.test(&beside, depth)?,
        };
        Some(match (&account.content, if method == "all" { "==>" } else { "&&" }) {
            _ if !is_guarded => format!("{ty}.{method}(|{key}| {body})"),
            (Content::Member, _) if self.chance(50) => format!("{whole}.{method}(|{key}| {body})"),
            (_, operator) => {
                format!("{ty}.{method}(|{key}| {} {operator} {body})", is_in_use(account, &whole, &key))
            }
        })
    }
}

fn is_in_use(account: &Account, whole: &str, key: &str) -> String {
    let entry = account.at(whole, key);
    match &account.content {
        Content::Member => entry,
        Content::Value(initial) => format!("{entry} != {}", initial.text),
        Content::Tally(_) => format!("{entry}.count() > 0"),
    }
}
