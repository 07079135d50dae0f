//! A limit on a chat template's memory. Jinja counts only steps, and forty of them can double a string to a terabyte.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Write;

const LEAST_BYTES: usize = 256_000_000;
/// Room for a template that takes its messages apart letter by letter.
const BYTES_FOR_A_BYTE: usize = 200;
const REFUSAL: &[u8] =
    b"error: the model's chat template can't be used (it takes too much memory); `generate --raw` works without it\n";

thread_local! {
    /// What this thread may still take, while it works on a template.
    static ALLOWANCE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The system's allocator, which ends the process where a template goes past its limit: an allocator may not unwind.
pub struct Allocator;

/// Does `work` on `input_bytes` of text under the limit, if `Allocator` is the program's.
pub fn under<T>(input_bytes: usize, work: impl FnOnce() -> T) -> T {
    struct Lift;
    impl Drop for Lift {
        fn drop(&mut self) {
            ALLOWANCE.set(None);
        }
    }
    ALLOWANCE.set(Some(input_bytes.saturating_mul(BYTES_FOR_A_BYTE).saturating_add(LEAST_BYTES)));
    let _lift = Lift;
    work()
}

#[inline]
fn account(freed: usize, taken: usize) {
    if let Some(allowance) = ALLOWANCE.get() {
        let left = allowance.saturating_add(freed).checked_sub(taken);
        ALLOWANCE.set(left);
        if left.is_none() {
            refuse();
        }
    }
}

#[cold]
fn refuse() -> ! {
    let _ = std::io::stderr().write_all(REFUSAL);
    std::process::exit(1)
}

// SAFETY: each call goes to `System` unchanged, and `account` never unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        account(0, layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        account(0, layout.size());
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        account(layout.size(), size);
        // SAFETY: the caller keeps the same contract, and the block came from `System`.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        account(layout.size(), 0);
        // SAFETY: the caller keeps the same contract, and the block came from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
