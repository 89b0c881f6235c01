//! The text of a `confirm`, and who must agree to it.

use std::fmt;

use super::{Refusal, RefusalCode};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Confirmation {
    /// The role after `by`. `None` is the caller's own person.
    pub role: Option<String>,
    pub text: String,
    /// The rule that the `confirm` is a clause of.
    pub rule: Option<String>,
}

impl Confirmation {
    pub fn new(role: Option<&str>, text: impl Into<String>) -> Self {
        Self { role: role.map(str::to_owned), text: text.into(), rule: None }
    }

    /// Who is asked what, in the order of asking: the person first, and then each role as the step came to it.
    pub fn by_role(all: &[Self]) -> Vec<(Option<String>, Vec<String>)> {
        let mut groups: Vec<(Option<String>, Vec<String>)> = Vec::new();
        for Self { role, text, .. } in all {
            match groups.iter_mut().find(|(known, _)| known == role) {
                Some((_, texts)) => texts.push(text.clone()),
                None => groups.push((role.clone(), vec![text.clone()])),
            }
        }
        groups.sort_by_key(|(role, _)| role.is_some());
        groups
    }
}

impl fmt::Display for Confirmation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.role {
            Some(role) => write!(f, "by {role}: {}", self.text),
            None => f.write_str(&self.text),
        }
    }
}

impl Refusal {
    /// For a step whose `confirmations` were not agreed to.
    pub fn declined(confirmations: &[Confirmation]) -> Self {
        let each = Confirmation::by_role(confirmations).into_iter().map(|(role, texts)| {
            let who = role.map_or_else(|| "the person".to_owned(), |role| format!("`{role}`"));
            format!("{who} did not agree to: {}", texts.join(" "))
        });
        let rule = confirmations.iter().find_map(|it| it.rule.clone());
        Self { rule, ..Self::new(RefusalCode::Declined, each.collect::<Vec<_>>().join("; ")) }
    }
}
