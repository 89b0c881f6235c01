//! Makes a built-in function give both versions the same result for the same arguments.

use vsm_core::Type;
use vsm_core::model::Builtin;
use vsm_logic::Formula;
use vsm_prove::lower::{Application, Function, Inputs};

use super::Builder;
use crate::diff::convert::Origin;
use crate::diff::parts::read_alike;
use crate::wording::quoting::key;

impl Builder<'_, '_> {
    /// Where the arguments are plainly the same, one input serves both, as it does for a query.
    pub(super) fn merge_applications(&mut self, own: &Inputs, other: &Inputs) {
        for place in &other.applications {
            let mut also = place.clone();
            also.arguments.iter_mut().for_each(|(value, _)| *value = self.others_value(value));
            if let Some(twin) =
                own.applications.iter().find(|it| self.is_same_call(it, &also) == Formula::TRUE)
            {
                let converted =
                    self.converter(Origin::Machine).value(&twin.result.0, &twin.result.1, &also.result.1);
                self.bind(&place.result.0, converted);
            }
        }
    }

    pub(super) fn link_applications(&mut self, own: &Inputs, other: &Inputs) {
        for applied in &own.applications {
            for also in &other.applications {
                let is_same = self.is_same_call(applied, also);
                let ((value, from), (other, to)) = (&applied.result, &also.result);
                let (value, fits) = self.converter(Origin::Machine).value(value, from, to);
                let terms = &mut self.system.terms;
                let applies = terms.all([applied.is_real, also.is_real, is_same, fits]);
                let agree = value.equals(terms, other);
                self.facts.push(terms.implies(applies, agree));
            }
        }
    }

    fn is_same_call(&mut self, own: &Application, other: &Application) -> Formula {
        // What `get` finds depends on all that its type asks for.
        let is_get = matches!(own.function, Function::Builtin(Builtin::Get(_)));
        if own.function != other.function || (is_get && !self.is_same_type(&own.result.1, &other.result.1)) {
            return Formula::FALSE;
        }
        let mut conditions = Vec::new();
        for ((value, from), (also, to)) in own.arguments.iter().zip(&other.arguments) {
            // A `format` writes a number with its decimals, and a variant by its name.
            let unit = |ty: &Type| ty.as_number().map(|number| number.unit);
            conditions.push((unit(from) == unit(to) && read_alike(from, to)).into());
            let (value, fits) = self.converter(Origin::Machine).value(value, from, to);
            conditions.extend([fits, value.equals(self.terms(), also)]);
        }
        self.terms().all(conditions)
    }

    /// Whether they are written alike, and name no type that has changed.
    fn is_same_type(&self, own: &Type, other: &Type) -> bool {
        own.to_string() == other.to_string() && self.names_no_changed_type(own)
    }

    fn names_no_changed_type(&self, ty: &Type) -> bool {
        match ty {
            Type::Alias(_) | Type::Struct(_) | Type::Enum(_) => {
                !self.changed.contains(&key("type", &ty.to_string()))
            }
            _ => ty.item().into_iter().chain(ty.map_key()).all(|part| self.names_no_changed_type(part)),
        }
    }
}
