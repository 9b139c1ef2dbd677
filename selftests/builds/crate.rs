// SPDX-License-Identifier: GPL-2.0
//! Functions that count their own calls, one of them left by a panic.
use std::hint::black_box;
use std::panic;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static LEAF: AtomicU64 = AtomicU64::new(0);
static MIDDLE: AtomicU64 = AtomicU64::new(0);
static FAIL: AtomicU64 = AtomicU64::new(0);

#[inline(never)]
fn leaf(value: u64) -> u64 {
    LEAF.fetch_add(1, Relaxed);
    black_box(value) + 1
}

#[inline(never)]
fn fail(value: u64) -> u64 {
    FAIL.fetch_add(1, Relaxed);
    if value % 2 == 1 {
        panic::resume_unwind(Box::new(value));
    }
    black_box(value)
}

#[inline(never)]
fn middle(value: u64) -> u64 {
    MIDDLE.fetch_add(1, Relaxed);
    panic::catch_unwind(|| fail(value)).unwrap_or(value) + leaf(value) + leaf(0)
}

fn run() {
    for calls in [&LEAF, &MIDDLE, &FAIL] {
        calls.store(0, Relaxed);
    }
    for value in 0..black_box(10) {
        assert_eq!(middle(value), 2 * value + 2);
    }
    println!("shapes::leaf={LEAF:?} shapes::middle={MIDDLE:?} shapes::fail={FAIL:?}");
}

/// With an argument, it runs once for each line of its input.
fn main() {
    if std::env::args().len() == 1 {
        return run();
    }
    println!("ready");
    std::io::stdin().lines().for_each(|_| run());
}
