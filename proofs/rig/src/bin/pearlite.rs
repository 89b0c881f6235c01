//! Parses every specification in a file for Creusot, which plain Rust would skip, and prints their number.

use pearlite_syn::{EnsuresTerm, Term, TermBlock};
use syn::{Expr, Item, Stmt};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name a file")?;
    let mut count = 0;
    for item in syn::parse_file(&std::fs::read_to_string(path)?)?.items {
        let Item::Fn(function) = item else { continue };
        count += specifications(&function).map_err(|error| {
            format!("in `{}`, line {}: {error}", function.sig.ident, error.span().start().line)
        })?;
    }
    println!("{count}");
    Ok(())
}

fn specifications(function: &syn::ItemFn) -> syn::Result<usize> {
    for attribute in &function.attrs {
        let body = match &function.block.stmts[..] {
            [Stmt::Macro(only)] => Some(&only.mac),
            [Stmt::Expr(Expr::Macro(only), None)] => Some(&only.mac),
            _ => None,
        };
        match (attribute.path().require_ident()?.to_string().as_str(), body) {
            ("requires", _) => drop(attribute.parse_args::<Term>()?),
            ("ensures", _) => drop(attribute.parse_args::<EnsuresTerm>()?),
            ("logic", Some(body)) => drop(body.parse_body_with(TermBlock::parse_within)?),
            _ => return Err(syn::Error::new_spanned(attribute, "this is no contract")),
        }
    }
    Ok(function.attrs.len())
}
