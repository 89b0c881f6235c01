//! Written types, type items and fields.

use std::sync::Arc;

use vsm_core::types::{
    AliasType, EnumType, Field, MAX_ELEMENTS, NumberType, Refinement, StructType, TextFormat, TextType, Unit,
    Variant, tool_result,
};
use vsm_core::{Span, Type};

use super::Checker;
use super::attributes::Subject;
use super::facts::Site;
use super::scope::Binding;
use crate::diagnostic::Code;
use crate::syntax::ast::{self, ItemKind, TypeKind};

pub const BUILT_IN_TYPES: [&str; 15] = [
    "Bool", "Int", "Text", "Email", "Url", "Uuid", "Date", "Time", "Duration", "Json", "Secret", "Option",
    "List", "Set", "Map",
];

const GENERIC_FORMS: &str =
    "write `Option<T>`, `List<T, 8>`, `List<T, 1..=5>`, `Set<K>`, `Map<K, V>` or `Tally<T, 24h>`";
const SECRET_HELP: &str =
    "a `Secret` is a parameter of a `by user` transition, and is only passed to a query or effect";

impl<'a> Checker<'a> {
    pub(super) fn type_item(&mut self, item: &'a ast::Item) -> Option<Type> {
        let doc = item.notes.doc.clone();
        let (ty, span) = match &item.kind {
            ItemKind::Alias(alias) => (self.alias(alias, doc)?, alias.name.span),
            ItemKind::Struct(declared) => (self.struct_type(declared, doc)?, declared.name.span),
            ItemKind::Enum(declared) => (self.enum_type(declared, &item.notes)?, declared.name.span),
            _ => return None,
        };
        self.within_limits(ty, span)
    }

    fn alias(&mut self, alias: &'a ast::Alias, doc: Option<String>) -> Option<Type> {
        let mut ty = self.unmatched_type(&alias.ty)?;
        if let Some(pattern) = &alias.ty.matching {
            let Type::Text(text @ TextType { format: None, .. }) = &mut ty else {
                let help = "write `Text matching \"…\"` or `Text(1..=9) matching \"…\"`";
                return self.fail(
                    Code::InvalidType,
                    alias.ty.span,
                    format!("`{ty}` cannot have a pattern"),
                    help,
                );
            };
            text.format = Some(TextFormat::Pattern(self.compile_pattern(&pattern.value, pattern.span)?));
        }
        let mut refinement = None;
        if let Some(condition) = &alias.refinement {
            if ty.is_for_variables() {
                let message = format!("a `{ty}` cannot have a `where`");
                return self.fail(Code::InvalidType, condition.span, message, "state it as an `invariant`");
            }
            let subject = self.new_local("self", alias.name.span, ty.clone());
            self.introduce("self", alias.name.span, Binding::Local(subject));
            refinement =
                Some(Refinement { subject, condition: self.condition(condition, Site::Refinement)? });
        }
        Some(Type::Alias(Arc::new(AliasType {
            name: self.scope.owner.to_owned(),
            doc,
            span: alias.name.span,
            ty,
            refinement,
        })))
    }

    fn struct_type(&mut self, declared: &'a ast::Struct, doc: Option<String>) -> Option<Type> {
        let fields = self.fields(&declared.fields, Subject::Field)?;
        let (name, span) = (self.scope.owner, declared.name.span);
        let build = |refinement| {
            let (name, doc, fields) = (name.to_owned(), doc.clone(), fields.clone());
            Type::Struct(Arc::new(StructType { name, doc, span, fields, refinement }))
        };
        let Some(condition) = &declared.refinement else { return Some(build(None)) };
        let subject = self.new_local("self", span, build(None));
        for (position, field) in declared.fields.iter().enumerate() {
            self.introduce(&field.name.text, field.name.span, Binding::Member(subject, position));
        }
        Some(build(Some(Refinement { subject, condition: self.condition(condition, Site::Refinement)? })))
    }

