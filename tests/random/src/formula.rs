//! Seeded random formulas, kept as plain trees so that their meaning does not depend on the arena.

use vsm_logic::{Assignment, Formula, Int, Term, Terms, Variable};

use crate::Random;

pub struct Problem {
    /// `None` is a Boolean.
    pub ranges: Vec<Option<(i128, i128)>>,
    pub conjuncts: Vec<Tree>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub is_wide: bool,
    pub is_linear: bool,
}

/// An expression in which Booleans are 0 and 1.
#[derive(Clone, Debug)]
pub enum Tree {
    Constant(i128),
    Variable(usize),
    Apply(Operator, Vec<Tree>),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Choose,
    AtMost,
    Less,
    Equal,
    Not,
    And,
    Or,
    Iff,
}

impl Problem {
    pub fn new(seed: u64, shape: Shape) -> Problem {
        let mut random = Random(seed);
        let mut ranges = vec![None, None];
        for _ in 0..if shape.is_wide { 2 + random.below(4) } else { 3 } {
            let (min, max) = (i128::from(i64::MIN), i128::from(i64::MAX));
            ranges.push(Some(if shape.is_wide {
                random.pick(&[(0, 100_000_000_000), (min, max), (0, max), (-5000, 5000), (1, 99), (0, 3)])
            } else {
                let min = random.pick(&[0, 0, 1, -3, -7, 40]);
                (min, min + random.pick(&[0, 1, 3, 5, 6, 7]))
            }));
        }
        let count = 2 + random.below(5);
        let mut generator = Generator { random, shape, variables: ranges.len(), earlier: Vec::new() };
        Problem { ranges, conjuncts: (0..count).map(|index| generator.formula(index % 3)).collect() }
    }

    /// Declares the variables and builds each conjunct. With `disguise`, each integer is declared far wider
    /// and confined by a further conjunct, so that the constructors leave its arithmetic to the solver.
    pub fn build(&self, terms: &mut Terms, disguise: bool) -> (Vec<Variable>, Vec<Formula>) {
        let margin = if disguise { 1_000_000 } else { 0 };
        let (mut variables, mut confinements) = (Vec::new(), Vec::new());
        for range in &self.ranges {
            let Some((min, max)) = *range else {
                variables.push(terms.boolean("flag"));
                continue;
            };
            let variable = terms.integer("x", min - margin, max + margin);
            let number = terms.number(variable);
            confinements
                .extend([terms.at_most(number, max.into()), !terms.at_most(number, (min - 1).into())]);
            variables.push(variable);
        }
        let mut formulas: Vec<_> =
            self.conjuncts.iter().map(|tree| tree.formula(terms, &variables)).collect();
        formulas.push(terms.all(confinements));
        (variables, formulas)
    }

    pub fn is_model(&self, terms: &Terms, variables: &[Variable], assignment: &Assignment) -> bool {
        let values: Vec<i128> = variables.iter().map(|variable| assignment.get(terms, *variable)).collect();
        let ranges = self.ranges.iter().map(|range| range.unwrap_or((0, 1)));
        ranges.zip(&values).all(|((min, max), value)| (min..=max).contains(value)) && self.holds(&values)
    }

    pub fn holds(&self, values: &[i128]) -> bool {
        self.conjuncts.iter().all(|tree| tree.value(values).is_one())
    }
}

struct Generator {
    random: Random,
    shape: Shape,
    variables: usize,
    /// Terms are reused, since unrelated comparisons seldom contradict each other.
    earlier: Vec<Tree>,
}

impl Generator {
    fn formula(&mut self, depth: usize) -> Tree {
        use Operator::*;
        let comparison = self.random.pick(&[AtMost, Less, Equal, Equal]);
        let connective = self.random.pick(&[And, Or, Or, Iff]);
        match if depth == 0 { self.random.below(6) } else { self.random.below(14) } {
            0 => Tree::Variable(self.random.below(2)),
            1..=5 => Tree::Apply(comparison, vec![self.term(depth.min(1) + 1), self.term(depth.min(2))]),
            6..=7 => Tree::Apply(Not, vec![self.formula(depth - 1)]),
            8 => Tree::Apply(Choose, (0..3).map(|_| self.formula(depth - 1)).collect()),
            _ => Tree::Apply(connective, (0..2).map(|_| self.formula(depth - 1)).collect()),
        }
    }

