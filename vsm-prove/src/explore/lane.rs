//! One share of a round of the search. What a lane finds does not depend on which thread runs it, or when.

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;

use super::cursor::{Cursor, CursorStatus, Finding};
use super::steps::Steps;
use super::visited::{Visited, are_equal};

/// A lane's work in one round, in instructions: about half a millisecond.
pub const LANE_WORK: u64 = 200_000;

/// Aligned so that two threads never write to one cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Lane {
    /// The rows left to expand.
    pub rows: Range<usize>,
    pub cursor: Cursor,
    /// Successors that were not known when the round began, one after another, and their parents.
    pub successors: Vec<u64>,
    pub parents: Vec<usize>,
    /// Goals, each with a row from which its event can happen.
    pub goals: Vec<(usize, usize)>,
    pub stuck: Vec<usize>,
}

/// What all lanes read during a round.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub steps: &'a Steps,
    pub visited: &'a Visited,
    pub is_watched: &'a [bool],
}

impl Round<'_> {
    pub fn run(self, lanes: &mut [Lane], threads: usize) {
        // Starting a thread costs about a tenth of a lane's work.
        let helpers =
            threads.min(lanes.iter().filter(|lane| !lane.rows.is_empty()).count()).saturating_sub(1);
        if helpers == 0 {
            return lanes.iter_mut().for_each(|lane| self.expand(lane));
        }
        let waiting = Mutex::new(lanes.iter_mut());
        let take = || waiting.lock().ok()?.next();
        let work = || std::iter::from_fn(take).for_each(|lane| self.expand(lane));
        std::thread::scope(|scope| {
            // If a thread cannot be started, the others take its lanes.
            (0..helpers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
    }

    fn expand(self, lane: &mut Lane) {
        let Lane { rows, cursor, successors, parents, goals, stuck } = lane;
        // Going past the first limit to finish a row keeps pauses, which hold up recompiling, rare.
        let (limit, last_limit) = (cursor.work + LANE_WORK * 3 / 2, cursor.work + LANE_WORK * 2);
        while rows.start < rows.end && cursor.work < limit {
            let (index, row) = (rows.start, self.visited.row(rows.start));
            let visit = |finding: Finding<'_>| {
                match finding {
                    Finding::Successor(next) if !are_equal(next, row) && !self.visited.contains(next) => {
                        successors.extend_from_slice(next);
                        parents.push(index);
                    }
                    Finding::Goal(goal) if self.is_watched[goal] => goals.push((goal, index)),
                    _ => {}
                }
                ControlFlow::Continue(())
            };
            let program = self.steps.fastest(self.steps.packing.place(row));
            let CursorStatus::Finished = cursor.run(program, row, last_limit, visit) else { return };
            stuck.extend((!cursor.has_moved).then_some(index));
            rows.start += 1;
        }
    }
}
