//! What the attributes of a field do to its shape. All of it runs at compile time, so each panic here is a
//! compile error that points at the attribute.

use vsm_core::types::{MAX_ELEMENTS, TextType};

use super::floats::{MAX_F32, MAX_F64};
use super::shape::{Body, Declared, Format, Kind, Shape, have_fields};

#[doc(hidden)]
impl Shape {
    pub const fn integer(min: i128, max: i128) -> Self {
        Self::of(Kind::Number { min, max, decimals: 0, is_float: false })
    }

    pub const fn text(format: Format) -> Self {
        let (min, max) = match format {
            Format::Email => (3, 254),
            Format::Url => (3, TextType::ANY.max),
            Format::Uuid => (36, 36),
            Format::Date => (10, 10),
            Format::Any | Format::Pattern(_) => (0, TextType::ANY.max),
        };
        Self::of(Kind::Text { min, max, format })
    }

    pub(super) const fn is_nullable(self) -> bool {
        let base = self.base();
        base.is_optional || matches!(base.kind, Kind::Json)
    }

    pub const fn optional(self) -> Self {
        assert!(
            !self.is_nullable(),
            "an `Option` cannot hold an `Option` or JSON, since `null` could mean either; put that in a struct"
        );
        Self { is_optional: true, ..self }
    }

    /// The ends count the last of `written` decimals. One that is left out stays as the type has it.
    pub const fn with_range(
        self,
        low: Option<i128>,
        high: Option<i128>,
        written: u32,
        is_half_open: bool,
    ) -> Self {
        let Kind::Number { min, max, decimals, is_float } = self.kind else {
            panic!(
                "`range` is for numbers; write `length` for text or a list, and `each(range = …)` for items"
            )
        };
        let decimals = if is_float { written } else { decimals };
        assert!(
            !is_float || (written > 0 && low.is_some() && high.is_some()),
            "write a float's range with both ends and its decimals, as in `0.00..=500.00`"
        );
        assert!(written <= decimals, "this range has more decimals than the field's type");
        let factor = 10_i128.pow(decimals - written);
        let low = if let Some(low) = low { low * factor } else { min };
        let high = if let Some(high) = high { high * factor - is_half_open as i128 } else { max };
        assert!(
            is_float || (min <= low && high <= max),
            "this range has values that the field's type cannot hold"
        );
        assert!(low <= high, "this range is empty");
        Self { kind: Kind::Number { min: low, max: high, decimals, is_float }, ..self }
    }

    pub const fn with_length(self, low: Option<i128>, high: Option<i128>, is_half_open: bool) -> Self {
        let (least, most) = match self.kind {
            Kind::Text { min, max, format: Format::Any | Format::Pattern(_) }
            | Kind::List { min, max, .. } => (min as i128, max as i128),
            _ => panic!("`length` is for plain text and lists; write `range` for a number"),
        };
        let low = if let Some(low) = low { low } else { least };
        let high = if let Some(high) = high { high - is_half_open as i128 } else { most };
        assert!(low <= high, "this range is empty");
        assert!(least <= low && (least < most || high == most), "the field's type cannot have this length");
        let (min, max) = (low as usize, high as usize);
        let kind = match self.kind {
            Kind::List { item, .. } => {
                assert!(high <= MAX_ELEMENTS as i128, "a list has at most 1,024 items");
                Kind::List { item, min, max }
            }
            Kind::Text { format, .. } if high <= u32::MAX as i128 => Kind::Text { min, max, format },
            _ => panic!("a text's length must fit in 32 bits"),
        };
        Self { kind, ..self }
    }

    pub const fn with_format(self, format: Format) -> Self {
        match (self.kind, format) {
            (Kind::Text { min, max, format: Format::Any }, Format::Pattern(_)) => {
                Self { kind: Kind::Text { min, max, format }, ..self }
            }
            (Kind::Text { format: Format::Any, .. }, _) => Self { kind: Self::text(format).kind, ..self },
            _ => panic!("only plain text takes a `format` or `matching`"),
        }
    }

    pub const fn with_condition(self, condition: &'static str) -> Self {
        Self { condition: Some(condition), ..self.for_arithmetic() }
    }

    /// A `where` calculates exactly in 128 bits, so for it a float without a range has only the digits that it is sure to keep.
    pub const fn for_arithmetic(self) -> Self {
        let (max, decimals) = match self.kind {
            Kind::Number { max: MAX_F32, is_float: true, .. } => (9_999_999, 3),
            Kind::Number { max: MAX_F64, is_float: true, .. } => (999_999_999_999_999, 6),
            _ => return self,
        };
        Self { kind: Kind::Number { min: -max, max, decimals, is_float: true }, ..self }
    }

    pub const fn item(self) -> Self {
        let Kind::List { item, .. } = self.kind else { panic!("`each` is for the items of a list") };
        *item
    }

    pub const fn with_item(self, item: &'static Shape) -> Self {
        let Kind::List { min, max, .. } = self.kind else { return self };
        Self { kind: Kind::List { item, min, max }, ..self }
    }

    /// How many values it has, if it can be the key of a set or map.
    pub(super) const fn key_count(self) -> Option<u64> {
        let base = self.base();
        let count = match base.kind {
            _ if base.is_optional || base.condition.is_some() => return None,
            Kind::Bool => 2,
            Kind::Number { min, max, decimals: 0, .. } => max - min + 1,
            Kind::Declared(Declared { body: Body::Enum { variants, .. }, .. }) if !have_fields(variants) => {
                variants.len() as i128
            }
            _ => return None,
        };
        if count <= MAX_ELEMENTS as i128 { Some(count as u64) } else { None }
    }
}