    fn term(&mut self, depth: usize) -> Tree {
        use Operator::*;
        let tree = match if depth == 0 { self.random.below(4) } else { self.random.below(16) } {
            0 => return self.constant(),
            1..=3 => return Tree::Variable(2 + self.random.below(self.variables - 2)),
            4..=5 if !self.earlier.is_empty() => {
                return self.earlier[self.random.below(self.earlier.len())].clone();
            }
            4..=9 => Tree::Apply(
                self.random.pick(&[Add, Subtract]),
                vec![self.term(depth - 1), self.term(depth - 1)],
            ),
            10..=13 => {
                let is_constant = self.shape.is_linear || self.random.below(2) == 0;
                let right = if is_constant { self.constant() } else { self.term(depth - 1) };
                Tree::Apply(
                    self.random.pick(&[Multiply, Multiply, Divide, Remainder]),
                    vec![self.term(depth - 1), right],
                )
            }
            _ => Tree::Apply(Choose, vec![self.formula(0), self.term(depth - 1), self.term(depth - 1)]),
        };
        self.earlier.push(tree.clone());
        tree
    }

    fn constant(&mut self) -> Tree {
        Tree::Constant(if self.shape.is_wide && self.random.below(4) == 0 {
            self.random.pick(&[100, 1000, 86_400, 1_000_000_007, i64::MAX.into(), i64::MIN.into()])
        } else {
            self.random.below(15) as i128 - 4
        })
    }
}

impl Tree {
    pub fn value(&self, values: &[i128]) -> Int {
        let (operator, operands) = match self {
            Tree::Constant(value) => return Int::from(*value),
            Tree::Variable(index) => return Int::from(values[*index]),
            Tree::Apply(operator, operands) => (operator, operands),
        };
        let at = |index: usize| operands[index].value(values);
        let truth = |holds: bool| Int::from(i128::from(holds));
        match operator {
            Operator::Add => at(0) + at(1),
            Operator::Subtract => at(0) - at(1),
            Operator::Multiply | Operator::And => at(0) * at(1),
            Operator::Divide => at(0).div_euclid(&at(1)),
            Operator::Remainder => at(0).rem_euclid(&at(1)),
            Operator::Choose => at(if at(0).is_one() { 1 } else { 2 }),
            Operator::AtMost => truth(at(0) <= at(1)),
            Operator::Less => truth(at(0) < at(1)),
            Operator::Equal | Operator::Iff => truth(at(0) == at(1)),
            Operator::Not => Int::ONE - at(0),
            Operator::Or => at(0).max(at(1)),
        }
    }

    fn formula(&self, terms: &mut Terms, variables: &[Variable]) -> Formula {
        let (operator, operands) = match self {
            Tree::Constant(value) => return Formula::from(*value != 0),
            Tree::Variable(index) => return terms.truth(variables[*index]),
            Tree::Apply(operator, operands) => (operator, operands),
        };
        if let Operator::AtMost | Operator::Less | Operator::Equal = operator {
            let [left, right] = [0, 1].map(|index| operands[index].term(terms, variables));
            return match operator {
                Operator::AtMost => terms.le(left, right),
                Operator::Less => terms.lt(left, right),
                _ => terms.eq(left, right),
            };
        }
        let built: Vec<Formula> = operands.iter().map(|operand| operand.formula(terms, variables)).collect();
        match operator {
            Operator::Not => !built[0],
            Operator::And => terms.and(built[0], built[1]),
            Operator::Or => terms.or(built[0], built[1]),
            Operator::Iff => terms.iff(built[0], built[1]),
            _ => terms.ite(built[0], built[1], built[2]),
        }
    }

    fn term(&self, terms: &mut Terms, variables: &[Variable]) -> Term {
        let (operator, operands) = match self {
            Tree::Constant(value) => return terms.constant(*value),
            Tree::Variable(index) => return terms.number(variables[*index]),
            Tree::Apply(operator, operands) => (operator, operands),
        };
        let [left, right] = [2, 1].map(|from_end| operands[operands.len() - from_end].term(terms, variables));
        match operator {
            Operator::Add => terms.add(left, right),
            Operator::Subtract => terms.sub(left, right),
            Operator::Multiply => terms.mul(left, right),
            Operator::Divide => terms.div(left, right),
            Operator::Remainder => terms.rem(left, right),
            _ => {
                let condition = operands[0].formula(terms, variables);
                terms.select(condition, left, right)
            }
        }
    }
}

/// How many formulas to try: `VSM_RANDOM_FORMULAS`, or else the default.
pub fn formula_count(default: u64) -> u64 {
    crate::setting("VSM_RANDOM_FORMULAS", default)
}