    fn enum_type(&mut self, declared: &'a ast::Enum, notes: &'a ast::Notes) -> Option<Type> {
        let (name, span) = (self.scope.owner.to_owned(), declared.name.span);
        let outer = self.attributes(notes, Subject::Enum);
        let tag = outer.tag.map_or("kind", |tag| &tag.value).to_owned();
        if declared.variants.is_empty() {
            return self.fail(
                Code::InvalidType,
                span,
                format!("`{name}` has no variants"),
                "give it at least one",
            );
        }
        self.distinct(declared.variants.iter().map(|variant| &variant.name))?;
        let variants = self.each(&declared.variants, |checker, variant| {
            checker.capitalisation(&variant.name, "a variant", true);
            let attributes = checker.attributes(&variant.notes, Subject::Variant);
            let fields = checker.fields(&variant.fields, Subject::Field)?;
            if let Some(field) = fields.iter().find(|field| field.json_name == tag) {
                let message = format!("`{tag}` is the member that names the variant in JSON");
                let help = "rename the field, or put `#[tag(\"…\")]` on the enum";
                checker.complain(Code::JsonNameClash, field.span, message, help);
            }
            Some(Variant {
                name: variant.name.text.clone(),
                json_name: attributes.json_name(&outer.respell(&variant.name.text)),
                title: attributes.json_name(&vsm_core::show::in_words(&variant.name.text)),
                doc: variant.notes.doc.clone(),
                span: variant.name.span,
                fields,
                prompts: checker.prompts(&attributes),
            })
        })?;
        self.distinct_in_json(
            variants.iter().map(|variant| (&*variant.name, &*variant.json_name, variant.span)),
        );
        Some(Type::Enum(Arc::new(EnumType { name, doc: notes.doc.clone(), span, tag, variants })))
    }

    pub(super) fn fields(&mut self, written: &'a [ast::Field], subject: Subject) -> Option<Vec<Field>> {
        let are_distinct = self.distinct(written.iter().map(|field| &field.name));
        let fields = self.each(written, |checker, field| checker.field(field, subject))?;
        self.distinct_fields_in_json(&fields);
        are_distinct.map(|()| fields)
    }

