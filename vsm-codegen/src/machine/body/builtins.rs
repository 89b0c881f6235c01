//! The built-in functions.

use quote::quote;
use vsm_core::Type;
use vsm_core::model::{Builtin, Expr};

use super::Writer;
use crate::machine::code::Code;
use crate::machine::repr::{Repr, Width};

impl Writer<'_> {
    pub(super) fn apply(&mut self, builtin: &Builtin, arguments: &[Expr], result: &Type) -> Code {
        let test = match builtin {
            Builtin::StartsWith => quote!(str::starts_with),
            Builtin::EndsWith => quote!(str::ends_with),
            Builtin::Contains => quote!(str::contains),
            Builtin::IsUnder => quote!(rt::lies_under),
            Builtin::Format(pieces) => return self.format(pieces, arguments),
            Builtin::Get(pointer) => {
                let (repr, json) = (self.repr(result), self.value(&arguments[0]).bare().borrowed());
                let (item, pointer, spelling) = (repr.item().clone(), &**pointer, result.to_string());
                let lookup = quote!(rt::Lookup::new(&SOURCE, #pointer, #spelling));
                let lookup = quote!(({ static LOOKUP: rt::Lookup = #lookup; &LOOKUP }));
                return Code::call(quote!(#lookup.get::<#item>(#json)), repr);
            }
            Builtin::Offset(zone) => {
                let (name, repr) = (zone.name(), Repr::integer(Width::I128));
                let time = self.value_as(&arguments[0], &repr);
                let zone = quote!(({ static ZONE: rt::Zone = rt::Zone::named(#name); &ZONE }));
                return Code::call(quote!(#zone.offset_at(#time)), repr);
            }
            Builtin::DateOfDay => {
                let day = self.value_as(&arguments[0], &Repr::integer(Width::I64));
                return Code::call(quote!(rt::date_of_day(#day)), Repr::Text);
            }
        };
        let texts = arguments.iter().map(|argument| self.text(argument));
        Code::call(quote!(#test(#(#texts),*)), Repr::Bool)
    }

    fn format(&mut self, pieces: &[String], arguments: &[Expr]) -> Code {
        let shown = arguments.iter().map(|argument| match argument.ty.base() {
            Type::Text(_) => self.text(argument).tokens,
            _ => {
                let value = self.comparable(argument, &self.repr(&argument.ty)).borrowed();
                quote!(rt::Encode::outline(#value).in_prose().as_str())
            }
        });
        let (shown, last) = (shown.collect::<Vec<_>>(), pieces.last());
        let pieces = pieces.iter().take(shown.len());
        Code::call(quote!(Arc::<str>::from([#(#pieces, #shown,)* #last].concat())), Repr::Text)
    }
}
