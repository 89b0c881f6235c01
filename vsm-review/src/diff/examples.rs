//! Finds a step that answers a question with yes, and if it can, a run that leads up to it.

use vsm_core::eval::Configuration;
use vsm_core::model::{RoleId, TransitionId};
use vsm_core::script::Step;
use vsm_logic::{Formula, Node};
use vsm_prove::Reach;
use vsm_prove::lower::Identities;
use vsm_prove::solver::Certified;
use vsm_prove::system::{Move, Scalar, System, variables_in};
use vsm_prove::trace::Trace;

use super::cells::has_own_data;
use super::comparison::{Case, Comparison, Question};
use super::replay::{Example, Scene};
use super::runs::{Store, hurried, steps_of};
use super::variables::{OWN, pairs};

/// The numbers of keys and instances with which a run is sought, where the system has more runs than the machine.
pub const SAMPLE_SIZES: [usize; 2] = [2, 4];

impl<'m> Comparison<'m> {
    /// An example with a run, from samples of both versions.
    pub fn sampled_run(
        &mut self,
        transition: TransitionId,
        role: RoleId,
        question: Question,
    ) -> Option<Example> {
        // Where only functions make a system inexact, all its samples are the same.
        let has_size =
            self.system.machine.variables.iter().any(|it| it.is_shared || it.field.ty.is_for_variables());
        (0..if has_size { SAMPLE_SIZES.len() } else { 1 }).find_map(|attempt| {
            let sample = self.sample(attempt)?;
            let mut cases = sample.possible_cases(transition, role, question);
            let edges = &sample.system.edges;
            let mut first: Vec<_> = cases.extract_if(.., |case| edges[case.edge].source.is_none()).collect();
            sample.example_from_any_data(&mut first, question).or_else(|| {
                match sample.search(&cases, question) {
                    Reach::After(path, edge) => sample.example_after(
                        &path,
                        cases.iter_mut().find(|case| case.edge == edge)?,
                        question,
                    ),
                    Reach::Never | Reach::Unknown => None,
                }
            })
        })
    }

    /// Where only one version shares a variable, it takes two instances to show a difference. The first takes the steps
    /// of a run. The second takes them too if the guest shares the variable, and otherwise only starts.
    pub fn run_of_two(
        &mut self,
        transition: TransitionId,
        role: RoleId,
        question: Question,
    ) -> Option<Example> {
        let all = pairs(self.system.machine, self.guest.machine, self.system.encoding.extent);
        let shared_in =
            all.iter().find_map(|pair| pair.only_shared_in).filter(|_| transition != TransitionId::START)?;
        let sample = self.sample(0)?;
        sample.environment.is_second_instance = true;
        let mut cases = sample.possible_cases(transition, role, question);
        sample.environment.is_second_instance = false;
        let Reach::After(path, edge) = sample.search(&cases, question) else { return None };
        let (machine, is_there) = (sample.system.machine, sample.is_after(&path)?);
        sample.example(cases.iter_mut().find(|case| case.edge == edge)?, question, is_there, &path, |scene| {
            let (run, mut scene) = (hurried(machine, scene.run.as_ref()?), scene.at(None));
            let (first, second) = match shared_in {
                OWN => (run.clone(), run.get(..1)?),
                _ => ([&run[..], std::slice::from_ref(&scene.own.step)].concat(), &run[..]),
            };
            let named = |name: &str, step: &Step| Step { instance: Some(name.to_owned()), ..step.clone() };
            let steps =
                first.iter().map(|step| named("a", step)).chain(second.iter().map(|step| named("b", step)));
            scene.own.step = named("b", &scene.own.step);
            scene.replay(Some(&steps.collect::<Vec<_>>()), question).filter(|example| example.is_run_of_both)
        })
    }

    /// An example without a run, from samples of both versions.
    pub fn sampled_step(
        &mut self,
        transition: TransitionId,
        role: RoleId,
        question: Question,
    ) -> Option<Example> {
        let sample = self.sample(0)?;
        let mut cases = sample.possible_cases(transition, role, question);
        sample.example_from_any_data(&mut cases, question)
    }

    fn possible_cases(&mut self, transition: TransitionId, role: RoleId, question: Question) -> Vec<Case> {
        let open = self.open_cases(transition, role, |joint| joint.event(question));
        open.into_iter().flatten().map(|(case, _)| case).collect()
    }

