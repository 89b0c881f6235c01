//! SMT-LIB text, in which each term is defined once.

use std::collections::HashMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Bool,
    Int,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Truth(bool),
    Number(i128),
    Named(usize, Sort),
}

#[derive(Default)]
pub struct Script {
    pub text: String,
    defined: HashMap<String, Term>,
    count: usize,
}

impl Term {
    pub const TRUE: Self = Self::Truth(true);
    pub const FALSE: Self = Self::Truth(false);
}

impl Script {
    pub fn unknown(&mut self, sort: Sort) -> Term {
        self.count += 1;
        let term = Term::Named(self.count, sort);
        self.text += &format!("(declare-const {term} {sort:?})\n");
        term
    }

    pub fn apply(&mut self, operator: &str, sort: Sort, operands: &[Term]) -> Term {
        let body = operands.iter().fold(format!("({operator}"), |text, each| format!("{text} {each}")) + ")";
        if let Some(&known) = self.defined.get(&body) {
            return known;
        }
        let term = self.unknown(sort);
        self.text += &format!("(assert (= {term} {body}))\n");
        self.defined.insert(body, term);
        term
    }

    pub fn select(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        match (condition, then) {
            _ if then == otherwise => then,
            (Term::Truth(truth), _) => {
                if truth {
                    then
                } else {
                    otherwise
                }
            }
            (_, Term::Number(_) | Term::Named(_, Sort::Int)) => {
                self.apply("ite", Sort::Int, &[condition, then, otherwise])
            }
            _ if (then, otherwise) == (Term::TRUE, Term::FALSE) => condition,
            _ => self.apply("ite", Sort::Bool, &[condition, then, otherwise]),
        }
    }

    pub fn equals(&mut self, left: Term, right: Term) -> Term {
        match (left, right) {
            (Term::Number(a), Term::Number(b)) => Term::Truth(a == b),
            _ => self.apply("=", Sort::Bool, &[left, right]),
        }
    }

    pub fn not(&mut self, operand: Term) -> Term {
        self.select(operand, Term::FALSE, Term::TRUE)
    }

    pub fn and(&mut self, left: Term, right: Term) -> Term {
        self.select(left, right, Term::FALSE)
    }

    pub fn or(&mut self, left: Term, right: Term) -> Term {
        self.select(left, Term::TRUE, right)
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truth(truth) => write!(f, "{truth}"),
            Self::Number(number @ ..0) => write!(f, "(- {})", number.unsigned_abs()),
            Self::Number(number) => write!(f, "{number}"),
            Self::Named(number, _) => write!(f, "t{number}"),
        }
    }
}
