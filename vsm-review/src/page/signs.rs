//! How to read the conditions, which are shown as they are written.

use maud::{Markup, html};
use vsm_core::Machine;

const SIGNS: [(&str, &str); 12] = [
    ("a && b", "a and b"),
    ("a || b", "a or b, or both"),
    ("!a", "not a"),
    ("a ==> b", "if a, then b"),
    ("==  !=", "equals, differs from"),
    ("1..=9", "from 1 to 9"),
    ("x += n", "x grows by n"),
    ("Some(x), None", "there is one, called x; there is none"),
    ("xs.all(|x| …)", "it holds for each x in xs; likewise any, count and filter"),
    ("at(S)", "the workflow is in the state S"),
    ("old(x)", "x as it was before the step"),
    ("confirmed()", "the person has said yes to this very step"),
];

/// Each is explained only if the machine's text has its first part.
const RARER_SIGNS: [(&str, &str, &str); 12] = [
    (".matches(", "t.matches(p)", "the regular expression p covers all of the text t"),
    (".glob(", "t.glob(p)", "the path t fits p, in which * stays within a folder and ** does not"),
    (".is_under(", "t.is_under(f)", "the path t is plainly the folder f or below it; links are not followed"),
    (".has_host(", "t.has_host(h)", "t is plainly a web address at the host h; redirects are not followed"),
    (".has_domain(", "t.has_domain(d)", "t is one plain mail address at d"),
    ("format(", "format(\"… {x}\")", "this text, with the value of x in its place"),
    (".get::<", "j.get::<T>(\"/a/b\")", "the member b of the member a of j, if that is a T"),
    (".date(", "t.date(zone)", "the date at the time t in that time zone"),
    (".hour(", "t.hour(zone)", "the hour at the time t in that time zone, from 0 to 23"),
    (".weekday(", "t.weekday(zone)", "the day of the week at the time t in that time zone; 1 is Monday"),
    ("Tally<", "t.sum(), t.count()", "the sum and the number of the recent additions to the tally t"),
    ("caller()", "caller()", "the name of whoever asks for the step"),
];

pub fn signs(machine: &Machine) -> Markup {
    let is_used = |text: &str| machine.sources.files.iter().any(|file| file.text.contains(text));
    let rarer =
        RARER_SIGNS.into_iter().filter(|(text, ..)| is_used(text)).map(|(_, sign, meaning)| (sign, meaning));
    let by_role =
        ("confirmed(r)", "someone other than the caller has said yes to this very step, in the role r");
    let rarer = rarer.chain((!machine.confirming_roles().is_empty()).then_some(by_role));
    html! {
        details.signs {
            summary { "How to read a condition" }
            dl { @for (sign, meaning) in SIGNS.into_iter().chain(rarer) { dt { code { (sign) } } dd { (meaning) } } }
            p {
                "A call is refused unless each " code { "only if" } " holds. A " code { "needs" }
                " is a claim to be proved: no run gets there without it. A capitalised name in a condition, \
                unless it is a constant or a choice, is a fact that holds only once a step " code { "establishes" } " it."
                @if machine.has_open_collections {
                    " Before " code { ".all" } " or " code { ".any" } " it is a type, and stands for every value of that type."
                }
                @if machine.has_shared_variables() { " An instance is one workflow." }
            }
        }
    }
}
