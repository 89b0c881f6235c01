//! Identifiers that are free in Rust, Verus and Pearlite, and as near to the author's as can be.

use std::collections::HashSet;

/// Keywords, names that the verifiers' macros treat specially, and those that the layers use.
const RESERVED: &str = "abstract as async await become box break const continue crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static \
    struct super trait true try type typeof union unsafe unsized use virtual where while yield \
    assert assume axiom broadcast by choose closed decreases ensures exec exists forall ghost global has hide \
    implies int invariant is matches nat old open proof real recommends requires returns reveal spec tracked \
    trigger via when with dead inv pearlite resolve result \
    after before check inductive is_safe kani main may_follow proofs s step \
    Self Box Clone Copy Default Err Ghost Int Invariant Map None Ok Option Resolve Result Seq Set Sized Snapshot \
    Some String Tracked Vec View Data List Maybe Step T Text";

/// Only the functions that state a type's premises begin so. Any function may call them.
pub const IN_BOUNDS: &str = "bounded_";
pub const VALID: &str = "valid_";
/// And only helpers so.
pub const HELPER: &str = "fn_";

/// One namespace.
#[derive(Default)]
pub struct Names(HashSet<String>);

impl Names {
    /// With names that are used as they are.
    pub fn beside(taken: &[&str]) -> Self {
        Self(taken.iter().map(|&name| name.to_owned()).collect())
    }

    /// Creusot trims underscores that end a name or are doubled, so no name has any.
    pub fn claim(&mut self, wanted: &str) -> String {
        let words = wanted.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut base = words.collect::<Vec<_>>().join("_");
        if !base.starts_with(|first: char| first.is_ascii_alphabetic()) {
            base.insert(0, 'x');
        }
        let is_free = |name: &String| !self.0.contains(name) && !RESERVED.split(' ').any(|word| word == name);
        let mut candidates = [base.clone()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        let name = candidates.find(is_free).unwrap_or_default();
        self.0.insert(name.clone());
        name
    }

    /// A parameter or local, which must hide no function and match no constant.
    pub fn claim_local(&mut self, wanted: &str) -> String {
        let wanted = heck::AsSnakeCase(wanted).to_string();
        let could_hide = [IN_BOUNDS, VALID, HELPER].iter().any(|prefix| wanted.starts_with(prefix));
        self.claim(&format!("{}{wanted}", if could_hide { "the_" } else { "" }))
    }

    pub fn claim_constant(&mut self, wanted: &str) -> String {
        let wanted = heck::AsShoutySnakeCase(wanted).to_string();
        let is_plain = wanted.starts_with(|first: char| first.is_ascii_alphabetic());
        self.claim(&format!("{}{wanted}", if is_plain { "" } else { "X" }))
    }
}
