//! The modules of machines that are generated together, and so share the types of their libraries.
//!
//! The first machine to use a type defines it. Its fields are open to a private module round them all, and no further.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use vsm_core::Type;
use vsm_core::types::{TextFormat, TextType};

use super::names::Names;
use super::repr::is_own_type;
use super::{Module, write};
use crate::{Error, Loaded};

/// Never empty.
pub struct Modules(Vec<Module>);

/// What a module has to do with the others.
#[derive(Default)]
pub(super) struct Siblings {
    /// By its name in this machine, the path of each type that another module defines.
    pub types: HashMap<String, TokenStream>,
    /// That of the fields of types.
    pub visibility: TokenStream,
}

impl Modules {
    /// Each machine comes with whether it is proved. Their paths go from `root`.
    pub fn new(root: &Path, machines: &[(Loaded, bool)]) -> Result<Self, Error> {
        let (mut defined, mut modules) = (HashMap::new(), Vec::<Module>::new());
        for (Loaded { machine, .. }, is_proved) in machines {
            let identity = |ty: &Type| {
                let (name, span) = ty.declaration().filter(|(_, span)| span.file > 0 && is_own_type(ty))?;
                let file = root.join(&machine.sources.file(span)?.path).canonicalize().ok()?;
                Some((name.to_owned(), (file, span.start, lowers_uuids(ty))))
            };
            let own: Vec<_> = machine.types.iter().filter_map(identity).collect();
            let types = own
                .iter()
                .filter_map(|(name, it)| Some((name.clone(), TokenStream::clone(defined.get(it)?))));
            let visibility = if machines.len() > 1 { quote!(pub(super)) } else { quote!() };
            let module = Module::among(machine, *is_proved, &Siblings { types: types.collect(), visibility });
            if modules.iter().any(|other| other.name == module.name) {
                return Err(Error(format!(
                    "two machines would be the module `{}`\nhelp: rename one",
                    module.name
                )));
            }
            let (names, owner) = (Names::new(machine), &module.name);
            for (name, identity) in own {
                let name = names.of_type(&name);
                defined.entry(identity).or_insert(quote!(super::#owner::#name));
            }
            modules.push(module);
        }
        if modules.is_empty() { Err(Error("there is no machine".to_owned())) } else { Ok(Self(modules)) }
    }

    /// Writes a file for `include!`, named after the first machine, and gives its path.
    pub fn write(&self, folder: &Path) -> Result<PathBuf, Error> {
        write(folder, &self.0[0].name, self.to_token_stream())
    }

    /// Writes a file for `mod name;`, and gives its path. Several machines are within the module `machines`.
    pub fn write_module(&self, folder: &Path) -> Result<PathBuf, Error> {
        match &self.0[..] {
            [only] => only.write(folder),
            _ => write(folder, &format_ident!("machines"), self.to_token_stream()),
        }
    }
}

impl ToTokens for Modules {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self(modules) = self;
        if let [only] = &modules[..] {
            return only.to_tokens(tokens);
        }
        let (outer, names) =
            (format_ident!("__machines_{}", modules[0].name), modules.iter().map(|it| &it.name));
        tokens.extend(
            quote!(mod #outer { #(#modules)* } #[allow(unused_imports)] pub use #outer::{#(#names),*};),
        );
    }
}

/// A machine that has UUIDs as keys keeps all of them in lower case, so its types are not quite those of another.
fn lowers_uuids(ty: &Type) -> bool {
    let mut lowers = false;
    ty.walk(&mut |part| {
        lowers |= matches!(part, Type::Text(TextType { format: Some(TextFormat::LowerCaseUuid), .. }));
        true
    });
    lowers
}
