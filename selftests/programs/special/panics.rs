// SPDX-License-Identifier: GPL-2.0
//! The calls of jumps.c, with a panic and a destructor in place of longjmp.
use std::hint::black_box;
use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ROUNDS: usize = 20;
const NAMES: [&str; 4] = ["inner", "middle", "recover", "outer"];

static CALLS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
static DROPPED: AtomicUsize = AtomicUsize::new(0);

struct Guard;

impl Drop for Guard {
    fn drop(&mut self) {
        DROPPED.fetch_add(1, Relaxed);
    }
}

#[no_mangle]
#[inline(never)]
fn inner(round: usize) {
    CALLS[0].fetch_add(1, Relaxed);
    if round % 2 == 1 {
        panic::panic_any(round);
    }
}

#[no_mangle]
#[inline(never)]
fn middle(round: usize) {
    let _held = Guard;
    CALLS[1].fetch_add(1, Relaxed);
    inner(round);
}

#[no_mangle]
#[inline(never)]
fn recover() {
    CALLS[2].fetch_add(1, Relaxed);
}

#[no_mangle]
#[inline(never)]
fn outer(round: usize) {
    CALLS[3].fetch_add(1, Relaxed);
    if let Err(payload) = panic::catch_unwind(|| middle(round)) {
        assert_eq!(payload.downcast_ref(), Some(&round));
        recover();
    }
    black_box(round);
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    for round in 0..ROUNDS {
        outer(black_box(round));
    }
    assert_eq!(DROPPED.load(Relaxed), ROUNDS);
    for (name, calls) in NAMES.iter().zip(&CALLS) {
        println!("{name}={}", calls.load(Relaxed));
    }
}
