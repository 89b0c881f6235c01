//! What `#[elicit(…)]`, `#[prompt(…)]` and doc comments say.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::meta::ParseNestedMeta;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, ExprLit, Ident, Lit, LitStr, Meta, RangeLimits, Result, Token, Type, UnOp,
    parse_quote,
};
use vsm_core::types::{Decimal, TextPattern};

use super::serde::{SerdeOptions, standard_default};

/// What the attributes stand before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Struct,
    Newtype,
    Enum,
    Variant,
    Field,
    /// A type with `try_from` or `parse`.
    Converted,
    /// Within `each(…)`.
    Item,
}

/// How a type that vsm does not know is made from one that it does, and back.
#[expect(clippy::large_enum_variant, reason = "there is one for a field")]
pub enum Conversion {
    TryFrom(Type),
    Parse,
}

#[derive(Default)]
pub struct Options {
    doc: Vec<String>,
    /// Each prompt's style and text.
    prompts: Vec<(String, String)>,
    pub rename: Option<LitStr>,
    pub rename_all: Option<LitStr>,
    pub tag: Option<LitStr>,
    /// The value of a field that nobody is asked for.
    pub skip: Option<TokenStream>,
    pub serde: SerdeOptions,
    pub default: Option<Expr>,
    pub condition: Option<LitStr>,
    /// Each predicate, and the rule that it stands for.
    pub checks: Vec<(Expr, LitStr)>,
    pub conversion: Option<Conversion>,
    /// Calls of `Shape`'s methods, each with its dot.
    bounds: Vec<TokenStream>,
    each: Option<(Span, Box<Options>)>,
    given: Vec<String>,
}

impl Place {
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Struct => &["where", "check", "rename", "rename_all", "ignore_serde"],
            Self::Newtype => {
                &["range", "length", "matching", "format", "each", "where", "check", "rename", "ignore_serde"]
            }
            Self::Converted => &[
                "try_from",
                "parse",
                "range",
                "length",
                "matching",
                "format",
                "each",
                "where",
                "check",
                "rename",
                "ignore_serde",
            ],
            Self::Enum => &["check", "rename", "rename_all", "tag", "ignore_serde"],
            Self::Variant => &["rename", "skip", "ignore_serde"],
            Self::Field => &[
                "range",
                "length",
                "matching",
                "format",
                "each",
                "where",
                "check",
                "default",
                "try_from",
                "parse",
                "rename",
                "skip",
                "ignore_serde",
            ],
            Self::Item => &["range", "length", "matching", "format", "each", "where"],
        }
    }
}

