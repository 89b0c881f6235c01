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
/// | `#[elicit(try_from = Raw)]`, `#[elicit(parse)]` | type, field | It is given as a `Raw`, or as text for `FromStr` |
/// | `#[elicit(default = 1)]` | field | A `.vsm` constant for when it is left out |
/// | `#[elicit(skip)]`, `#[elicit(skip = value)]` | field, variant | No caller can set or see it |
/// | `#[elicit(rename = "…")]`, `rename_all`, `tag` | | Spelling in JSON |
///
/// A newtype takes the attributes of its field.
#[proc_macro_derive(Elicit, attributes(elicit, prompt))]
pub fn derive_elicit(input: TokenStream) -> TokenStream {
    vsm_codegen::elicit::derive(input.into()).into()
}

/// Checks and proves a `.vsm` file, and makes a module of Rust types and typed transitions from it.
///
/// The path goes from the crate's root, and the module has the machine's name in snake case. A machine that is
/// invalid or not proved is a compile error. These may follow the path, after commas:
///
/// | Option | Meaning |
/// |---|---|
/// | `"other.vsm"` | One more machine. The types of a library that both use are the same Rust types. |
/// | `name = other` | The module's name |
/// | `work = 50_000_000` | The prover's budget, in units of about a microsecond of an optimised build |
/// | `allow_unproved` | Accepts a machine that is neither proved nor refuted |
#[proc_macro]
pub fn machine(input: TokenStream) -> TokenStream {
    vsm_codegen::invocation::expand(input.into()).into()
}

/// Makes a type a fact that `Established` can stand for.
///
/// | Attribute on `Paid` | A token comes from |
/// |---|---|
/// | none | `Established::prove(PaidCredential(()))`, which only this module can write |
/// | `#[prop(holds = Receipt)]` | `Established::prove(PaidCredential(receipt))`, likewise |
/// | `#[prop(holds = Order, check = is_paid)]` | `Established::check(order)`, if `is_paid(&order)` |
#[proc_macro_derive(Prop, attributes(prop))]
pub fn derive_prop(input: TokenStream) -> TokenStream {
    vsm_codegen::prop::derive(input.into()).into()
}

/// Binds the methods of an `impl` block as the queries and effects of the machine at a path from the crate's root.
///
/// Methods and parameters go by their names in the machine, and may be async. Their types implement `Elicit`, and
/// are compared with the machine's at compile time. A method may also take a `&HostCall`, return a `Result`, and
/// have `#[vsm(idempotent)]` or `#[vsm(timeout = Duration::from_secs(5))]`.
#[proc_macro_attribute]
pub fn host(arguments: TokenStream, item: TokenStream) -> TokenStream {
    vsm_codegen::bind::attribute(arguments.into(), item.into()).into()
}

/// Makes the methods of an `impl` block a set of tools, for `vsm::embed::ToolSets`.
///
/// Each `pub` method that takes `&self` is one, as is each such method of a trait. Their types implement `Elicit`,
/// and a parameter takes the attributes of a field.
///
/// | Attribute | Meaning |
/// |---|---|
/// | `#[vsm(query)]` | The method changes nothing. Any other is an effect. |
/// | `#[vsm(idempotent)]`, `#[vsm(timeout = …)]` | As for `#[vsm::host]` |
/// | `#[vsm(name = "…")]` | The tool's name, in place of the method's |
/// | `#[vsm(skip)]` | The method is no tool. |
/// | `#[vsm::tools(forward = field)]` | A method without a body calls that of its name on this field. |
#[proc_macro_attribute]
pub fn tools(arguments: TokenStream, item: TokenStream) -> TokenStream {
    vsm_codegen::tools::attribute(arguments.into(), item.into()).into()
}
