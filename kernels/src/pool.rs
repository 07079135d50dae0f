//! The one thread pool.
//!
//! A job is a range of indices, dealt out in equal parts. Each thread works through its own part from
//! the front, so that it reads memory in one stream, and then takes from the back of the others'.
//! The caller works too, and waits only for pieces that were claimed, so a thread that the system
//! has set aside holds up nothing unless it is in the middle of a piece.

use crate::memory::Shared;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// Longer than the gaps between the jobs of one token, shorter than a scheduler's time slice.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(300);
const SPIN_BEFORE_YIELD: Duration = Duration::from_micros(20);

/// One thread for each physical core that affinity and container limits let us use.
pub fn default_threads() -> usize {
    let allowed = thread::available_parallelism().map_or(1, usize::from);
    allowed.min(num_cpus::get_physical()).max(1)
}

type Work<'a> = dyn Fn(Range<usize>, usize) + Sync + 'a;

/// One thread's unclaimed indices: the start in the low half, and the end in the high half.
#[derive(Default)]
#[repr(align(128))]
struct Part(AtomicU64);

impl Part {
    fn encode(range: Range<usize>) -> u64 {
        range.start as u64 | (range.end as u64) << 32
    }

    fn decode(bits: u64) -> Range<usize> {
        bits as u32 as usize..(bits >> 32) as usize
    }

    fn is_empty(&self) -> bool {
        Self::decode(self.0.load(SeqCst)).is_empty()
    }

    /// Takes a quarter of what is left.
    fn claim(&self, from_front: bool) -> Option<Range<usize>> {
        let split = |bits: u64| {
            let Range { start, end } = Self::decode(bits);
            let len = (end - start).div_ceil(4);
            if from_front { (start..start + len, start + len..end) } else { (end - len..end, start..end - len) }
        };
        let rest =
            |bits: u64| Some(split(bits)).filter(|(piece, _)| !piece.is_empty()).map(|(_, rest)| Self::encode(rest));
        self.0.fetch_update(SeqCst, SeqCst, rest).ok().map(|bits| split(bits).0)
    }
}

/// Where threads wait for a condition: spinning at first, then asleep.
#[derive(Default)]
#[repr(align(128))]
struct Gate {
    sleepers: AtomicUsize,
    lock: Mutex<()>,
    signal: Condvar,
}

impl Gate {
    /// `ready` must read with `SeqCst`, so that either it or `wake` sees the other's write.
    fn wait(&self, ready: impl Fn() -> bool) {
        let mut since = None;
        loop {
            for _ in 0..32 {
                if ready() {
                    return;
                }
                std::hint::spin_loop();
            }
            match since.get_or_insert_with(Instant::now).elapsed() {
                waited if waited > SPIN_BEFORE_SLEEP => break,
                waited if waited > SPIN_BEFORE_YIELD => thread::yield_now(),
                _ => {}
            }
        }
        let guard = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.sleepers.fetch_add(1, SeqCst);
        drop(self.signal.wait_while(guard, |()| !ready()));
        self.sleepers.fetch_sub(1, SeqCst);
    }

    fn wake(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            drop(self.lock.lock());
            self.signal.notify_all();
        }
    }
}

struct Board {
    job: UnsafeCell<&'static Work<'static>>,
    parts: Vec<Part>,
    unfinished: AtomicUsize,
    panicked: AtomicBool,
    closed: AtomicBool,
    posted: Gate,
    finished: Gate,
}

// SAFETY: `job` is written only while no piece is claimed, and read only by the holder of a piece.
unsafe impl Sync for Board {}

impl Board {
    fn work(&self, worker: usize) {
        let mut done = 0;
        for owner in (worker..self.parts.len()).chain(0..worker) {
            while let Some(piece) = self.parts[owner].claim(owner == worker) {
                // SAFETY: `run` neither returns nor posts another job until this piece is counted as finished.
                let job = unsafe { *self.job.get() };
                done += piece.len();
                if catch_unwind(AssertUnwindSafe(|| job(piece, worker))).is_err() {
                    self.panicked.store(true, SeqCst);
                }
            }
        }
        if done > 0 && self.unfinished.fetch_sub(done, SeqCst) == done {
            self.finished.wake();
        }
    }
}

