//! The procedural macros of vsm.
//!
//! This crate is internal: depend on `vsm`.

use proc_macro::TokenStream;

/// Makes a struct or enum a vsm type, which can be asked for, checked, declared in `.vsm` and generated.
///
/// | Attribute | On | Meaning |
/// |---|---|---|
/// | `#[prompt("…")]`, `#[prompt("…", style = "human")]` | type, field, variant | Wording, for any named style |
/// | `#[elicit(range = 1..=16)]` | number | Its bounds. A float's range gives its decimals too: `0.00..=500.00` |
/// | `#[elicit(length = 1..=80)]` | text, list | Its characters or items |
/// | `#[elicit(matching = "[A-Z]+")]`, `#[elicit(format = "email")]` | text | Its pattern or format |
/// | `#[elicit(each(…))]` | list | Bounds on its items |
/// | `#[elicit(where = "low <= high")]` | struct, field | A `.vsm` condition, on which proofs can rest |
/// | `#[elicit(check(is_valid, "The rule."))]` | type, field | A `fn(&T) -> bool`, and its rule in words |
/// | `#[elicit(default = 1)]` | field | A `.vsm` constant for when it is left out |
/// | `#[elicit(skip)]`, `#[elicit(skip = value)]` | field, variant | No caller can set or see it |
/// | `#[elicit(rename = "…")]`, `rename_all`, `tag` | | Spelling in JSON |
///
/// A newtype takes the attributes of its field.
#[proc_macro_derive(Elicit, attributes(elicit, prompt))]
pub fn derive_elicit(input: TokenStream) -> TokenStream {
    vsm_codegen::elicit::derive(input.into()).into()
}
