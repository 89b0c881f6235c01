//! Turns a condition on a text's identity back into the machine's own tests of that text.

use vsm_core::model::ExprKind;
use vsm_core::{Machine, Span};
use vsm_logic::{Assignment, Formula, FormulaView, Node, Variable};

use crate::lower::{DATES, TextClasses};
use crate::system::{Meaning, System, variables_in};

/// A pattern's position, and whether it matches.
type Test = (usize, bool);

/// The identity of a text, if `formula` asks nothing but which class that text is in.
pub fn tested_slot(system: &System<'_>, formula: Formula) -> Option<Variable> {
    let (terms, classes) = (&system.terms, system.encoding.identities.classes.as_ref()?);
    let [slot] = variables_in(terms, [Node::Formula(formula)])[..] else { return None };
    let is_border = |cut| {
        cut == DATES.0 || (0..=classes.automaton.classes.len()).any(|it| TextClasses::identities(it).0 == cut)
    };
    let splits_no_class = |node| match node {
        Node::Formula(part) => match terms.view(part) {
            FormulaView::AtMost(term, bound) => {
                let is_slot = terms.linear(term).as_atom().and_then(|it| terms.as_variable(Node::Atom(it)));
                is_slot.is_some() && bound.to_i128().and_then(|it| it.checked_add(1)).is_some_and(is_border)
            }
            _ => true,
        },
        _ => true,
    };
    let is_identity = matches!(system.slot(slot)?.meaning, Meaning::Identity);
    (is_identity && terms.post_order([Node::Formula(formula)], |_| false).into_iter().all(splits_no_class))
        .then_some(slot)
}

/// Such a formula as alternatives, each of which is a list of tests that must all hold.
pub fn describe(system: &System<'_>, formula: Formula) -> Option<Vec<Vec<String>>> {
    let (slot, classes) = (tested_slot(system, formula)?, system.encoding.identities.classes.as_ref()?);
    let (terms, name) = (&system.terms, system.terms.name(slot));
    let holds_at = |identity| {
        let mut assignment = Assignment::new();
        assignment.set(slot, identity);
        assignment.evaluator().formula(terms, formula)
    };
    let identity = |class| if classes.is_of_dates(class) { 0 } else { TextClasses::identities(class).0 };
    let holds: Vec<bool> = (0..classes.automaton.classes.len()).map(|it| holds_at(identity(it))).collect();
    let show = |&(pattern, matches): &Test| {
        format!(
            "{}{name}{}",
            if matches { "" } else { "!" },
            call_of(system.machine, &classes.patterns[pattern])
        )
    };
    let mut cases: Vec<Vec<String>> =
        cover(classes, &holds).iter().map(|tests| tests.iter().map(show).collect()).collect();

    // The empty text has no identity, and nor has `None`. The slot then rests at zero, which is in no class.
    let named = |wanted: String| system.slots.iter().find(|it| terms.name(it.variable) == wanted);
    let option = name.strip_suffix(".value").filter(|option| named(format!("{option}.is_some()")).is_some());
    let can_be_empty = named(format!("{name}.len()")).is_some_and(|length| length.rest == 0);
    let (if_absent, if_present) = match option {
        _ if can_be_empty && holds_at(0) != holds[classes.automaton.class_of("")] => {
            (format!("{name}.is_empty()"), format!("!{name}.is_empty()"))
        }
        Some(option) if !can_be_empty => (format!("{option}.is_none()"), format!("{option}.is_some()")),
        _ => return Some(cases),
    };
    if holds_at(0) {
        cases.insert(0, vec![if_absent]);
    } else {
        cases.iter_mut().for_each(|tests| tests.insert(0, if_present.clone()));
    }
    Some(cases)
}

/// Short lists of tests, such that a class passes one of the lists exactly if it `is_wanted`.
fn cover(classes: &TextClasses, is_wanted: &[bool]) -> Vec<Vec<Test>> {
    let all = &classes.automaton.classes;
    let passes = |class: usize, tests: &[Test]| {
        tests.iter().all(|(pattern, matches)| all[class].patterns.contains(pattern) == *matches)
    };
    let mut cases: Vec<Vec<Test>> = Vec::new();
    for class in (0..all.len()).filter(|&class| is_wanted[class]) {
        if cases.iter().any(|tests| passes(class, tests)) {
            continue;
        }
        let mut tests = Vec::new();
        // Each round adds the test of this class that keeps out the most unwanted classes, and the fewest others.
        while (0..all.len()).any(|other| !is_wanted[other] && passes(other, &tests)) {
            let own = (0..classes.patterns.len()).map(|it| (it, all[class].patterns.contains(&it)));
            tests.extend(own.min_by_key(|&test| {
                let left = || (0..all.len()).filter(|&other| passes(other, &tests) && passes(other, &[test]));
                (left().filter(|&other| !is_wanted[other]).count(), std::cmp::Reverse(left().count()))
            }));
        }
        cases.retain(|earlier| (0..all.len()).any(|it| passes(it, earlier) && !passes(it, &tests)));
        cases.push(tests);
    }
    cases
}

/// The test of a pattern as the author wrote it, such as `.is_under("/srv")`.
pub fn call_of(machine: &Machine, pattern: &str) -> String {
    let mut written = None;
    machine.walk_expressions(&mut |expr| {
        if let ExprKind::Matches(text, own) = &expr.kind
            && written.is_none()
            && own.as_str() == pattern
        {
            let call = machine.sources.quote(Span { start: text.span.end, ..expr.span });
            written = Some(call).filter(|call| call.starts_with('.'));
        }
    });
    written.unwrap_or_else(|| format!(".matches({pattern:?})"))
}
