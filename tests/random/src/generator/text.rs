//! Tests on text, `format`, looking into `Json`, and calendar time.

use std::sync::Arc;

use vsm_core::Type;
use vsm_core::types::{NumberType, TextFormat, TextType};

use super::{Generator, Typed, typed};

/// Each method with some constants. Each constant tells some of the sampled texts apart.
const TESTS: [(&str, &[&str]); 8] = [
    ("starts_with", &["a", "", "A", "2026-", "/srv"]),
    ("ends_with", &["b", "a", "1", "𝄞"]),
    ("contains", &["b", "@", "-0", "ab"]),
    ("matches", &["(ab)+", "[ab]", "a|b|ab", ".?.?", "[A-Z]{2,3}", "2026-0[12]-.1", r"\\bab?\\b.*"]),
    ("glob", &["a*", "**/*.env", "?", "/srv/*"]),
    ("is_under", &["/srv", "a", "/"]),
    ("has_host", &["a.example", "*.example"]),
    ("has_domain", &["b", "mail.example"]),
];
/// The others take only a constant.
const COMPUTED_TESTS: [&str; 4] = ["starts_with", "ends_with", "contains", "is_under"];
const POINTERS: [&str; 4] = ["", "/a", "/a", "/b/0"];
const ZONES: [&str; 4] = ["UTC", "Europe/Oslo", "Asia/Kolkata", "America/St_Johns"];
const TIMES: [&str; 3] = ["1970-01-01T00:00:30Z", "1970-01-02T00:00:00Z", "2026-03-29T01:00:00Z"];
/// Longer than any value in writing, other than a text.
const LONGEST_SCALAR: usize = 80;

impl Generator {
    pub(super) fn text_test(&mut self, Typed { text, .. }: &Typed, depth: usize) -> Option<String> {
        if self.chance(30) {
            let other = self.chain(depth, &|ty| matches!(ty.base(), Type::Text(_)))?;
            // A constant that is no folder is an error, and only a plain name is surely no constant.
            let is_name =
                other.text.starts_with(['v', 'x', 'g']) && other.text.chars().all(char::is_alphanumeric);
            let method = self.random.pick(&COMPUTED_TESTS[..if is_name { 4 } else { 3 }]);
            return Some(format!("{text}.{method}({})", other.text));
        }
        let count = self.random.pick(&[4, TESTS.len()]);
        let (method, constants) = self.random.pick(&TESTS[..count]);
        Some(format!("{text}.{method}(\"{}\")", self.random.pick(constants)))
    }

    pub(super) fn format(&mut self) -> Option<Typed> {
        let is_writable = |ty: &Type| match ty.base() {
            Type::Enum(declared) => !declared.has_fields(),
            base => matches!(base, Type::Bool | Type::Number(_) | Type::Text(_)),
        };
        let (mut template, mut max) = (String::new(), 0);
        for value in self.several(1, 2, |this| this.named(is_writable)) {
            let (value, piece) = (value?, self.random.pick(&["", "", "a", "-", "/srv/"]));
            template += &format!("{piece}{{{}}}", value.text);
            max += piece.len() + if let Type::Text(own) = value.ty.base() { own.max } else { LONGEST_SCALAR };
        }
        Some(typed(format!("format(\"{template}\")"), &Type::Text(TextType { min: 0, max, format: None })))
    }

    pub(super) fn look_into(&mut self, json: &Typed) -> Option<Typed> {
        let number = Type::integer(0, 3);
        let ty = match self.random.below(4) {
            0 => number,
            1 => Type::List { item: Arc::new(number), min: 0, max: 2 },
            _ => Some(self.ty(8.0)).filter(|ty| !matches!(ty.base(), Type::Option(_) | Type::Json))?,
        };
        let text = format!("{}.get::<{ty}>(\"{}\")", json.text, self.random.pick(&POINTERS));
        Some(typed(text, &Type::Option(Arc::new(ty))))
    }

    pub(super) fn calendar(&mut self, time: &Typed) -> Option<Typed> {
        let (method, ty) = match self.random.below(3) {
            _ if !time.ty.base().fits_in(&Type::Number(NumberType::TIME)) => return None,
            0 => ("hour", Type::integer(0, 23)),
            1 => ("weekday", Type::integer(1, 7)),
            _ => ("date", Type::Text(TextType::of_format(TextFormat::Date))),
        };
        Some(typed(format!("{}.{method}(\"{}\")", time.text, self.random.pick(&ZONES)), &ty))
    }

    pub(super) fn declare_time_constant(&mut self) {
        let (name, time) = (self.name("C"), self.random.pick(&TIMES));
        self.emit(&format!("const {name}: Time = \"{time}\";"));
        self.scope.values.push(typed(name, &Type::Number(NumberType::TIME)));
    }
}