pub struct Pool {
    board: Arc<Board>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// A pool of `threads` threads, the caller's among them.
    pub fn new(threads: usize) -> std::io::Result<Self> {
        let board = Arc::new(Board {
            job: UnsafeCell::new(&|_, _| {}),
            parts: (0..threads.max(1)).map(|_| Part::default()).collect(),
            unfinished: AtomicUsize::new(0),

            panicked: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            posted: Gate::default(),
            finished: Gate::default(),
        });
        let mut pool = Self { board, workers: Vec::new() };
        for worker in 1..threads {
            let board = Arc::clone(&pool.board);
            pool.workers.push(thread::Builder::new().name(format!("sconce-{worker}")).spawn(move || {
                while !board.closed.load(SeqCst) {
                    board.work(worker);
                    board.posted.wait(|| !board.parts[worker].is_empty() || board.closed.load(SeqCst));
                }
            })?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.board.parts.len()
    }

    /// Calls `work(piece, worker)` on disjoint pieces that cover `0..count`.
    pub fn run(&mut self, count: usize, work: impl Fn(Range<usize>, usize) + Sync) {
        if count <= 1 || self.workers.is_empty() {
            return work(0..count, 0);
        }
        assert!(u32::try_from(count).is_ok());
        let board = &*self.board;
        // SAFETY: `&mut self` means that the last job has finished, so nothing reads the slot.
        // `work` is called only for claimed pieces, and we wait for all of them before it is dropped.
        unsafe { *board.job.get() = std::mem::transmute::<&Work<'_>, &'static Work<'static>>(&work) };
        board.unfinished.store(count, Relaxed);
        let boundary = |index: usize| (count * index).div_ceil(board.parts.len());
        for (index, part) in board.parts.iter().enumerate().rev() {
            part.0.store(Part::encode(boundary(index)..boundary(index + 1)), Release);
        }
        // One fence for all the parts lets their cache lines travel at the same time.
        std::sync::atomic::fence(SeqCst);
        board.posted.wake();
        board.work(0);
        board.finished.wait(|| board.unfinished.load(SeqCst) == 0);
        assert!(!board.panicked.swap(false, SeqCst), "a pool thread panicked");
    }

    /// Calls `work(index, chunk, worker)` on each chunk of `len` items; the last may be shorter.
    pub fn for_chunks<T: Send>(&mut self, items: &mut [T], len: usize, work: impl Fn(usize, &mut [T], usize) + Sync) {
        let total = items.len();
        let items = Shared::new(items);
        self.run(total.div_ceil(len), |piece, worker| {
            for index in piece {
                // SAFETY: each index is handed out once, and chunks don't overlap.
                work(index, unsafe { items.part(index * len, len.min(total - index * len)) }, worker);
            }
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.board.closed.store(true, SeqCst);
        self.board.posted.wake();
        for worker in self.workers.drain(..) {
            let _ = worker.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_index_is_run_once_also_after_the_workers_fell_asleep() {
        let mut pool = Pool::new(5).unwrap();
        for count in 0..400 {
            if count % 50 == 0 {
                thread::sleep(SPIN_BEFORE_SLEEP * 10);
            }
            let mut visits = vec![0; count];
            pool.for_chunks(&mut visits, 3, |_, chunk, _| chunk.iter_mut().for_each(|visit| *visit += 1));
            assert_eq!(visits, vec![1; count]);
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_survives() {
        let mut pool = Pool::new(3).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(64, |piece, _| assert!(!piece.contains(&40))))).is_err());
        let total = AtomicUsize::new(0);
        pool.run(64, |piece, _| _ = total.fetch_add(piece.len(), SeqCst));
        assert_eq!(total.into_inner(), 64);
    }
}
