//! Decoding allocates nothing, except a page of cache every 64 tokens.
#![allow(unsafe_code)]

mod common;

use sconce_models::convert::Quantization;
use sconce_models::{Device, LoadOptions, Logits, Model, Sequence};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, SeqCst);
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: our caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn decoding_within_a_page_allocates_nothing() {
    let checkpoint = common::Checkpoint::new(256, true);
    // With one thread, no worker can meet its first task, and size its scratch, late in the test.
    let options = LoadOptions { device: Device::Cpu, threads: 1, ..LoadOptions::default() };
    let mut model = Model::load(&checkpoint.convert(Quantization::Q4_K_M).unwrap(), &options).unwrap();
    let state = &mut model.new_state();
    common::feed(&mut model, state, &common::random_tokens(576, 0), Logits::Last);
    common::feed(&mut model, state, &[1], Logits::Last);
    let before = ALLOCATIONS.load(SeqCst);
    for token in 0..63 {
        model
            .forward(&mut [Sequence { state, tokens: &[token], logits: Logits::Last }], &AtomicBool::new(false))
            .unwrap();
    }
    assert_eq!(ALLOCATIONS.load(SeqCst), before);
}
