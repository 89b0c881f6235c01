//! A call's arguments and result come up several times in its journal entry. A large one is stored only the first time.
//!
//! Each later place holds `null`, and the member `repeats` says where it is, and where its value is.

use vsm_core::Json;
use vsm_core::result::Members;

const REPEATS: &str = "repeats";
/// A shorter value takes no more room than a reference to it.
const FEWEST_BYTES: usize = 100;

/// Only `args`, `effect_args`, `reply` and the members of `host` entries are looked at.
pub(super) fn leave_out_repeats(members: &mut Members) {
    let (mut firsts, mut repeats) = (Vec::<(String, &Json)>::new(), Vec::new());
    let mut visit = |value, place: &dyn Fn() -> String| {
        if size(value) < FEWEST_BYTES {
            return;
        }
        // The first is the arguments, and the last is the latest answer.
        match firsts.first().into_iter().chain(firsts.last()).find(|(_, first)| first.is_identical(value)) {
            Some((first, _)) => repeats.push((place(), first.as_str().into())),
            None => firsts.push((place(), value)),
        }
    };
    for (name, value) in &*members {
        match (name.as_str(), value) {
            ("args" | "effect_args" | "reply", _) => visit(value, &|| format!("/{name}")),
            ("host", Json::Array(answers)) => {
                for (position, answer) in answers.iter().enumerate() {
                    for (part, value) in
                        answer.members().iter().filter(|(part, _)| part == "args" || part == "ok")
                    {
                        visit(value, &|| format!("/host/{position}/{part}"));
                    }
                }
            }
            _ => {}
        }
    }
    if repeats.is_empty() {
        return;
    }
    let mut entry = Json::Object(std::mem::take(members));
    for (place, _) in &repeats {
        entry.pointer_mut(place).map(std::mem::take);
    }
    if let Json::Object(kept) = entry {
        *members = kept;
    }
    members.push((REPEATS.to_owned(), Json::Object(repeats)));
}

/// `None` if a reference leads nowhere.
pub(super) fn with_repeats(mut entry: Json) -> Option<Json> {
    let Json::Object(members) = &mut entry else { return None };
    let Some(position) = members.iter().position(|(name, _)| name == REPEATS) else { return Some(entry) };
    for (place, first) in members.remove(position).1.members() {
        *entry.pointer_mut(place)? = entry.pointer(first.as_str()?)?.clone();
    }
    Some(entry)
}

/// About that of its text.
fn size(json: &Json) -> usize {
    match json {
        Json::String(text) => text.len() + 2,
        Json::Array(items) => items.iter().map(size).sum::<usize>() + 2,
        Json::Object(members) => members.iter().map(|(name, value)| name.len() + 4 + size(value)).sum(),
        _ => 4,
    }
}
