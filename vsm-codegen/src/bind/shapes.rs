//! A machine's types as constant `Shape`s, for rustc to compare with those of Rust types.

use std::collections::BTreeMap;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use vsm_core::Type;
use vsm_core::types::{Field, TextFormat, TextType, Unit};

/// Has a constant for each declared type, so that one which is used many times is written once.
#[derive(Default)]
pub struct Shapes(BTreeMap<String, TokenStream>);

impl Shapes {
    /// An expression. It has only what decides whether two types fit: no prompt, `where` or doc comment.
    pub fn of(&mut self, ty: &Type) -> TokenStream {
        let kind = match ty.base() {
            Type::Option(item) => {
                let item = self.of(item);
                return quote!(#item.optional());
            }
            Type::Bool => quote!(Bool),
            Type::Number(number) => match (number.unit, number.min, number.max) {
                (Unit::Time, ..) => quote!(Time),
                (Unit::Duration, ..) => quote!(Duration),
                (Unit::Decimals(decimals), min, max) => {
                    quote!(Number { min: #min, max: #max, decimals: #decimals, is_float: false })
                }
            },
            Type::Text(text) => of_text(text),
            Type::Secret => of_text(&TextType::ANY),
            Type::List { item, min, max } => {
                let item = self.of(item);
                quote!(List { item: &const { #item }, min: #min, max: #max })
            }
            Type::Set(key) => {
                let key = self.of(key);
                quote!(Set(&const { #key }))
            }
            Type::Map { key, value } => {
                let (key, value) = (self.of(key), self.of(value));
                quote!(Map { key: &const { #key }, value: &const { #value } })
            }
            Type::Struct(declared) => self.declare(&declared.name, |this| {
                let fields = this.fields(&declared.fields);
                quote!(Struct { fields: #fields, condition: ::core::option::Option::None })
            }),
            Type::Enum(declared) => self.declare(&declared.name, |this| {
                let variants = declared.variants.iter().map(|variant| {
                    let (names, fields) = (names(&variant.json_name), this.fields(&variant.fields));
                    quote!(::vsm::elicit::Variant { names: #names, fields: #fields })
                });
                let tag = &declared.tag;
                quote!(Enum { tag: #tag, variants: &const { [#(#variants),*] } })
            }),
            // No host is given an open collection or a tally.
            Type::Json | Type::Alias(_) | Type::Never | Type::Open(_) | Type::Tally(_) => quote!(Json),
        };
        quote!(::vsm::elicit::Shape::of(__vsm::Kind::#kind))
    }

    pub fn constants(self) -> TokenStream {
        self.0.into_values().collect()
    }

    fn declare(&mut self, name: &str, body: impl FnOnce(&mut Self) -> TokenStream) -> TokenStream {
        let constant = format_ident!("__SHAPE_{name}");
        if !self.0.contains_key(name) {
            let (names, body) = (names(name), body(self));
            let declared = quote!(__vsm::Declared { names: #names, body: __vsm::Body::#body });
            self.0.insert(name.to_owned(), quote!(const #constant: __vsm::Declared = #declared;));
        }
        quote!(Declared(&#constant))
    }

    fn fields(&mut self, fields: &[Field]) -> TokenStream {
        let fields = fields.iter().map(|field| {
            let (names, shape) = (names(&field.json_name), self.of(&field.ty));
            let default = if field.default.is_some() { quote!(Some("")) } else { quote!(None) };
            quote!(::vsm::elicit::Field { names: #names, shape: #shape, default: ::core::option::Option::#default })
        });
        quote!(&const { [#(#fields),*] })
    }
}

fn names(name: &str) -> TokenStream {
    quote!(__vsm::Names { name: #name, json_name: #name, doc: "", prompts: &[] })
}

fn of_text(TextType { min, max, format }: &TextType) -> TokenStream {
    let format = match format {
        None => quote!(Any),
        Some(TextFormat::Email) => quote!(Email),
        Some(TextFormat::Url) => quote!(Url),
        Some(TextFormat::Uuid) => quote!(Uuid),
        Some(TextFormat::Date) => quote!(Date),
        Some(TextFormat::Pattern(pattern)) => {
            let pattern = pattern.as_str();
            quote!(Pattern(#pattern))
        }
    };
    quote!(Text { min: #min, max: #max, format: __vsm::Format::#format })
}
