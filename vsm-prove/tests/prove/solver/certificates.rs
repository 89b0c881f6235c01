//! The checker rejects what does not prove the very formula that it is given.

use test_random::Random;
use test_random::formula::formula_count;
use vsm_logic::{Axiom, Certificate, CertificateError, Formula, Int, Step, Terms, check};

use super::brute_force::problem;
use super::refute;
use super::workloads::ledger_transfer;

/// `x < y`, `y < z` and `z < x`, with the shortest certificate that they do not all hold.
fn cycle() -> (Terms, Formula, [Formula; 3], Certificate) {
    let mut terms = Terms::new();
    let [x, y, z] = ["x", "y", "z"].map(|name| {
        let variable = terms.integer(name, 0, 1_000_000);
        terms.number(variable)
    });
    let premises = [terms.lt(x, y), terms.lt(y, z), terms.lt(z, x)];
    let formula = terms.all(premises);
    let steps = vec![Step::Axiom(Axiom::Connective(formula)), farkas(premises, [1, 1, 1])];
    (terms, formula, premises, Certificate { steps })
}

fn farkas<const N: usize>(premises: [Formula; N], weights: [i128; N]) -> Step {
    Step::Farkas(premises.into_iter().zip(weights.map(Int::from)).collect())
}

#[test]
fn each_fault_in_an_arithmetic_lemma_is_rejected() {
    let (mut terms, formula, [a, b, c], mut certificate) = cycle();
    assert_eq!(check(&mut terms, formula, &certificate), Ok(()));
    for step in [
        farkas([a, b, c], [1, 1, 2]),
        farkas([a, b, c], [0, 0, 0]),
        farkas([a, b, c], [-1, -1, -1]),
        farkas([a, b, c], [i128::MAX, i128::MAX, 1]),
        farkas([a, b, !c], [1, 1, 1]),
        farkas([!a, !b, !c], [1, 1, 1]),
        farkas([a, b], [1, 1]),
        farkas([a, b, formula], [1, 1, 1]),
        farkas([Formula::TRUE], [1]),
        farkas([], []),
    ] {
        certificate.steps[1] = step;
        assert_eq!(
            check(&mut terms, formula, &certificate),
            Err(CertificateError::NoContradiction { step: 1 })
        );
    }
}

#[test]
fn missing_and_unfounded_steps_are_rejected() {
    let (mut terms, formula, [a, ..], certificate) = cycle();
    let [axiom, lemma] = [0, 1].map(|index| certificate.steps[index].clone());
    for (steps, error) in [
        (vec![], CertificateError::Unfinished),
        (vec![axiom.clone()], CertificateError::Unfinished),
        (vec![lemma.clone()], CertificateError::Unfinished),
        (vec![Step::Axiom(Axiom::Connective(!formula)), lemma.clone()], CertificateError::Unfinished),
        (vec![Step::Learned(vec![])], CertificateError::NotImplied { step: 0 }),
        (vec![Step::Learned(vec![Formula::FALSE])], CertificateError::NotImplied { step: 0 }),
        (vec![axiom, Step::Learned(vec![!a]), lemma], CertificateError::NotImplied { step: 1 }),
    ] {
        assert_eq!(check(&mut terms, formula, &Certificate { steps }), Err(error));
    }
}

#[test]
fn a_certificate_proves_no_other_formula() {
    let mut terms = Terms::new();
    let [guarded, unguarded] = [true, false].map(|is_guarded| ledger_transfer(&mut terms, 3, is_guarded));
    let certificate = refute(&mut terms, guarded, 100_000).unwrap();
    for other in [unguarded, !guarded, Formula::TRUE] {
        assert!(check(&mut terms, other, &certificate).is_err());
    }
    let (mut smaller_arena, _, [satisfiable, ..], _) = cycle();
    let result = check(&mut smaller_arena, satisfiable, &certificate);
    assert_eq!(result, Err(CertificateError::UnknownOperand { step: 0 }));
}

fn corrupt(steps: &mut Vec<Step>, literals: &[Formula], random: &mut Random) {
    let (at, other) = (random.below(steps.len()), random.below(steps.len()));
    let (literal, position) = (random.pick(literals).negated_if(random.below(2) == 0), random.below(1000));
    match (random.below(8), &mut steps[at]) {
        (0, _) => steps.swap(at, other),
        (1, _) => steps.insert(at, Step::Learned(vec![literal])),
        (2, _) => steps.insert(at, Step::Axiom(Axiom::Connective(literal))),
        (3, step) => *step = Step::Learned(vec![Formula::TRUE]),
        (kind, Step::Farkas(premises)) if !premises.is_empty() => {
            let position = position % premises.len();
            match kind {
                4 => premises[position].0 = literal,
                5 => premises[position].0 = !premises[position].0,
                6 => premises[position].1 = Int::from(random.pick(&[-1, 0, 2, i128::MAX])),
                _ => drop(premises.remove(position)),
            }
        }
        (kind, Step::Learned(clause)) if !clause.is_empty() => {
            clause.remove(position % clause.len());
            clause.extend((kind < 6).then_some(literal));
        }
        (_, Step::Axiom(Axiom::Division(left, right))) => std::mem::swap(left, right),
        (_, Step::Axiom(Axiom::ProductSign(left, right))) => *left = *right,
        (_, step) => *step = Step::Axiom(Axiom::Connective(literal)),
    }
}

/// Starts from a near miss: the certificate for the same formula with one more conjunct.
#[test]
fn no_corruption_makes_a_satisfiable_formula_pass() {
    let mut attempts = 0;
    for seed in 0..formula_count(600) {
        let (mut terms, mut random) = (Terms::new(), Random(seed));
        let (_, mut conjuncts) = problem(seed).build(&mut terms, true);
        let dropped = conjuncts.remove(0);
        let weaker = terms.all(conjuncts.iter().copied());
        let stronger = terms.and(weaker, dropped);
        let (Some(certificate), None) =
            (refute(&mut terms, stronger, 2_000_000), refute(&mut terms, weaker, 2_000_000))
        else {
            continue;
        };
        let mut literals = vec![weaker, stronger, dropped];
        for step in &certificate.steps {
            if let Step::Axiom(axiom) = step {
                literals.extend(axiom.clauses(&mut terms).concat());
            }
        }
        for _ in 0..100 {
            let mut steps = certificate.steps.clone();
            steps.push(Step::Axiom(Axiom::Connective(!stronger)));
            (0..random.below(4)).for_each(|_| corrupt(&mut steps, &literals, &mut random));
            assert!(check(&mut terms, weaker, &Certificate { steps }).is_err(), "seed {seed}");
            attempts += 1;
        }
    }
    assert!(attempts >= 1000, "{attempts}");
}
