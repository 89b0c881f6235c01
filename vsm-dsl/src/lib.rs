//! The parser and type checker of the vsm language.
