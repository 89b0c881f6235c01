//! Finds mistakes in a `where` or `default` at compile time.
//!
//! A macro sees only how a type is spelt. So the text is compiled with stand-ins for the standard types, and
//! only its syntax is judged if it reads any other. The whole declaration is compiled when it is first used.

use quote::ToTokens;
use syn::{Error, GenericArgument, LitStr, PathArguments, Result, Type};
use vsm_dsl::Code;

use super::options::Options;
use super::record::{Record, constant_text};

/// Checks the `where`s and the `default` on a field or newtype.
pub fn of_value(options: &Options, ty: &Type) -> Result<()> {
    let known = stand_in(ty);
    if let Some(default) = &options.default {
        let text = format!("struct S {{ value: {} = {} }}", written(&known), constant_text(default));
        judge(&text, known.is_some(), default)?;
    }
    let (mut options, mut ty) = (Some(options), Some(ty));
    while let Some(own) = options {
        ty = ty.map(|ty| argument_of(ty, "Option").unwrap_or(ty));
        if let Some(condition) = &own.condition {
            // Text has more operators with a format than without.
            let known = ty.and_then(stand_in).filter(|_| !own.has("format"));
            judge(
                &format!("type T = {} where {};", written(&known), condition.value()),
                known.is_some(),
                condition,
            )?;
        }
        (options, ty) = (own.each(), ty.and_then(|ty| argument_of(ty, "Vec")));
    }
    Ok(())
}

pub fn of_struct(condition: &LitStr, record: &Record<'_>) -> Result<()> {
    let (text, mut fields, mut is_known) = (condition.value(), String::new(), true);
    let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    for field in record.asked() {
        let has_format =
            field.options.has("format") || field.options.each().is_some_and(|each| each.has("format"));
        let known = stand_in(&field.options.given_as(field.ty)).filter(|_| !has_format);
        is_known &= known.is_some() || !words.contains(&field.name.as_str());
        fields += &format!("{}: {}, ", field.name, written(&known));
    }
    judge(&format!("struct S {{ {fields} }} where {text};"), is_known, condition)
}

fn judge(library: &str, are_types_known: bool, blamed: &impl ToTokens) -> Result<()> {
    let compilation = vsm_dsl::compile("", library, &mut |_| Err("a condition uses no file".to_owned()));
    // The stand-ins are as wide as can be, so what is too large for them may fit the real types.
    let counts = |code| match code {
        Code::Syntax => true,
        Code::UnknownName | Code::TypeMismatch | Code::WrongArguments => are_types_known,
        _ => false,
    };
    let Some(error) = compilation.diagnostics.iter().find(|error| counts(error.code)) else { return Ok(()) };
    let help = error.help.as_ref().map(|help| format!("\nhelp: {help}")).unwrap_or_default();
    Err(Error::new_spanned(blamed, format!("{}{help}", error.message)))
}

fn written(stand_in: &Option<String>) -> &str {
    stand_in.as_deref().unwrap_or("Bool")
}

fn stand_in(ty: &Type) -> Option<String> {
    if let Some(item) = argument_of(ty, "Option") {
        return Some(format!("Option<{}>", stand_in(item)?));
    }
    if let Some(item) = argument_of(ty, "Vec") {
        return Some(format!("List<{}, 8>", stand_in(item)?));
    }
    let name = match ty.to_token_stream().to_string().as_str() {
        "bool" => "Bool",
        "String" => "Text",
        "u8" | "u16" | "u32" | "u64" | "usize" | "i8" | "i16" | "i32" | "i64" | "isize" => "Int",
        "f32" | "f64" => "-999999999.999999..=999999999.999999",
        _ => return None,
    };
    Some(name.to_owned())
}

/// The `T` of `outer<T>`.
pub fn argument_of<'t>(ty: &'t Type, outer: &str) -> Option<&'t Type> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == outer)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else { return None };
    if let GenericArgument::Type(inner) = arguments.args.first()? { Some(inner) } else { None }
}
