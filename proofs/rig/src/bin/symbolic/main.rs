//! Executes the harnesses in a file for Kani on every input at once, and prints two SMT-LIB checks for each:
//! whether it can fail, by an assertion, an overflow or an index, and whether it can meet its cover check.
//!
//! It reads the generated text and shares no code with vsm. It knows only as much Rust as vsm generates.

mod expressions;
mod script;
mod statements;
mod value;

use std::collections::{BTreeMap, HashMap};

use script::{Script, Sort, Term};
use syn::{Item, ItemFn, Type};
use value::Value;

/// For z3. Putting each definition in its place first makes the largest model several times quicker.
const CHECK: &str = "(check-sat-using (then simplify solve-eqs smt))";

#[derive(Default)]
struct Items {
    constants: HashMap<String, syn::Expr>,
    structs: HashMap<String, syn::ItemStruct>,
    functions: HashMap<String, ItemFn>,
    harnesses: Vec<ItemFn>,
    /// The greatest value of the one type that all numbers have.
    max: i128,
}

struct Executor<'i> {
    items: &'i Items,
    script: Script,
    locals: BTreeMap<String, Value>,
    /// The condition under which execution gets here.
    path: Term,
    /// What the present function has returned so far, each with its path.
    returns: Vec<(Term, Value)>,
    fails: Term,
    covers: Term,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("name a file")?;
    let mut items = Items::default();
    items.add(syn::parse_file(&std::fs::read_to_string(path)?)?.items);
    for harness in &items.harnesses {
        let (locals, returns, script) = Default::default();
        let mut executor = Executor {
            items: &items,
            script,
            locals,
            path: Term::TRUE,
            returns,
            fails: Term::FALSE,
            covers: Term::FALSE,
        };
        executor.block(&harness.block);
        for question in [executor.fails, executor.covers] {
            println!("{}(assert {question})\n{CHECK}\n(reset)", executor.script.text);
        }
    }
    Ok(())
}

impl Items {
    fn add(&mut self, items: Vec<Item>) {
        for item in items {
            match item {
                Item::Const(it) => {
                    self.max = if type_name(&it.ty) == "i64" { i64::MAX.into() } else { i128::MAX };
                    self.constants.insert(it.ident.to_string(), *it.expr);
                }
                Item::Struct(it) => drop(self.structs.insert(it.ident.to_string(), it)),
                Item::Fn(it) if it.attrs.is_empty() => {
                    drop(self.functions.insert(it.sig.ident.to_string(), it))
                }
                Item::Fn(it) => self.harnesses.push(it),
                Item::Mod(it) => self.add(it.content.map(|(_, items)| items).unwrap_or_default()),
                _ => {}
            }
        }
    }
}

impl Executor<'_> {
    /// `parameter` is what `T` stands for.
    fn any(&mut self, ty: &Type, parameter: Option<&Type>) -> Value {
        let segment = match ty {
            Type::Array(array) => {
                let length = self.length(&array.len);
                return Value::of((0..length).map(|at| (at.to_string(), self.any(&array.elem, None))));
            }
            Type::Path(path) => &path.path.segments[0],
            _ => unsupported(ty),
        };
        match (type_name(ty).as_str(), parameter) {
            ("T", Some(parameter)) => self.any(parameter, None),
            ("bool", _) => Value::Scalar(self.script.unknown(Sort::Bool)),
            ("i64" | "i128", _) => {
                let number = self.script.unknown(Sort::Int);
                let fits = self.fits(number);
                self.script.text += &format!("(assert {fits})\n");
                Value::Scalar(number)
            }
            (name, _) => {
                let parameter = match &segment.arguments {
                    syn::PathArguments::AngleBracketed(it) => match &it.args[0] {
                        syn::GenericArgument::Type(ty) => Some(ty),
                        other => unsupported(other),
                    },
                    _ => None,
                };
                let fields = self.items.structs[name].fields.iter();
                let each = fields
                    .filter_map(|it| Some((it.ident.as_ref()?.to_string(), self.any(&it.ty, parameter))));
                Value::of(each)
            }
        }
    }

    fn fits(&mut self, number: Term) -> Term {
        self.script.apply(
            "<=",
            Sort::Bool,
            &[Term::Number(-self.items.max - 1), number, Term::Number(self.items.max)],
        )
    }

    fn assert(&mut self, condition: Term) {
        let broken = self.script.not(condition);
        let broken_here = self.script.and(self.path, broken);
        self.fails = self.script.or(self.fails, broken_here);
    }
}

fn type_name(ty: &Type) -> String {
    if let Type::Path(it) = ty { last_name(&it.path) } else { unsupported(ty) }
}

fn last_name(path: &syn::Path) -> String {
    path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default()
}

fn unsupported(syntax: &impl syn::spanned::Spanned) -> ! {
    panic!("line {} is beyond this program", syntax.span().start().line)
}
