//! Runs a program on one configuration. It can pause inside a loop and go on later.

use std::ops::ControlFlow;

use vsm_logic::{Assignment, Int};

use super::plan::narrow;
use super::program::{Call, Commit, Instruction, Loop, Program, Register, Sum};
use crate::system::Move;

/// What looking up a successor costs, in instructions.
const COMMIT_COST: u64 = 16;

#[derive(Default)]
pub struct Cursor {
    /// The next instruction. It is zero between configurations.
    at: usize,
    truths: Vec<bool>,
    numbers: Vec<Int>,
    /// Each loop's present and last value.
    loops: Vec<(i128, i128)>,
    successor: Vec<u64>,
    /// Whether some call proceeds from the configuration.
    pub has_moved: bool,
    /// The instructions run so far, weighted by their cost.
    pub work: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Finding<'a> {
    Successor(&'a [u64]),
    Goal(usize),
}

pub enum CursorStatus {
    Finished,
    Paused,
    /// The visitor broke off at this move. The cursor is of no more use.
    Found(Move),
}

impl Cursor {
    pub fn is_paused(&self) -> bool {
        self.at != 0
    }

    /// Pauses at the end of a loop's body once `work` has passed `work_limit`. The next call must then be
    /// for the same program and row.
    #[inline]
    pub fn run(
        &mut self,
        program: &Program,
        row: &[u64],
        work_limit: u64,
        mut visit: impl FnMut(Finding<'_>) -> ControlFlow<()>,
    ) -> CursorStatus {
        if !self.is_paused() {
            self.make_room(program, row);
            self.has_moved = false;
        }
        let (mut at, mut work) = (self.at, self.work);
        let mut registers = Registers { truths: &mut self.truths, numbers: &mut self.numbers };
        while let Some(instruction) = program.instructions.get(at) {
            (at, work) = (at + 1, work + 1);
            match instruction {
                Instruction::SlotTruth(to, field) => registers.set_truth(*to, field.get(row) != 0),
                Instruction::SlotNumber(to, field) => registers.set_number(*to, field.get(row).into()),
                Instruction::InputTruth(to, of) => registers.set_truth(*to, self.loops[*of].0 != 0),
                Instruction::InputNumber(to, of) => registers.set_number(*to, self.loops[*of].0.into()),
                Instruction::And(to, operands) => {
                    work += operands.len() as u64 / 4;
                    registers
                        .set_truth(*to, operands.iter().fold(true, |all, each| all & registers.truth(*each)));
                }
                Instruction::Iff(to, [left, right]) => {
                    registers.set_truth(*to, registers.truth(*left) == registers.truth(*right));
                }
                Instruction::Ite(to, operands) => {
                    registers.set_truth(*to, registers.truth(registers.pick(operands)))
                }
                Instruction::AtMost(to, number, most) => {
                    registers.set_truth(*to, registers.number(*number) <= most)
                }
                Instruction::Sum(to, sum) => {
                    work += sum.parts.len() as u64;
                    registers.set_number(*to, registers.sum(sum));
                }
                Instruction::Select(to, operands) => {
                    registers.set_number(*to, registers.number(registers.pick(operands)).clone());
                }
                Instruction::Product(to, operands) => {
                    registers.combine(*to, operands, |left, right| left * right)
                }
                Instruction::Quotient(to, operands) => registers.combine(*to, operands, Int::div_euclid),
                Instruction::Remainder(to, operands) => registers.combine(*to, operands, Int::rem_euclid),
                Instruction::Require { truth, otherwise } if !registers.truth(*truth) => at = *otherwise,
                Instruction::RequireStill { otherwise } if self.has_moved => at = *otherwise,
                Instruction::Require { .. } | Instruction::RequireStill { .. } => {}
                Instruction::Enter { of, otherwise } => match registers.range(&program.loops[*of]) {
                    Some(range) => self.loops[*of] = range,
                    None => at = *otherwise,
                },
                Instruction::Repeat { of, body } => {
                    if let Some(value) = next_value(&program.loops[*of], self.loops[*of]) {
                        (self.loops[*of].0, at) = (value, *body);
                        if work > work_limit {
                            (self.at, self.work) = (at, work);
                            return CursorStatus::Paused;
                        }
                    }
                }
                Instruction::Commit(commit) => {
                    work += COMMIT_COST + (row.len() + commit.truths.len() + commit.numbers.len()) as u64;
                    self.has_moved = true;
                    let successor = &mut self.successor[..row.len()];
                    registers.commit(commit, row, successor);
                    if visit(Finding::Successor(successor)).is_break() {
                        return self.found(program, &commit.call);
                    }
                }
                Instruction::Meet(goal, call) => {
                    if visit(Finding::Goal(*goal)).is_break() {
                        return self.found(program, call);
                    }
                }
                Instruction::Proceed => self.has_moved = true,
            }
        }
        (self.at, self.work) = (0, work);
        CursorStatus::Finished
    }

    #[inline]
    fn make_room(&mut self, program: &Program, row: &[u64]) {
        fn grow<T: Clone + Default>(registers: &mut Vec<T>, count: usize) {
            if registers.len() < count {
                registers.resize(count, T::default());
            }
        }
        grow(&mut self.truths, program.truths);
        grow(&mut self.numbers, program.numbers);
        grow(&mut self.loops, program.loops.len());
        grow(&mut self.successor, row.len());
    }

    fn found(&self, program: &Program, call: &Call) -> CursorStatus {
        let mut inputs = Assignment::new();
        call.loops.iter().for_each(|&index| inputs.set(program.loops[index].input, self.loops[index].0));
        CursorStatus::Found(Move { edge: call.edge, inputs })
    }
}

fn next_value(of: &Loop, (value, last): (i128, i128)) -> Option<i128> {
    let next = match &of.cuts {
        Some(cuts) => *cuts.get(cuts.partition_point(|cut| *cut <= value))?,
        None => value.checked_add(1)?,
    };
    (next <= last).then_some(next)
}

struct Registers<'a> {
    truths: &'a mut [bool],
    numbers: &'a mut [Int],
}

impl Registers<'_> {
    #[inline]
    fn truth(&self, register: Register) -> bool {
        self.truths[register as usize]
    }

