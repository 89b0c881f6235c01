//! What is known of a type at compile time.
//!
//! The hidden parts are public only so that macros can write them. They are no stable interface.

/// A type's name, parts and bounds, as constant data.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    #[doc(hidden)]
    pub kind: Kind,
    #[doc(hidden)]
    pub is_optional: bool,
    /// A `where` on the value, or on what the option holds.
    #[doc(hidden)]
    pub condition: Option<&'static str>,
}

/// A field of a struct or variant. Skipped fields have none.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    #[doc(hidden)]
    pub names: Names,
    #[doc(hidden)]
    pub shape: Shape,
    /// A `.vsm` constant.
    #[doc(hidden)]
    pub default: Option<&'static str>,
}

/// A variant of an enum.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    #[doc(hidden)]
    pub names: Names,
    #[doc(hidden)]
    pub fields: &'static [Field],
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Bool,
    /// The bounds count the last decimal.
    Number {
        min: i128,
        max: i128,
        decimals: u32,
        is_float: bool,
    },
    Time,
    Duration,
    Text {
        min: usize,
        max: usize,
        format: Format,
    },
    Json,
    Secret,
    List {
        item: &'static Shape,
        min: usize,
        max: usize,
    },
    Set(&'static Shape),
    Map {
        key: &'static Shape,
        value: &'static Shape,
    },
    Declared(&'static Declared),
}

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Any,
    Email,
    Url,
    Uuid,
    Date,
    Pattern(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Declared {
    pub names: Names,
    pub body: Body,
}

#[derive(Clone, Copy, Debug)]
pub enum Body {
    Alias(Shape),
    Struct { fields: &'static [Field], condition: Option<&'static str> },
    Enum { tag: &'static str, variants: &'static [Variant] },
}

/// All that a type, field or variant is called.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    /// In `.vsm` text.
    pub name: &'static str,
    pub json_name: &'static str,
    pub doc: &'static str,
    /// Each prompt's style and text. The style is empty for the plain one.
    pub prompts: &'static [(&'static str, &'static str)],
}

impl Shape {
    /// The name of a derived type, or else a word such as `Text` or `List`.
    pub const fn name(&self) -> &'static str {
        match self.kind {
            _ if self.is_optional => "Option",
            Kind::Declared(declared) => declared.names.name,
            Kind::Bool => "Bool",
            Kind::Number { .. } => "Number",
            Kind::Time => "Time",
            Kind::Duration => "Duration",
            Kind::Text { format: Format::Email, .. } => "Email",
            Kind::Text { format: Format::Url, .. } => "Url",
            Kind::Text { format: Format::Uuid, .. } => "Uuid",
            Kind::Text { format: Format::Date, .. } => "Date",
            Kind::Text { .. } => "Text",
            Kind::Json => "Json",
            Kind::Secret => "Secret",
            Kind::List { .. } => "List",
            Kind::Set(_) => "Set",
            Kind::Map { .. } => "Map",
        }
    }

    /// A derived type's doc comment, or nothing.
    pub const fn doc(&self) -> &'static str {
        if let Kind::Declared(declared) = self.kind { declared.names.doc } else { "" }
    }

    /// A derived type's prompt in `style`, or else its plain one.
    pub fn prompt(&self, style: &str) -> Option<&'static str> {
        if let Kind::Declared(declared) = self.kind { declared.names.prompt(style) } else { None }
    }

    /// A struct's fields; none for any other type.
    pub const fn fields(&self) -> &'static [Field] {
        match self.kind {
            Kind::Declared(Declared { body: Body::Struct { fields, .. }, .. }) => fields,
            _ => &[],
        }
    }

    /// An enum's variants; none for any other type.
    pub const fn variants(&self) -> &'static [Variant] {
        match self.kind {
            Kind::Declared(Declared { body: Body::Enum { variants, .. }, .. }) => variants,
            _ => &[],
        }
    }

    #[doc(hidden)]
    pub const fn of(kind: Kind) -> Self {
        Self { kind, is_optional: false, condition: None }
    }

    /// What is behind any newtypes.
    pub(super) const fn base(mut self) -> Self {
        while let Kind::Declared(Declared { body: Body::Alias(inner), .. }) = self.kind {
            let condition = if self.condition.is_some() { self.condition } else { inner.condition };
            self = Self { kind: inner.kind, is_optional: self.is_optional || inner.is_optional, condition };
        }
        self
    }
}

impl Field {
    /// The name in JSON.
    #[expect(clippy::misnamed_getters, reason = "callers only ever see the name in JSON")]
    pub const fn name(&self) -> &'static str {
        self.names.json_name
    }

    /// The doc comment, or nothing.
    pub const fn doc(&self) -> &'static str {
        self.names.doc
    }

    /// The prompt in `style`, or else the plain one.
    pub fn prompt(&self, style: &str) -> Option<&'static str> {
        self.names.prompt(style)
    }

    /// The field's type.
    pub const fn shape(&self) -> &Shape {
        &self.shape
    }
}

impl Variant {
    /// The name in JSON.
    #[expect(clippy::misnamed_getters, reason = "callers only ever see the name in JSON")]
    pub const fn name(&self) -> &'static str {
        self.names.json_name
    }

    /// The doc comment, or nothing.
    pub const fn doc(&self) -> &'static str {
        self.names.doc
    }

    /// The prompt in `style`, or else the plain one.
    pub fn prompt(&self, style: &str) -> Option<&'static str> {
        self.names.prompt(style)
    }

    /// The variant's fields.
    pub const fn fields(&self) -> &'static [Field] {
        self.fields
    }
}

impl Names {
    pub(super) const fn plain(name: &'static str) -> Self {
        Self { name, json_name: name, doc: "", prompts: &[] }
    }

    fn prompt(&self, style: &str) -> Option<&'static str> {
        let styled = |wanted| self.prompts.iter().find(|(style, _)| *style == wanted);
        styled(style).or_else(|| styled("")).map(|(_, text)| *text)
    }
}

pub(super) const fn have_fields(mut variants: &[Variant]) -> bool {
    while let [first, rest @ ..] = variants {
        if !first.fields.is_empty() {
            return true;
        }
        variants = rest;
    }
    false
}
