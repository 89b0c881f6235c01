//! A machine's types as constant `Shape`s, which is what a derived type has.

use proc_macro2::TokenStream;
use quote::quote;
use vsm_core::model::{ExprKind, Prompt, TemplatePart};
use vsm_core::types::{Field, Refinement, TextFormat, TextType, Unit};
use vsm_core::{Machine, Type, show};

pub struct Shapes<'s> {
    pub machine: &'s Machine,
    /// The shape of a declared type that has one elsewhere, so that it is written once however often it is used.
    pub named: &'s dyn Fn(&Type) -> Option<TokenStream>,
}

impl Shapes<'_> {
    /// An expression, for where `__vsm` is the support module.
    pub fn of(&self, ty: &Type) -> TokenStream {
        ty.declaration().and_then(|_| (self.named)(ty)).unwrap_or_else(|| self.written(ty, ""))
    }

    /// The same, but `ty` itself is spelt out. It is declared as `name`, unless that is empty.
    pub fn written(&self, ty: &Type, name: &str) -> TokenStream {
        let declared = |doc: &Option<String>, body| {
            let names = names(name, name, doc, &[]);
            quote!(Declared(&const { __vsm::Declared { names: #names, body: __vsm::Body::#body } }))
        };
        let kind = match ty {
            Type::Alias(alias) if name.is_empty() => return self.of(&alias.ty),
            Type::Alias(alias) => {
                let is_optional = matches!(alias.ty.base(), Type::Option(_));
                let (inner, condition) =
                    (self.of(&alias.ty), self.condition(&alias.refinement).filter(|_| !is_optional));
                let condition = condition.iter();
                declared(&alias.doc, quote!(Alias(#inner #(.with_condition(#condition))*)))
            }
            Type::Struct(record) => {
                let (fields, condition) =
                    (self.fields(&record.fields), optional(self.condition(&record.refinement)));
                declared(&record.doc, quote!(Struct { fields: #fields, condition: #condition }))
            }
            Type::Enum(choice) => {
                let variants = choice.variants.iter().map(|it| {
                    let (names, fields) =
                        (names(&it.name, &it.json_name, &it.doc, &it.prompts), self.fields(&it.fields));
                    quote!(::vsm::elicit::Variant { names: #names, fields: #fields })
                });
                let tag = &choice.tag;
                declared(&choice.doc, quote!(Enum { tag: #tag, variants: &const { [#(#variants),*] } }))
            }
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
            Type::Secret => quote!(Secret),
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
            // Only a variable is an open collection or a tally.
            Type::Json | Type::Never | Type::Open(_) | Type::Tally(_) => quote!(Json),
        };
        quote!(::vsm::elicit::Shape::of(__vsm::Kind::#kind))
    }

    fn fields(&self, fields: &[Field]) -> TokenStream {
        let fields = fields.iter().map(|field| {
            let (names, shape) =
                (names(&field.name, &field.json_name, &field.doc, &field.prompts), self.of(&field.ty));
            let default = field
                .default
                .as_ref()
                .filter(|_| has_literals(&field.ty))
                .map(|value| show::literal(value, &field.ty));
            let default = optional(default.filter(|text| self.stands_alone(text)));
            quote!(::vsm::elicit::Field { names: #names, shape: #shape, default: #default })
        });
        quote!(&const { [#(#fields),*] })
    }

    /// A `where` with its constants written out. One that needs more of the machine is left to the type's constructor.
    fn condition(&self, refinement: &Option<Refinement>) -> Option<String> {
        let (machine, condition) = (self.machine, &refinement.as_ref()?.condition);
        let mut constants = Vec::new();
        condition.walk(&mut |expr| {
            if let ExprKind::Constant(id) = expr.kind {
                constants.push((expr.span, show::literal(&machine[id].value, &machine[id].ty)));
            }
        });
        constants.sort();
        constants.dedup();
        let mut text = machine.sources.text(condition.span).to_owned();
        for (span, literal) in constants.into_iter().rev() {
            let range = span.start.checked_sub(condition.span.start)? as usize
                ..(span.end - condition.span.start) as usize;
            text.get(range.clone())?;
            text.replace_range(range, &format!("({literal})"));
        }
        self.stands_alone(&text).then_some(text)
    }

    /// Whether `text` names nothing that the machine declares.
    fn stands_alone(&self, text: &str) -> bool {
        let machine = self.machine;
        let types = machine.types.iter().filter_map(Type::declaration).map(|(name, _)| name);
        let functions = machine.functions.iter().map(|it| it.name.as_str());
        let mut declared = types.chain(functions).chain(machine.constants.iter().map(|it| it.name.as_str()));
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        !declared.any(|name| words.contains(&vsm_core::model::split_name(name).1))
    }
}

/// The language cannot write JSON.
fn has_literals(ty: &Type) -> bool {
    let mut has_json = false;
    ty.walk(&mut |part| {
        has_json |= matches!(part, Type::Json);
        true
    });
    !has_json
}

fn optional(text: Option<String>) -> TokenStream {
    match text {
        Some(text) => quote!(::core::option::Option::Some(#text)),
        None => quote!(::core::option::Option::None),
    }
}

fn names(name: &str, json_name: &str, doc: &Option<String>, prompts: &[Prompt]) -> TokenStream {
    let prompts = prompts.iter().filter_map(|prompt| match &prompt.text.parts[..] {
        [TemplatePart::Text(text)] => {
            let style = prompt.style.as_deref().unwrap_or_default();
            Some(quote!((#style, #text)))
        }
        _ => None,
    });
    let doc = doc.as_deref().unwrap_or_default().trim();
    quote!(__vsm::Names { name: #name, json_name: #json_name, doc: #doc, prompts: &[#(#prompts),*] })
}

fn of_text(TextType { min, max, format }: &TextType) -> TokenStream {
    let format = match format {
        None => quote!(Any),
        Some(TextFormat::Email) => quote!(Email),
        Some(TextFormat::Url) => quote!(Url),
        Some(TextFormat::Uuid | TextFormat::LowerCaseUuid) => quote!(Uuid),
        Some(TextFormat::Date) => quote!(Date),
        Some(TextFormat::Pattern(pattern)) => {
            let pattern = pattern.as_str();
            quote!(Pattern(#pattern))
        }
    };
    quote!(Text { min: #min, max: #max, format: __vsm::Format::#format })
}