    pub(super) fn distinct_fields_in_json<'f>(&mut self, fields: impl IntoIterator<Item = &'f Field>) {
        self.distinct_in_json(fields.into_iter().map(|field| (&*field.name, &*field.json_name, field.span)));
    }

    pub(super) fn field(&mut self, field: &'a ast::Field, subject: Subject) -> Option<Field> {
        let is_parameter = !matches!(subject, Subject::Field | Subject::StateField | Subject::Variable);
        if subject != Subject::Variable {
            self.capitalisation(&field.name, if is_parameter { "a parameter" } else { "a field" }, false);
        }
        let attributes = self.attributes(&field.notes, subject);
        let takes_secrets = matches!(subject, Subject::TransitionParameter | Subject::HostParameter);
        let ty = match subject {
            Subject::Variable => self.variable_type(&field.ty),
            _ if takes_secrets => self.any_type(&field.ty).and_then(|ty| self.passable(ty, field.ty.span)),
            _ => self.storable_type(&field.ty),
        }?;
        if subject != Subject::TransitionParameter {
            // An `offer` gives the default of a query's or an effect's parameter to its transition.
            let default = field.default.as_ref().filter(|_| subject == Subject::PlainParameter);
            let default = default.map(|it| {
                (it, "a default", "only a parameter of `start`, a transition, a query or an effect can")
            });
            let choices = field.choices.as_ref();
            let choices =
                choices.map(|it| (it, "choices", "only a parameter of `start` or a transition can"));
            if let Some((extra, what, help)) = choices.or(default) {
                let message = format!("`{}` cannot have {what}", field.name.text);
                self.complain(Code::InvalidHeader, extra.span, message, help);
            }
        }
        let default = match &field.default {
            Some(default) => Some(self.initial_value(default, &ty)?),
            None => super::open::empty_value(&ty),
        };
        Some(Field {
            name: field.name.text.clone(),
            json_name: attributes.json_name(&field.name.text),
            doc: field.notes.doc.clone(),
            span: field.name.span,
            ty,
            default,
            prompts: self.prompts(&attributes),
            is_hidden: attributes.is_hidden,
        })
    }

    /// Any type but `Secret` and those that only variables have.
    pub(super) fn storable_type(&mut self, written: &'a ast::Type) -> Option<Type> {
        let ty = self.variable_type(written)?;
        self.passable(ty, written.span)
    }

    fn passable(&mut self, ty: Type, span: Span) -> Option<Type> {
        let help = match ty.as_open() {
            _ if !ty.is_for_variables() => return Some(ty),
            Some(open) => format!(
                "`{}` is not a finite type, so this has any number of keys; use a `List`, or a `var`",
                open.key
            ),
            None => "keep the tally in a `var`, and pass its `sum()`".to_owned(),
        };
        self.fail(Code::InvalidType, span, format!("only a variable can be a `{ty}`"), help)
    }

    /// Any type but `Secret`.
    pub(super) fn variable_type(&mut self, written: &'a ast::Type) -> Option<Type> {
        let ty = self.any_type(written)?;
        if matches!(ty.base(), Type::Secret) && self.purpose == crate::Purpose::Machine {
            return self.secret_misuse(written.span, "a `Secret` cannot be kept here".to_owned());
        }
        Some(ty)
    }

    pub(super) fn secret_misuse<T>(&mut self, span: Span, message: String) -> Option<T> {
        self.fail(Code::SecretMisuse, span, message, SECRET_HELP)
    }

    fn any_type(&mut self, written: &'a ast::Type) -> Option<Type> {
        if let Some(pattern) = &written.matching {
            let help = "declare `type Name = Text matching \"…\";` and use that name here";
            return self.fail(Code::InvalidType, pattern.span, "a pattern goes only in a `type` item", help);
        }
        self.unmatched_type(written)
    }

    /// The type without its `matching`.
    fn unmatched_type(&mut self, written: &'a ast::Type) -> Option<Type> {
        let span = written.span;
        match &written.kind {
            TypeKind::Single(single) => match single.as_name() {
                Some(name) => self.named_type(name),
                None => self.fail(
                    Code::InvalidType,
                    span,
                    "a number is not a type",
                    "write a range, such as `0..=9`",
                ),
            },
            TypeKind::Range(range) => self.number_type(range, span).map(Type::Number),
            TypeKind::Sized(name, length)
                if name.text == "Text" && matches!(length.kind, TypeKind::Range(_)) =>
            {
                let (min, max) = self.lengths(length, u32::MAX as usize)?;
                Some(Type::Text(TextType { min, max, format: None }))
            }
            TypeKind::Sized(..) => self.fail(
                Code::InvalidType,
                span,
                "only `Text` takes brackets, with a range in them",
                "write `Text(1..=80)`",
            ),
            TypeKind::Generic(name, arguments) => {
                let ty = self.generic_type(name, arguments, span)?;
                self.within_limits(ty, span)
            }
        }
    }

    pub(super) fn named_type(&mut self, name: &ast::Name) -> Option<Type> {
        let formatted = |format| Type::Text(TextType::of_format(format));
        Some(match name.text.as_str() {
            "Bool" => Type::Bool,
            "Int" => Type::Number(NumberType::INT),
            "Time" => Type::Number(NumberType::TIME),
            "Duration" => Type::Number(NumberType::DURATION),
            "Text" => Type::Text(TextType::ANY),
            "Email" => formatted(TextFormat::Email),
            "Url" => formatted(TextFormat::Url),
            "Uuid" if self.has_uuid_keys => formatted(TextFormat::LowerCaseUuid),
            "Uuid" => formatted(TextFormat::Uuid),
            "Date" => formatted(TextFormat::Date),
            "Json" => Type::Json,
            "Secret" => Type::Secret,
            generic @ ("Option" | "List" | "Set" | "Map") => {
                return self.fail(
                    Code::InvalidType,
                    name.span,
                    format!("`{generic}` needs arguments"),
                    GENERIC_FORMS,
                );
            }
            text => {
                if let Some(position) = self.types.position(&self.qualified(text)) {
                    return self.declared_type(position, name.span);
                }
                if let Some(ty) = self.built_in_struct(text) {
                    return Some(ty);
                }
                let help = match text {
                    "Tally" => "write `Tally<Money, 24h>`",
                    "String" | "string" | "str" => "write `Text`, or `Text(1..=80)`",
                    "f32" | "f64" | "float" | "Float" | "Decimal" => {
                        "write a range with decimals, such as `0.00..=500.00`"
                    }
                    "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" | "Integer" => {
                        "write a range, such as `0..=255`, or `Int`"
                    }
                    _ if self.constants.position(&self.qualified(text)).is_some() => {
                        "this is a constant; write a range that ends in it"
                    }
                    _ => "declare it with `type`, `enum` or `struct`",
                };
                return self.reject(self.unknown(
                    "type",
                    name,
                    self.types.names().chain(BUILT_IN_TYPES).chain([tool_result::NAME]),
                    help,
                ));
            }
        })
    }

    /// For a name that the machine does not declare. The struct joins the machine's types when it is first used.
    pub(super) fn built_in_struct(&mut self, name: &str) -> Option<Type> {
        if name == tool_result::NAME && !self.machine.types.iter().any(Type::is_tool_result) {
            self.machine.types.push(Type::tool_result());
        }
        (name == tool_result::NAME).then(Type::tool_result)
    }

    fn generic_type(&mut self, name: &ast::Name, arguments: &'a [ast::Type], span: Span) -> Option<Type> {
        match (name.text.as_str(), arguments) {
            ("Option", [written]) => {
                let item = self.storable_type(written)?;
                if matches!(item.base(), Type::Option(_) | Type::Json) {
                    let help = "in JSON, `null` could mean either; wrap the inner type in a struct";
                    return self.fail(
                        Code::InvalidType,
                        written.span,
                        format!("an `Option` cannot hold `{item}`"),
                        help,
                    );
                }
                Some(Type::Option(Arc::new(item)))
            }
            ("List", [item, length]) => {
                let (item, lengths) = (self.storable_type(item), self.lengths(length, MAX_ELEMENTS));
                let (min, max) = lengths?;
                Some(Type::List { item: Arc::new(item?), min, max })
            }
            ("Set", [key]) => self.keyed_type(key, None),
            ("Map", [key, value]) => self.keyed_type(key, Some(value)),
            ("Tally", [amount, window]) => self.tally_type(amount, window),
            ("List", [_]) => {
                self.fail(Code::InvalidType, span, "a `List` needs a greatest length", GENERIC_FORMS)
            }
            (text, _) => self.fail(
                Code::InvalidType,
                span,
                format!("`{text}` does not take these arguments"),
                GENERIC_FORMS,
            ),
        }
    }

    pub(super) fn key_type(&mut self, written: &'a ast::Type) -> Option<Type> {
        let ty = self.storable_type(written)?;
        self.finite(ty, written.span)
    }

    pub(super) fn finite(&mut self, ty: Type, span: Span) -> Option<Type> {
        if ty.key_count().is_some() {
            return Some(ty);
        }
        let is_integer = ty.as_number().is_some_and(|number| number.unit == Unit::INTEGER);
        if (is_integer || matches!(ty.base(), Type::Enum(it) if !it.has_fields()))
            && ty.refinements().is_empty()
        {
            let message = format!("`{ty}` has more than the {MAX_ELEMENTS} values that a key type may have");
            return self.fail(Code::TooManyElements, span, message, "use a smaller type");
        }
        let help = "a finite type is `Bool`, an enum without fields, or an integer range, with no `where`";
        self.fail(Code::InvalidType, span, format!("`{ty}` is not a finite type"), help)
    }

    fn number_type(&mut self, range: &'a ast::Range, span: Span) -> Option<NumberType> {
        if !range.inclusive {
            let help =
                format!("write `{}..={} - 1`", self.quote(range.low.span), self.quote(range.high.span));
            return self.fail(Code::InvalidType, span, "a type's range includes its end", help);
        }
        let (low, high) = (self.bound(&range.low), self.bound(&range.high));
        let (low, high) = (low?, high?);
        let unit = Unit::Decimals(low.unit.decimals().max(high.unit.decimals()));
        let (Some(low), Some(high)) =
            (super::arithmetic::rescale(low, unit), super::arithmetic::rescale(high, unit))
        else {
            return self.too_large(span);
        };
        if low.min > high.max {
            let message = format!("the range `{}..={}` is empty", unit.show(low.min), unit.show(high.max));
            return self.fail(Code::InvalidType, span, message, "put the smaller bound first");
        }
        Some(NumberType { unit, min: low.min, max: high.max })
    }

    /// A constant number, as the type that holds it alone.
    fn bound(&mut self, bound: &'a ast::Expr) -> Option<NumberType> {
        let (value, ty) = self.constant_value(bound, None)?;
        match (value.as_number(), ty.as_number()) {
            (Some(count), Some(NumberType { unit: unit @ Unit::Decimals(_), .. })) => {
                Some(NumberType { unit, min: count, max: count })
            }
            _ => self.fail(
                Code::InvalidType,
                bound.span,
                format!("a bound is a number, not `{ty}`"),
                "use `where` for other limits",
            ),
        }
    }

    fn lengths(&mut self, written: &'a ast::Type, limit: usize) -> Option<(usize, usize)> {
        let range = match &written.kind {
            TypeKind::Range(range) => self.number_type(range, written.span)?,
            TypeKind::Single(most) => {
                self.bound(most).map(|most| NumberType { min: most.min.min(0), ..most })?
            }
            _ => {
                return self.fail(
                    Code::InvalidType,
                    written.span,
                    "expected a length, found a type",
                    GENERIC_FORMS,
                );
            }
        };
        if range.unit != Unit::INTEGER || range.min < 0 {
            return self.fail(
                Code::InvalidType,
                written.span,
                "a length is a whole number, from zero up",
                "change the bound",
            );
        }
        if range.max > limit as i128 {
            let message = format!("a length of {} is past the limit of {limit}", range.max);
            return self.fail(
                Code::TooManyElements,
                written.span,
                message,
                "keep large data in the host, and query it",
            );
        }
        Some((range.min as usize, range.max as usize))
    }
}
