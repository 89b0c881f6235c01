//! Compiles the plans of one state into instructions for a register machine.
//!
//! Plans that begin alike share those stages, and a value computed in a stage serves all that is nested in it.

use rustc_hash::{FxHashMap, FxHashSet};
use vsm_logic::{AtomView, Formula, FormulaView, Int, Linear, Node, Terms, Variable};

use super::packing::{Field, Packing};
use super::plan::{Choice, Plan, Planner, Stage};
use super::rule::Action;
use crate::system::{EdgeId, Scalar};

/// Nodes up to the size of `slot == constant` are computed once, up front, because most rules want them.
const SMALL_NODE: u32 = 8;

/// Truths and numbers are numbered apart. The truth after an even one is its negation.
pub type Register = u32;

#[derive(Default)]
pub struct Program {
    pub instructions: Vec<Instruction>,
    pub loops: Vec<Loop>,
    pub truths: usize,
    pub numbers: usize,
}

pub enum Instruction {
    SlotTruth(Register, Box<Field>),
    SlotNumber(Register, Box<Field>),
    /// Reads the present value of a loop.
    InputTruth(Register, usize),
    InputNumber(Register, usize),
    And(Register, Box<[Register]>),
    Iff(Register, [Register; 2]),
    Ite(Register, [Register; 3]),
    AtMost(Register, Register, Int),
    Sum(Register, Box<Sum>),
    Select(Register, [Register; 3]),
    Product(Register, [Register; 2]),
    Quotient(Register, [Register; 2]),
    Remainder(Register, [Register; 2]),
    Require {
        truth: Register,
        otherwise: usize,
    },
    RequireStill {
        otherwise: usize,
    },
    /// Gives a loop its first value.
    Enter {
        of: usize,
        otherwise: usize,
    },
    /// Gives a loop its next value, if it has one, and goes back to its body.
    Repeat {
        of: usize,
        body: usize,
    },
    Commit(Box<Commit>),
    Meet(usize, Box<Call>),
    Proceed,
}

pub struct Sum {
    pub constant: Int,
    pub parts: Vec<(Register, Int)>,
}

pub struct Loop {
    pub input: Variable,
    pub range: (i128, i128),
    /// Each says that a factor times the input is at most a sum.
    pub bounds: Vec<(Int, Sum)>,
    pub cuts: Option<Vec<i128>>,
}

/// An edge, with the loops that hold its inputs.
pub struct Call {
    pub edge: EdgeId,
    pub loops: Vec<usize>,
}

pub struct Commit {
    pub call: Call,
    pub constants: Vec<(Field, i128)>,
    pub truths: Vec<(Field, Register)>,
    pub numbers: Vec<(Field, Register)>,
}

struct Assembler<'a> {
    terms: &'a Terms,
    packing: &'a Packing,
    planner: &'a Planner,
    program: Program,
    registers: FxHashMap<Node, Register>,
    /// The nodes whose registers are sure to be up to date here, as a set and in order.
    computed: FxHashSet<Node>,
    trail: Vec<Node>,
    open_stages: Vec<OpenStage>,
    open_loops: Vec<usize>,
}

struct OpenStage {
    id: usize,
    /// The instruction that jumps past the stage.
    at: usize,
    trail: usize,
}

impl Program {
    pub fn new(terms: &Terms, packing: &Packing, planner: &Planner, plans: &[Plan]) -> Self {
        let mut ids = FxHashMap::default();
        let mut id_of = |stage| {
            let next = ids.len();
            *ids.entry(stage).or_insert(next)
        };
        let mut plans: Vec<(Vec<usize>, &Plan)> =
            plans.iter().map(|plan| (plan.stages.iter().map(&mut id_of).collect(), plan)).collect();
        let is_last = |plan: &Plan| plan.rule.action == Action::Proceed;
        plans.sort_by(|a, b| (is_last(a.1), &a.0).cmp(&(is_last(b.1), &b.0)));

        let (program, registers, computed, trail, open_stages, open_loops) = Default::default();
        let mut assembler = Assembler {
            terms,
            packing,
            planner,
            program,
            registers,
            computed,
            trail,
            open_stages,
            open_loops,
        };
        let roots = plans.iter().flat_map(|(_, plan)| plan.rule.roots());
        for node in terms.post_order(roots, |_| false) {
            let facts = planner.facts(node);
            if facts.last_input.is_none() && facts.size <= SMALL_NODE && !is_constant(terms, node) {
                assembler.compute(node);
            }
        }
        plans.iter().for_each(|(ids, plan)| assembler.add(ids, plan));
        assembler.close_stages(0);
        assembler.program
    }
}

