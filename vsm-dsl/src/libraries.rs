//! Works out which files share a set of names.
//!
//! A plain `use` adds a file to the set of the file that has it, and `use … as name` begins a new set.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use vsm_core::Span;

use crate::diagnostic::{Code, Diagnostic};
use crate::limits::MAX_FILES;
use crate::syntax::ast::{File, ItemKind, Name};

/// Files that share one set of names. One file may be in several.
pub struct Library {
    /// What goes before its names, such as `crm::`. It is empty for the machine's own.
    pub prefix: String,
    /// Positions among the sources, in order.
    pub files: BTreeSet<usize>,
}

/// The machine's own comes first. `used` gives the file for the path of each `use` that could be read.
pub fn resolve(files: &[File], used: &HashMap<Span, usize>, errors: &mut Vec<Diagnostic>) -> Vec<Library> {
    let (mut libraries, mut count) = (Vec::new(), 0);
    // Each has its prefix, its first file, and the names after `as` that lead to it.
    let mut pending = VecDeque::from([(String::new(), 0, Vec::<Span>::new())]);
    while let Some((prefix, first, way)) = pending.pop_front() {
        let (members, named) = members(files, used, first, errors);
        count += members.len();
        if let Some(&name) = way.last().filter(|_| count > MAX_FILES) {
            let message =
                format!("a machine is made of at most {MAX_FILES} files, counting one for each of its names");
            errors.push(Diagnostic::new(Code::FileTooLarge, name, message).with_help("merge some libraries"));
            break;
        }
        for (name, file) in named.into_values() {
            if way.contains(&name.span) {
                let message = format!("`{}` would be a library within itself", name.text);
                let help = "move what both files need into a third, and `use` that";
                errors.push(Diagnostic::new(Code::Recursion, name.span, message).with_help(help));
            } else {
                pending.push_back((
                    format!("{prefix}{}::", name.text),
                    file,
                    [&way[..], &[name.span]].concat(),
                ));
            }
        }
        libraries.push(Library { prefix, files: members });
    }
    libraries
}

type NamedFiles<'f> = BTreeMap<&'f str, (&'f Name, usize)>;

/// The files that `first` reaches by plain `use`s, and those that any of them uses with `as`.
fn members<'f>(
    files: &'f [File],
    used: &HashMap<Span, usize>,
    first: usize,
    errors: &mut Vec<Diagnostic>,
) -> (BTreeSet<usize>, NamedFiles<'f>) {
    let (mut members, mut named, mut pending) = (BTreeSet::from([first]), NamedFiles::new(), vec![first]);
    while let Some(file) = pending.pop() {
        for item in &files[file].items {
            let ItemKind::Use(path, name) = &item.kind else { continue };
            let Some(&other) = used.get(&path.span) else { continue };
            let Some(name) = name else {
                pending.extend(members.insert(other).then_some(other));
                continue;
            };
            let &mut (earlier, earlier_file) = named.entry(&name.text).or_insert((name, other));
            if earlier_file != other {
                let error = Diagnostic::new(
                    Code::DuplicateName,
                    name.span,
                    format!("`{}` names two libraries", name.text),
                );
                errors.push(
                    error.with_secondary(earlier.span, "the first is here").with_help("rename one of them"),
                );
            }
        }
    }
    (members, named)
}
