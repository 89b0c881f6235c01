//! Limits on how much work a proof may take.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The clock is read once in this many units.
const CLOCK_INTERVAL: u64 = 1024;

const MEMORY_INTERVAL: Duration = Duration::from_millis(20);

/// An allowance of work, in units of roughly a microsecond. Clones share one allowance.
///
/// Work is counted, not timed, so without a deadline the same input always gets the same answer.
#[derive(Clone, Debug)]
pub struct Budget {
    /// This budget's own account, after those of its ancestors.
    accounts: Vec<Arc<Account>>,
    deadline: Option<Instant>,
    cancel_flags: Vec<Arc<AtomicBool>>,
}

#[derive(Debug)]
struct Account {
    limit: u64,
    spent: AtomicU64,
}

impl Budget {
    pub fn new(units: u64) -> Budget {
        Budget { accounts: Vec::new(), deadline: None, cancel_flags: Vec::new() }.child(units)
    }

    pub fn unlimited() -> Budget {
        Budget::new(u64::MAX)
    }

    /// Also runs out at this time.
    #[must_use]
    pub fn with_deadline(mut self, deadline: Instant) -> Budget {
        self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
        self
    }

    /// Also runs out once this flag is set.
    #[must_use]
    pub fn with_cancel_flag(mut self, flag: Arc<AtomicBool>) -> Budget {
        self.cancel_flags.push(flag);
        self
    }

    /// Runs `work` with a budget that also runs out once the process has grown by `bytes`, and says whether it has.
    pub fn within_memory<T>(&self, bytes: Option<usize>, work: impl FnOnce(&Budget) -> T) -> (T, bool) {
        let used = || memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem);
        let Some(most) = bytes.map(|bytes| used().saturating_add(bytes)) else { return (work(self), false) };
        let is_over = Arc::new(AtomicBool::new(false));
        let (budget, (running, has_ended)) =
            (self.clone().with_cancel_flag(is_over.clone()), mpsc::channel::<()>());
        let result = std::thread::scope(|scope| {
            let is_over = &is_over;
            scope.spawn(move || {
                while has_ended.recv_timeout(MEMORY_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    is_over.fetch_or(used() > most, Ordering::Relaxed);
                }
            });
            let _running = running;
            work(&budget)
        });
        (result, is_over.load(Ordering::Relaxed))
    }

    /// A budget of at most `units` that also charges this one, and runs out when this one does.
    pub fn child(&self, units: u64) -> Budget {
        let mut child = self.clone();
        child.accounts.push(Arc::new(Account { limit: units, spent: AtomicU64::new(0) }));
        child
    }

    /// Records work, and says whether more may be done.
    pub fn spend(&self, units: u64) -> bool {
        let before = self.spent();
        for account in &self.accounts {
            account.spent.fetch_add(units, Ordering::Relaxed);
        }
        let has_crossed_interval = before / CLOCK_INTERVAL != self.spent() / CLOCK_INTERVAL;
        let must_stop = if has_crossed_interval { self.is_exhausted() } else { self.is_used_up() };
        !must_stop
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn spent(&self) -> u64 {
        self.accounts.last().map_or(0, |account| account.spent.load(Ordering::Relaxed))
    }

    /// The units left here or in an ancestor, whichever are fewer.
    pub fn remaining(&self) -> u64 {
        let left =
            |account: &Arc<Account>| account.limit.saturating_sub(account.spent.load(Ordering::Relaxed));
        self.accounts.iter().map(left).min().unwrap_or(0)
    }

    pub fn is_exhausted(&self) -> bool {
        self.is_used_up() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn is_used_up(&self) -> bool {
        self.remaining() == 0 || self.cancel_flags.iter().any(|flag| flag.load(Ordering::Relaxed))
    }
}
