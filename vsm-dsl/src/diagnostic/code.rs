//! The stable name of each kind of diagnostic.

macro_rules! codes {
    (errors { $($error:ident = $error_name:literal,)* } warnings { $($warning:ident = $warning_name:literal,)* }) => {
        /// A kind of diagnostic. `docs/diagnostics.md` lists them, and `explanations.txt` explains them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Code {
            $($error,)*
            $($warning,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$error,)* $(Self::$warning,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$error => $error_name,)*
                    $(Self::$warning => $warning_name,)*
                }
            }

            pub fn severity(self) -> Severity {
                match self {
                    $(Self::$error)|* => Severity::Error,
                    $(Self::$warning)|* => Severity::Warning,
                }
            }
        }
    };
}

codes! {
    errors {
        Syntax = "syntax",
        UnreadableFile = "unreadable_file",
        MisplacedItem = "misplaced_item",
        MissingStart = "missing_start",
        UnknownName = "unknown_name",
        DuplicateName = "duplicate_name",
        EmptySelection = "empty_selection",
        AmbiguousVariant = "ambiguous_variant",
        Capitalisation = "capitalisation",
        ReservedName = "reserved_name",
        Shadowing = "shadowing",
        Recursion = "recursion",
        InvalidAttribute = "invalid_attribute",
        JsonNameClash = "json_name_clash",
        InvalidType = "invalid_type",
        InvalidRegex = "invalid_regex",
        TypeMismatch = "type_mismatch",
        LostDecimals = "lost_decimals",
        OutOfRange = "out_of_range",
        WrongArguments = "wrong_arguments",
        MissingField = "missing_field",
        InvalidPattern = "invalid_pattern",
        NotExhaustive = "not_exhaustive",
        NotConstant = "not_constant",
        NotAssignable = "not_assignable",
        Unassigned = "unassigned",
        SecretMisuse = "secret_misuse",
        OutsideStep = "outside_step",
        OpenKeys = "open_keys",
        MisplacedOld = "misplaced_old",
        MisplacedStatement = "misplaced_statement",
        WrongConfirmer = "wrong_confirmer",
        RefusalAfterRun = "refusal_after_run",
        InvalidHeader = "invalid_header",
        UndeclaredTarget = "undeclared_target",
        MissingGoto = "missing_goto",
        WrongRole = "wrong_role",
        PromptCanFault = "prompt_can_fault",
        UnreachableState = "unreachable_state",
        DeadEnd = "dead_end",
        FileTooLarge = "file_too_large",
        TooDeep = "too_deep",
        TooManyElements = "too_many_elements",
        TooManyValues = "too_many_values",
        NumberTooLarge = "number_too_large",
        Refuted = "refuted",
        TestFailed = "test_failed",
    }
    warnings {
        UnreachableCode = "unreachable_code",
        RevealsHidden = "reveals_hidden",
        MissingFormat = "missing_format",
        DenyList = "deny_list",
        RuleNotApplied = "rule_not_applied",
        CannotFinish = "cannot_finish",
        NeverFires = "never_fires",
        NeverReached = "never_reached",
        Stuck = "stuck",
        Trapped = "trapped",
        Vacuous = "vacuous",
        Unknown = "unknown",
    }
}

impl Code {
    /// Whether `#[allow]` can name it. A verdict is never silenced.
    pub fn can_be_allowed(self) -> bool {
        self.severity() == Severity::Warning && self != Self::Unknown
    }

    /// What it means, and an example as a diff from the mistake to its cure. Some have no example.
    pub fn explanation(self) -> (&'static str, &'static str) {
        let mut entries = include_str!("explanations.txt").split("=== ").filter_map(|it| it.split_once('\n'));
        let text = entries.find(|(name, _)| *name == self.as_str()).map_or("", |(_, text)| text.trim_end());
        text.split_once("\n---\n").unwrap_or((text, ""))
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.as_str() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}
