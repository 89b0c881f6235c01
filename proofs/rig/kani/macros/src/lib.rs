//! The macros of the stand-in for Kani. They know only the shapes that vsm generates.

use proc_macro::{Delimiter, TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn proof(_: TokenStream, harness: TokenStream) -> TokenStream {
    harness
}

/// For a struct with public fields, and perhaps one parameter called `T`.
#[proc_macro_derive(Arbitrary)]
pub fn arbitrary(declaration: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = declaration.into_iter().collect();
    let name = words_after("struct", &tokens).concat();
    let is_generic = !words_after("<", &tokens).is_empty();
    let (bound, argument) = if is_generic { ("<T: kani::Arbitrary>", "<T>") } else { ("", "") };
    let fields = tokens.iter().flat_map(|token| match token {
        TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => {
            words_after("pub", &Vec::from_iter(body.stream()))
        }
        _ => Vec::new(),
    });
    let (reads, writes): (String, String) =
        fields.map(|field| (format!("{field}: kani::any(),"), format!("self.{field}.record(tape);"))).unzip();
    let code = format!(
        "impl{bound} kani::Arbitrary for {name}{argument} {{
            fn any() -> Self {{ Self {{ {reads} }} }}
            fn record(&self, tape: &mut kani::Tape) {{ {writes} }}
        }}"
    );
    code.parse().unwrap_or_default()
}

fn words_after(word: &str, tokens: &[TokenTree]) -> Vec<String> {
    tokens.windows(2).filter(|pair| pair[0].to_string() == word).map(|pair| pair[1].to_string()).collect()
}