impl Assembler<'_> {
    fn add(&mut self, ids: &[usize], plan: &Plan) {
        let shared = self.open_stages.iter().zip(ids).take_while(|(open, id)| open.id == **id).count();
        self.close_stages(shared);
        for (&id, stage) in ids.iter().zip(&plan.stages).skip(shared) {
            let instruction = match stage {
                Stage::Require(condition) => {
                    Instruction::Require { truth: self.compute(Node::Formula(*condition)), otherwise: 0 }
                }
                Stage::RequireStill => Instruction::RequireStill { otherwise: 0 },
                Stage::Choose(choice) => {
                    Instruction::Enter { of: self.open_loop(plan, choice), otherwise: 0 }
                }
            };
            self.open_stages.push(OpenStage {
                id,
                at: self.program.instructions.len(),
                trail: self.trail.len(),
            });
            self.program.instructions.push(instruction);
        }
        let call = Call { edge: plan.rule.edge, loops: self.open_loops.clone() };
        let instruction = match &plan.rule.action {
            Action::Commit { target, updates } => {
                let constants = vec![self.packing.move_to(*target)];
                let mut commit = Commit { call, constants, truths: Vec::new(), numbers: Vec::new() };
                updates.iter().for_each(|&(slot, update)| self.add_update(&mut commit, slot, update));
                Instruction::Commit(Box::new(commit))
            }
            Action::Meet(goal) => Instruction::Meet(*goal, Box::new(call)),
            Action::Proceed => Instruction::Proceed,
        };
        self.program.instructions.push(instruction);
    }

    fn add_update(&mut self, commit: &mut Commit, slot: Variable, update: Scalar) {
        let Some(field) = self.packing.field(slot) else { return };
        match update {
            Scalar::Truth(truth @ (Formula::TRUE | Formula::FALSE)) => {
                commit.constants.push((field, (truth == Formula::TRUE).into()));
            }
            Scalar::Truth(_) => commit.truths.push((field, self.compute(update.node()))),
            Scalar::Number(term) => match self.terms.as_constant(term) {
                Some(value) => commit.constants.push((field, value)),
                None => commit.numbers.push((field, self.compute(update.node()))),
            },
        }
    }

    fn open_loop(&mut self, plan: &Plan, choice: &Choice) -> usize {
        // What the loop cannot change is computed before it. That covers the atoms of its bounds.
        for node in self.terms.post_order(plan.rule.roots(), |node| self.computed.contains(&node)) {
            if self.planner.facts(node).last_input < Some(choice.input) {
                self.emit(node);
            }
        }
        let bounds =
            choice.bounds.iter().map(|bound| (bound.factor.clone(), self.sum(&bound.limit))).collect();
        let range = self.terms.range(choice.input).unwrap_or((0, 1));
        let index = self.program.loops.len();
        self.program.loops.push(Loop { input: choice.input, range, bounds, cuts: choice.cuts.clone() });
        self.open_loops.push(index);
        index
    }

    fn close_stages(&mut self, kept: usize) {
        let instructions = &mut self.program.instructions;
        for stage in self.open_stages.drain(kept..).rev() {
            if let Instruction::Enter { of, .. } = instructions[stage.at] {
                instructions.push(Instruction::Repeat { of, body: stage.at + 1 });
                self.open_loops.pop();
            }
            let end = instructions.len();
            if let Instruction::Require { otherwise, .. }
            | Instruction::RequireStill { otherwise }
            | Instruction::Enter { otherwise, .. } = &mut instructions[stage.at]
            {
                *otherwise = end;
            }
            self.trail.drain(stage.trail..).for_each(|node| _ = self.computed.remove(&node));
        }
    }

    fn compute(&mut self, root: Node) -> Register {
        let missing = self.terms.post_order([root], |node| self.computed.contains(&node));
        missing.into_iter().for_each(|node| self.emit(node));
        self.register(root)
    }

    fn register(&mut self, node: Node) -> Register {
        let (count, width, is_negated) = match node {
            Node::Formula(formula) => (&mut self.program.truths, 2, formula.is_negated()),
            Node::Term(term) => match self.terms.linear(term).as_atom() {
                Some(atom) => return self.register(Node::Atom(atom)),
                None => (&mut self.program.numbers, 1, false),
            },
            Node::Atom(_) => (&mut self.program.numbers, 1, false),
        };
        let register = self.registers.entry(node.positive()).or_insert_with(|| {
            *count += width;
            (*count - width) as Register
        });
        *register + Register::from(is_negated)
    }

    fn sum(&mut self, linear: &Linear) -> Sum {
        let parts =
            linear.parts.iter().map(|(atom, factor)| (self.register(Node::Atom(*atom)), factor.clone()));
        Sum { constant: linear.constant.clone(), parts: parts.collect() }
    }

    /// The node's operands must have been computed.
    fn emit(&mut self, node: Node) {
        self.computed.insert(node);
        self.trail.push(node);
        let (terms, to) = (self.terms, self.register(node));
        let instruction = match node {
            Node::Formula(formula) => self.formula(to, formula),
            Node::Term(term) if terms.linear(term).as_atom().is_some() => return,
            Node::Term(term) => Instruction::Sum(to, Box::new(self.sum(terms.linear(term)))),
            Node::Atom(atom) => self.atom(to, terms.atom(atom)),
        };
        self.program.instructions.push(instruction);
    }

    fn formula(&mut self, to: Register, formula: Formula) -> Instruction {
        let terms = self.terms;
        let mut truth = |operand| self.register(Node::Formula(operand));
        match terms.view(formula) {
            // A walk yields no negations, so the constant is `true`.
            FormulaView::Constant(_) => Instruction::And(to, Box::new([])),
            FormulaView::Not(operand) => Instruction::And(to, Box::new([truth(operand) ^ 1])),
            FormulaView::And(operands) => Instruction::And(to, operands.iter().copied().map(truth).collect()),
            FormulaView::Iff(left, right) => Instruction::Iff(to, [left, right].map(truth)),
            FormulaView::Ite(test, then, otherwise) => {
                Instruction::Ite(to, [test, then, otherwise].map(truth))
            }
            FormulaView::AtMost(term, most) => {
                Instruction::AtMost(to, self.register(Node::Term(term)), most.clone())
            }
            FormulaView::Variable(variable) => match self.packing.field(variable) {
                Some(field) => Instruction::SlotTruth(to, Box::new(field)),
                None => Instruction::InputTruth(to, self.loop_of(variable)),
            },
        }
    }

    fn atom(&mut self, to: Register, atom: AtomView) -> Instruction {
        let mut pair = |left, right| [left, right].map(|term| self.register(Node::Term(term)));
        match atom {
            AtomView::Product(left, right) => Instruction::Product(to, pair(left, right)),
            AtomView::Quotient(left, right) => Instruction::Quotient(to, pair(left, right)),
            AtomView::Remainder(left, right) => Instruction::Remainder(to, pair(left, right)),
            AtomView::Select(test, then, otherwise) => {
                let [then, otherwise] = pair(then, otherwise);
                Instruction::Select(to, [self.register(Node::Formula(test)), then, otherwise])
            }
            AtomView::Variable(variable) => match self.packing.field(variable) {
                Some(field) => Instruction::SlotNumber(to, Box::new(field)),
                None => Instruction::InputNumber(to, self.loop_of(variable)),
            },
        }
    }

    #[expect(clippy::expect_used, reason = "a plan chooses every input before the stages that read it")]
    fn loop_of(&self, input: Variable) -> usize {
        *self
            .open_loops
            .iter()
            .find(|&&index| self.program.loops[index].input == input)
            .expect("an open loop")
    }
}

fn is_constant(terms: &Terms, node: Node) -> bool {
    matches!(node, Node::Term(term) if terms.as_int(term).is_some())
}
