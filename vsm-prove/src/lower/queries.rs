//! Queries. Within a step, equal arguments give the same answer.

use vsm_core::Type;
use vsm_core::model::{Expr, QueryId};
use vsm_logic::Formula;

use super::Extent;
use super::lowering::{Lowering, QueryInput};
use super::symbolic::Symbolic;

impl Lowering<'_> {
    /// The answer is that of the first earlier query with equal arguments, or else a new input.
    ///
    /// Where the arguments are plain, the host is taken to be a function that also has answers to what it was
    /// not asked. The same question is then the same term wherever it stands, so a clause that repeats a guard
    /// is the same formula. Other arguments mean nothing off their own path, so only asked ones count.
    pub fn query(&mut self, query: QueryId, arguments: &[Expr]) -> Symbolic {
        let (declared, arguments) = (&self.machine[query], Symbolic::record(self.values(arguments)));
        let is_plain = |arguments: &Symbolic| {
            declared.parameters.iter().enumerate().all(|(at, field)| is_plain(arguments.part(at), &field.ty))
        };
        let is_function = is_plain(&arguments);
        let earlier = self.inputs.queries.iter().filter(|input| input.query == query && !input.is_repeat);
        let known =
            earlier.clone().rfind(|input| input.arguments == arguments).map(|input| input.answer.clone());
        let is_repeat = is_function && known.is_some();
        let mut cases = Vec::new();
        for input in earlier.filter(|input| !is_repeat && is_plain(&input.arguments) == is_function) {
            let is_same = input.arguments.equals(&mut self.terms, &arguments);
            let counts = if is_function { Formula::TRUE } else { input.is_asked };
            cases.push((self.terms.and(counts, is_same), input.answer.clone()));
        }
        self.budget.spend(self.inputs.queries.len() as u64);
        let is_fresh = known.is_none();
        let name = format!("{}(){}", declared.name, if declared.catches() { ".error" } else { "" });
        let otherwise = known.unwrap_or_else(|| self.input(&name, &declared.result));
        let fresh = is_fresh.then(|| otherwise.clone());
        cases.push((Formula::TRUE, otherwise));
        let answer = Symbolic::first_of(&mut self.terms, &cases);
        // A fold over an outline is also applied to items that the step may not get to.
        let is_outlined = matches!(self.encoding.extent, Extent::Outline(_));
        let is_asked = if is_outlined { self.is_reached() } else { self.path };
        let input = QueryInput { query, arguments, answer: answer.clone(), fresh, is_asked, is_repeat };
        let is_contradictory = if is_outlined { Formula::FALSE } else { self.has_answer_and_error(&input) };
        self.inputs.queries.push(input);
        self.assume(!is_contradictory);
        self.assume_valid(&answer, &declared.result);
        answer
    }

    /// One question cannot have an answer where it is used without a `catch`, and an error where it has one.
    fn has_answer_and_error(&mut self, input: &QueryInput) -> Formula {
        let error_of = self.machine[input.query].error_of;
        let Some(other) = error_of.or_else(|| self.machine.error_query(input.query)) else {
            return Formula::FALSE;
        };
        let mut ways = Vec::new();
        for earlier in self.inputs.queries.iter().filter(|earlier| earlier.query == other) {
            let error = if error_of.is_some() { &input.answer } else { &earlier.answer };
            let is_same = earlier.arguments.equals(&mut self.terms, &input.arguments);
            ways.push(self.terms.all([earlier.is_asked, is_same, error.truth()]));
        }
        self.terms.any(ways)
    }
}

/// Whether `equals` is an equivalence among such values whatever their terms come to, even outside their type.
fn is_plain(value: &Symbolic, ty: &Type) -> bool {
    match (value, ty.base()) {
        (Symbolic::Bool(_) | Symbolic::Number(_) | Symbolic::Text { .. } | Symbolic::Outline(_), _) => true,
        (Symbolic::Variant(..), Type::Enum(declared)) => !declared.has_fields(),
        (Symbolic::Record(_), Type::Struct(declared)) => {
            declared.fields.iter().enumerate().all(|(at, field)| is_plain(value.part(at), &field.ty))
        }
        _ => false,
    }
}
