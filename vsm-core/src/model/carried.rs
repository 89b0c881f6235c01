//! Arguments that a machine only carries to its host, and the bounds that do not apply to them.

use std::collections::{HashMap, HashSet};

use crate::source::Span;

/// Every type has bounds, though a server's schema may have none. An `#[assumed]` constant stands for such a bound.
/// It applies only to an argument that something reads, since no step or proof can depend on any other.
#[derive(Clone, Debug, Default)]
pub struct Carried {
    /// The parameters that nothing reads, by the place of their names.
    pub parameters: HashSet<Span>,
    /// For each parameter, struct's field and alias whose type names such a constant, by the place of its name.
    pub assumed: HashMap<Span, Assumed>,
}

/// Which bounds of one written type are assumed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumed {
    /// A bit for the greatest length of each nested list, the lowest for the outermost.
    pub lists: u32,
    /// The lower bound of the number within those lists.
    pub min: bool,
    /// Its upper bound, or a text's greatest length.
    pub max: bool,
}

impl Carried {
    /// The assumed bounds of the parameter, field or alias whose name is at `name`.
    pub fn assumed_at(&self, name: Span) -> Assumed {
        self.assumed.get(&name).copied().unwrap_or_default()
    }
}

impl Assumed {
    pub fn has_any_length(self) -> bool {
        self.lists & 1 == 1
    }

    /// For the items of a list.
    #[must_use]
    pub fn of_items(self) -> Self {
        Self { lists: self.lists >> 1, ..self }
    }
}
