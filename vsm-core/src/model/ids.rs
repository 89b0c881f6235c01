//! Positions in a [`Machine`]'s tables.

use std::ops::Index;

use super::{
    Constant, Effect, Function, Local, Machine, Prop, Property, Query, Role, State, Total, Transition,
    Variable,
};

macro_rules! ids {
    ($($id:ident $(=> $table:ident: $item:ty)?,)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(u32);

        impl $id {
            pub const fn new(index: usize) -> Self {
                // INVARIANT: the limit on a file's size keeps every table far below 2^32 entries.
                Self(index as u32)
            }

            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        $(impl Index<$id> for Machine {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.index()]
            }
        })?
    )*};
}

ids! {
    ConstantId => constants: Constant,
    EffectId => effects: Effect,
    FieldId,
    FunctionId => functions: Function,
    LocalId => locals: Local,
    PropId => props: Prop,
    PropertyId => properties: Property,
    QueryId,
    RoleId => roles: Role,
    StateId => states: State,
    TotalId => totals: Total,
    TransitionId => transitions: Transition,
    VariableId => variables: Variable,
}

/// The ids of [`Machine::query_errors`] follow those of [`Machine::queries`].
impl Index<QueryId> for Machine {
    type Output = Query;

    fn index(&self, id: QueryId) -> &Query {
        self.queries.get(id.index()).unwrap_or_else(|| &self.query_errors[id.index() - self.queries.len()])
    }
}

impl RoleId {
    pub const AGENT: Self = Self(0);
    pub const USER: Self = Self(1);
    pub const HOST: Self = Self(2);
}

impl TransitionId {
    pub const START: Self = Self(0);
}
