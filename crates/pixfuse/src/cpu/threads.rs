//! Spreads jobs over a `rayon` pool of our own, with the caller working too.

use crate::error::Result;
use crate::per_process::PerProcess;
use crate::{Error, settings};
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::*};

type Work<'a> = dyn Fn(usize) -> Result<()> + Sync + 'a;

/// The pool of helper threads.
fn pool() -> Option<Arc<ThreadPool>> {
    static HELPERS: PerProcess<Mutex<Option<Arc<ThreadPool>>>> = PerProcess::new();
    let (mut pool, size) = (HELPERS.get().lock(), settings::threads().max(2) - 1);
    if pool.as_ref().is_none_or(|pool| pool.current_num_threads() != size) {
        // If the system gives no more threads, the caller does all the work.
        let builder = ThreadPoolBuilder::new().num_threads(size).thread_name(|index| format!("pixfuse-{index}"));
        *pool = builder.build().ok().map(Arc::new);
    }
    pool.clone()
}

enum Failure {
    Error(Error),
    Panic(Box<dyn std::any::Any + Send>),
}

#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

struct Batch {
    /// Each thread starts on its own run of jobs, so that repeated calls find their data in the same core's cache.
    shares: Vec<Share>,
    unfinished: AtomicUsize,
    failure: Mutex<Option<Failure>>,
    /// Only called after claiming a job, and so only while `for_each` waits.
    work: *const Work<'static>,
}

// SAFETY: `work` is `Sync`, and is not used past its lifetime.
unsafe impl Send for Batch {}
// SAFETY: as above.
unsafe impl Sync for Batch {}

impl Batch {
    fn help(&self, first_share: usize) {
        let (before, after) = self.shares.split_at(first_share);
        for share in after.iter().chain(before) {
            while let job = share.next.fetch_add(1, Relaxed)
                && job < share.end
            {
                if self.failure.lock().is_none() {
                    // SAFETY: this job is unfinished, so `for_each` has not returned.
                    match catch_unwind(AssertUnwindSafe(|| unsafe { (*self.work)(job) })) {
                        Ok(Ok(())) => {}
                        Ok(Err(error)) => *self.failure.lock() = Some(Failure::Error(error)),
                        Err(panic) => *self.failure.lock() = Some(Failure::Panic(panic)),
                    }
                }
                self.unfinished.fetch_sub(1, Release);
            }
        }
    }
}

/// Calls `work` for each job in `0..jobs` on up to `threads` threads, and stops at the first error.
///
/// A `rayon` scope would make the caller wait for helpers that wake too late to find a job; this does not.
pub(super) fn for_each(jobs: usize, threads: usize, work: &Work) -> Result<()> {
    let threads = threads.min(jobs);
    let Some(pool) = (threads > 1).then(pool).flatten() else { return (0..jobs).try_for_each(work) };
    let share = |thread: usize| Share { next: (jobs * thread / threads).into(), end: jobs * (thread + 1) / threads };
    let batch = Arc::new(Batch {
        shares: (0..threads).map(share).collect(),
        unfinished: jobs.into(),
        failure: Mutex::new(None),
        // SAFETY: only the lifetime changes; see the field.
        work: unsafe { std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work) },
    });
    for _ in 1..threads {
        let batch = batch.clone();
        pool.spawn(move || batch.help((1 + rayon::current_thread_index().unwrap_or(0)) % batch.shares.len()));
    }
    batch.help(0);
    let mut spins = 0u32;
    while batch.unfinished.load(Acquire) != 0 {
        spins = spins.saturating_add(1);
        match spins {
            0..2_000 => std::hint::spin_loop(),
            2_000..10_000 => std::thread::yield_now(),
            _ => std::thread::sleep(std::time::Duration::from_micros(200)),
        }
    }
    match batch.failure.lock().take() {
        None => Ok(()),
        Some(Failure::Error(error)) => Err(error),
        Some(Failure::Panic(panic)) => resume_unwind(panic),
    }
}

/// Calls `work` with the start and the elements of each chunk of `all`, on all threads.
pub(crate) fn for_each_chunk<T: Send>(all: &mut [T], size: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    let chunks: Vec<_> = all.chunks_mut(size).map(Mutex::new).collect();
    let job = |index: usize| {
        work(index * size, &mut chunks[index].lock());
        Ok(())
    };
    for_each(chunks.len(), settings::threads(), &job).expect("the jobs give no errors");
}

/// Copies with several threads, as one cannot keep up with a GPU's link.
pub(crate) fn copy_bytes(to: &mut [u8], from: &[u8]) {
    const CHUNK_BYTES: usize = 256 << 10;
    for_each_chunk(to, CHUNK_BYTES, |start, chunk| chunk.copy_from_slice(&from[start..start + chunk.len()]));
}
