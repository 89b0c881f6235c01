//! Functions of values alone, which never fault.

use std::sync::Arc;

use crate::time::Zone;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// These four take two texts. With a constant for the second, the compiler writes a pattern instead.
    StartsWith,
    EndsWith,
    Contains,
    IsUnder,
    /// These pieces with the arguments between them. Each argument is a text, a number, a `Bool`, or an enum
    /// without fields.
    Format(Arc<[String]>),
    /// What a `Json` holds at this pointer, as an option of the expression's type.
    Get(Arc<str>),
    /// How far the zone's clocks are ahead of UTC at a time, as a duration.
    Offset(Zone),
    /// The date that is so many days after 1970-01-01. The argument's type keeps it on the calendar.
    DateOfDay,
}