    #[inline]
    fn number(&self, register: Register) -> &Int {
        &self.numbers[register as usize]
    }

    #[inline]
    fn set_truth(&mut self, register: Register, value: bool) {
        self.truths[register as usize..][..2].copy_from_slice(&[value, !value]);
    }

    #[inline]
    fn set_number(&mut self, register: Register, value: Int) {
        self.numbers[register as usize] = value;
    }

    #[inline]
    fn pick(&self, &[test, then, otherwise]: &[Register; 3]) -> Register {
        if self.truth(test) { then } else { otherwise }
    }

    #[inline]
    fn combine(
        &mut self,
        to: Register,
        &[left, right]: &[Register; 2],
        operator: impl Fn(&Int, &Int) -> Int,
    ) {
        self.set_number(to, operator(self.number(left), self.number(right)));
    }

    #[inline]
    fn sum(&self, sum: &Sum) -> Int {
        sum.parts
            .iter()
            .fold(sum.constant.clone(), |total, (part, factor)| total + self.number(*part) * factor)
    }

    fn range(&self, of: &Loop) -> Option<(i128, i128)> {
        of.bounds.iter().try_fold(of.range, |range, (factor, limit)| narrow(range, factor, &self.sum(limit)))
    }

    #[inline]
    fn commit(&self, commit: &Commit, row: &[u64], successor: &mut [u64]) {
        match (row, &mut *successor) {
            ([word], [copy]) => *copy = *word,
            _ => successor.copy_from_slice(row),
        }
        commit.constants.iter().for_each(|(field, value)| field.set(successor, *value));
        commit.truths.iter().for_each(|(field, truth)| field.set(successor, self.truth(*truth).into()));
        for (field, number) in &commit.numbers {
            // INVARIANT: the updates of a committed step are within their slots' ranges.
            field.set(successor, self.number(*number).to_i128().unwrap_or_default());
        }
    }
}