impl Options {
    pub fn read<'a>(attributes: impl IntoIterator<Item = &'a Attribute>, place: Place) -> Result<Self> {
        let mut options = Self::default();
        for attribute in attributes {
            if attribute.path().is_ident("elicit") {
                attribute.parse_nested_meta(|meta| options.read_key(&meta, place))?;
            } else if attribute.path().is_ident("serde") {
                options.serde.read(attribute)?;
            } else if attribute.path().is_ident("prompt") {
                let (style, text) = attribute.parse_args_with(prompt)?;
                if options.prompts.iter().any(|(earlier, _)| *earlier == style) {
                    return Err(Error::new_spanned(attribute, "there is a prompt in this style already"));
                }
                options.prompts.push((style, text));
            } else if let Meta::NameValue(pair) = &attribute.meta
                && let Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) = &pair.value
                && pair.path.is_ident("doc")
            {
                let line = line.value();
                options.doc.push(line.strip_prefix(' ').unwrap_or(&line).to_owned());
            }
        }
        options.follow_serde(place)?;
        Ok(options)
    }

    /// What serde keeps input away from is skipped here too, or else is an error.
    fn follow_serde(&mut self, place: Place) -> Result<()> {
        match (self.serde.skip, &self.serde.unfollowed) {
            (Some(span), _) if place == Place::Newtype => Err(Error::new(
                span,
                "a newtype's only field cannot be skipped; skip the field that holds it",
            )),
            (Some(span), _) => {
                self.skip.get_or_insert(self.serde.default.clone().unwrap_or_else(|| standard_default(span)));
                Ok(())
            }
            // The conversion is the same one.
            (None, Some((key, _))) if key == "try_from" && self.has("try_from") => Ok(()),
            (None, Some((key, span))) if self.skip.is_none() && !self.has("ignore_serde") => {
                let message = format!(
                    "vsm does not follow serde's `{key}`, so what it holds back would get through; state its \
                     rules in `#[elicit(…)]`, and add `ignore_serde` there"
                );
                Err(Error::new(*span, message))
            }
            _ => Ok(()),
        }
    }

    fn read_key(&mut self, meta: &ParseNestedMeta<'_>, place: Place) -> Result<()> {
        let (key, span) = (meta.path.to_token_stream().to_string(), meta.path.span());
        if !place.keys().contains(&key.as_str()) {
            return Err(meta.error(format!("expected one of `{}` here", place.keys().join("`, `"))));
        }
        let clashes = |earlier: &&String| match (earlier.as_str(), key.as_str()) {
            ("check", "check") => false,
            ("skip", _)
            | (_, "skip")
            | ("try_from", "parse")
            | ("parse", "try_from")
            | ("format", "length" | "matching")
            | ("length" | "matching", "format") => true,
            _ => **earlier == key,
        };
        if let Some(earlier) = self.given.iter().find(clashes) {
            return Err(meta.error(format!("`{key}` cannot follow `{earlier}`; remove one of them")));
        }
        self.given.push(key.clone());
        match key.as_str() {
            "rename" => self.rename = Some(filled(meta)?),
            "rename_all" => self.rename_all = Some(meta.value()?.parse()?),
            "tag" => self.tag = Some(filled(meta)?),
            "where" => self.condition = Some(filled(meta)?),
            "default" => self.default = Some(meta.value()?.parse()?),
            "skip" if place == Place::Field && meta.input.peek(Token![=]) => {
                self.skip = Some(meta.value()?.parse::<Expr>()?.into_token_stream());
            }
            "skip" => self.skip = Some(standard_default(span)),
            "ignore_serde" => {}
            "try_from" => self.conversion = Some(Conversion::TryFrom(meta.value()?.parse()?)),
            "parse" => self.conversion = Some(Conversion::Parse),
            "check" => self.checks.push(check(meta.input).map_err(|_| {
                meta.error(r#"write `check(is_valid, "The rule in words.")`, where `is_valid` is a `fn(&T) -> bool`"#)
            })?),
            "each" => {
                let mut each = Self::default();
                meta.parse_nested_meta(|meta| each.read_key(&meta, Place::Item))?;
                self.each = Some((span, Box::new(each)));
            }
            _ => self.bounds.push(bound(&key, meta)?),
        }
        Ok(())
    }

    /// The `Names` of what these options are on. A check's rule is part of its documentation.
    pub fn names(&self, name: &str, json_name: &str) -> TokenStream {
        let lines = self.doc.iter().cloned().chain(self.checks.iter().map(|(_, rule)| rule.value()));
        let doc = lines.collect::<Vec<_>>().join("\n");
        let doc = doc.trim();
        let prompts = self.prompts.iter().map(|(style, text)| quote!((#style, #text)));
        quote!(__vsm::Names { name: #name, json_name: #json_name, doc: #doc, prompts: &[#(#prompts),*] })
    }

    /// `shape`, with the bounds and the `where`.
    pub fn applied_to(&self, mut shape: TokenStream) -> TokenStream {
        if let Some((span, each)) = &self.each {
            let item = each.applied_to(quote_spanned!(*span=> #shape.item()));
            shape = quote!(#shape.with_item(&const { #item }));
        }
        let (bounds, condition) = (&self.bounds, self.condition.iter());
        quote!(#shape #(#bounds)* #(.with_condition(#condition))*)
    }

    pub fn has(&self, key: &str) -> bool {
        self.given.iter().any(|given| given == key)
    }

    pub fn each(&self) -> Option<&Self> {
        self.each.as_ref().map(|(_, each)| &**each)
    }

    /// The type that is asked for in place of `ty`.
    pub fn given_as(&self, ty: &Type) -> Type {
        match &self.conversion {
            Some(Conversion::TryFrom(raw)) => raw.clone(),
            Some(Conversion::Parse) => parse_quote!(String),
            None => ty.clone(),
        }
    }

    /// A `Result` of a `ty`, from `__json`, before the checks.
    pub fn decoded(&self, ty: &Type) -> TokenStream {
        let (given, json) = (self.given_as(ty), quote!(__json));
        let exact = self.has("range").then(|| quote!(.and_then(|value| __vsm::exact(value, #json))));
        let converted = self.conversion.as_ref().map(|conversion| match conversion {
            Conversion::TryFrom(raw) => quote_spanned!(raw.span()=> .and_then(__vsm::converted::<#raw, #ty>)),
            Conversion::Parse => quote_spanned!(ty.span()=> .and_then(__vsm::parsed::<#ty>)),
        });
        quote_spanned!(given.span()=> <#given as ::vsm::Elicit>::__decode(#json) #exact #converted)
    }

    /// The JSON of `value`, which is a `&ty`.
    pub fn encoded(&self, ty: &Type, value: impl ToTokens) -> TokenStream {
        match &self.conversion {
            Some(Conversion::TryFrom(raw)) => {
                quote_spanned!(raw.span()=> __vsm::converted_back::<#raw, #ty>(#value))
            }
            Some(Conversion::Parse) => quote!(__vsm::Json::from(::std::string::ToString::to_string(#value))),
            None => quote!(<#ty as ::vsm::Elicit>::__encode(#value)),
        }
    }

    /// `value`, a `Result`, after the checks.
    pub fn checked(&self, value: TokenStream) -> TokenStream {
        let checks = self.checks.iter().map(|(holds, rule)| {
            quote_spanned!(holds.span()=> .and_then(|value| __vsm::check(value, #holds, #rule)))
        });
        quote!(#value #(#checks)*)
    }
}

fn filled(meta: &ParseNestedMeta<'_>) -> Result<LitStr> {
    let text: LitStr = meta.value()?.parse()?;
    if text.value().trim().is_empty() {
        Err(Error::new(text.span(), "this cannot be empty"))
    } else {
        Ok(text)
    }
}

fn prompt(input: ParseStream<'_>) -> Result<(String, String)> {
    let (text, mut style) = (input.parse::<LitStr>()?.value(), String::new());
    if input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
        let key: Ident = input.parse()?;
        if key != "style" {
            return Err(Error::new(key.span(), r#"write `#[prompt("…", style = "human")]`"#));
        }
        input.parse::<Token![=]>()?;
        let written: LitStr = input.parse()?;
        style = written.value();
        if let Some(meant) = vsm_core::spelling::meant_style(&style, []) {
            let message =
                format!("this style looks like a slip; write `{meant}`, or a name that is less like it");
            return Err(Error::new(written.span(), message));
        }
        input.parse::<Option<Token![,]>>()?;
    }
    Ok((style, text))
}

fn check(input: ParseStream<'_>) -> Result<(Expr, LitStr)> {
    let inside;
    syn::parenthesized!(inside in input);
    let (holds, _, rule) = (inside.parse()?, inside.parse::<Token![,]>()?, inside.parse()?);
    inside.parse::<Option<Token![,]>>()?;
    Ok((holds, rule))
}

fn bound(key: &str, meta: &ParseNestedMeta<'_>) -> Result<TokenStream> {
    let span = meta.path.span();
    if let "range" | "length" = key {
        let Expr::Range(range) = meta.value()?.parse()? else {
            return Err(meta.error("expected a range, such as `1..=16`"));
        };
        let (low, high, decimals) = ends(&range)?;
        let is_half_open = matches!(range.limits, RangeLimits::HalfOpen(_));
        return match key {
            "range" => Ok(quote_spanned!(span=> .with_range(#low, #high, #decimals, #is_half_open))),
            _ if decimals > 0 => Err(meta.error("a length is a whole number")),
            _ => Ok(quote_spanned!(span=> .with_length(#low, #high, #is_half_open))),
        };
    }
    let text: LitStr = meta.value()?.parse()?;
    let format = match (key, text.value().as_str()) {
        ("matching", pattern) => {
            TextPattern::new(pattern).map_err(|error| Error::new(text.span(), error))?;
            quote!(Pattern(#text))
        }
        (_, "email") => quote!(Email),
        (_, "url") => quote!(Url),
        (_, "uuid") => quote!(Uuid),
        (_, "date") => quote!(Date),
        _ => return Err(Error::new(text.span(), r#"expected "email", "url", "uuid" or "date""#)),
    };
    Ok(quote_spanned!(span=> .with_format(__vsm::Format::#format)))
}

/// Each end of a range as an `Option<i128>` that counts its last decimal, and how many decimals it has.
fn ends(range: &syn::ExprRange) -> Result<(TokenStream, TokenStream, u32)> {
    let written = [&range.start, &range.end].map(|end| end.as_deref().and_then(literal));
    let fractions = written.iter().flatten().filter_map(|number| number.split_once('.'));
    let decimals = fractions.map(|(_, fraction)| fraction.len() as u32).max().unwrap_or(0);
    let end = |end: &Option<Box<Expr>>, written: &Option<String>| {
        let count = match (end, written) {
            (None, _) => return Ok(quote!(::core::option::Option::None)),
            (Some(end), Some(number)) => {
                let count = Decimal::count_of(number, decimals).map_err(|_| {
                    Error::new_spanned(end, "write this number plainly, in fewer than 38 digits")
                })?;
                quote!(#count)
            }
            (Some(end), None) if decimals > 0 => {
                return Err(Error::new_spanned(
                    end,
                    "both ends of a range with decimals must be written out",
                ));
            }
            // Only integers can be shifted, which keeps the cast from cutting a float's decimals off.
            (Some(end), None) => quote_spanned!(end.span()=> ((#end) << 0) as i128),
        };
        Ok(quote!(::core::option::Option::Some(#count)))
    };
    Ok((end(&range.start, &written[0])?, end(&range.end, &written[1])?, decimals))
}

fn literal(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => Some(number.base10_digits().to_owned()),
        Expr::Lit(ExprLit { lit: Lit::Float(number), .. }) => Some(number.base10_digits().to_owned()),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => Some(format!("-{}", literal(&unary.expr)?)),
        Expr::Group(group) => literal(&group.expr),
        _ => None,
    }
}