    pub fn example_from_any_data(&mut self, cases: &mut [Case], question: Question) -> Option<Example> {
        let conditions = self.system.encoding.compared.iter().flat_map(|compared| &compared.is_real);
        let is_real = self.system.terms.all(conditions.copied());
        cases
            .iter_mut()
            .find_map(|case| self.example(case, question, is_real, &[], |scene| scene.replay(None, question)))
    }

    pub fn example_after(&mut self, path: &[Move], case: &mut Case, question: Question) -> Option<Example> {
        if self.system.encoding.extent.is_sample() {
            return self.example_after_sample(path, case, question);
        }
        let (machine, run) = (self.system.machine, Trace::of_path(&self.system, path)?);
        // The search picks times at random, so the run is first tried with no more waiting than its timers need.
        [hurried(machine, &run), steps_of(machine, &run)].iter().find_map(|steps| {
            // The texts of this run get identities for as long as it is the subject.
            let mut identities = self.system.encoding.identities.clone();
            let is_there = self.is_at(&Store::after(machine, steps)?.instance(None)?, &mut identities);
            let usual = std::mem::replace(&mut self.system.encoding.identities, identities);
            let example =
                self.example(case, question, is_there, &[], |scene| scene.replay(Some(steps), question));
            self.system.encoding.identities = usual;
            example
        })
    }

    /// A configuration does not say which keys have slots, so here the last step begins where the path ends.
    fn example_after_sample(
        &mut self,
        path: &[Move],
        case: &mut Case,
        question: Question,
    ) -> Option<Example> {
        let (machine, guest, is_there) = (self.system.machine, self.guest.machine, self.is_after(path)?);
        let windows = machine.variables.iter().chain(&guest.variables).filter_map(|it| it.field.ty.tally());
        let times: Vec<_> = [None].into_iter().chain(windows.map(|tally| Some(tally.window))).collect();
        self.example(case, question, is_there, path, |scene| {
            let run = scene.run.clone()?;
            // It reads best if no time passes, or else just one window before the last step.
            let steps = hurried(machine, &run);
            let plain = times.iter().find_map(|&now| scene.clone().at(now).replay(Some(&steps), question));
            plain.or_else(|| scene.replay(Some(&steps_of(machine, &run)), question))
        })
    }

    fn is_after(&mut self, path: &[Move]) -> Option<Formula> {
        let system = &self.system;
        let point =
            path.iter().try_fold(system.origin(), |point, step| Some(system.advance(&point, step)?.1))?;
        Some(self.has_values(point))
    }

    fn is_at(&mut self, configuration: &Configuration, identities: &mut Identities) -> Formula {
        let point = self.system.flatten(configuration, identities);
        self.has_values(point)
    }

    fn has_values(&mut self, point: Vec<i128>) -> Formula {
        let System { terms, slots, .. } = &mut self.system;
        let each = slots.iter().zip(point).map(|(slot, value)| {
            let value = Scalar::constant(terms, slot.variable, value);
            Scalar::of(terms, slot.variable).equals(terms, value)
        });
        let each: Vec<_> = each.collect();
        terms.all(each)
    }

    /// `path` is decoded together with the step, so that they agree on their texts.
    fn example(
        &mut self,
        case: &mut Case,
        question: Question,
        is_there: Formula,
        path: &[Move],
        replay: impl Fn(Scene<'m>) -> Option<Example>,
    ) -> Option<Example> {
        let may_be_renamed = self.may_be_renamed(case, question);
        for preference in case.joint.preferences {
            let formula = self.system.terms.all([case.joint.event(question), is_there, preference]);
            let model = match self.solve(formula) {
                Certified::Sat(model) => model,
                Certified::Unsat(_) => continue,
                Certified::Unknown => return None,
            };
            let example = self.scene(case, &model, path).and_then(&replay);
            // Data under a new name looks unrelated to the old, and only a run of both shows that it differs.
            if let Some(example) = example.filter(|example| example.is_run_of_both || !may_be_renamed) {
                return Some(example);
            }
        }
        None
    }

    /// Each version has data that the other lacks, and the other's matters here.
    fn may_be_renamed(&self, case: &Case, question: Question) -> bool {
        let sources = self.system.edges[case.edge]
            .source
            .zip(case.other.and_then(|other| self.guest.edges[other].source));
        let read = variables_in(&self.system.terms, [Node::Formula(case.joint.event(question))]);
        sources.is_some_and(|states| has_own_data(self.system.machine, self.guest.machine, states))
            && self.guest.slots.iter().any(|slot| read.binary_search(&slot.variable).is_ok())
    }
}
