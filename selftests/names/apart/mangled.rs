// SPDX-License-Identifier: GPL-2.0

//! A function of each form that the manglings spell differently, called 1 to 6 times.
use std::hint::black_box;

mod outer {
    pub mod inner {
        #[inline(never)]
        pub fn nested(x: u32) -> u32 {
            x + 1
        }
    }
}

struct Square(u32);

impl Square {
    #[inline(never)]
    fn side(&self) -> u32 {
        self.0 + 2
    }
}

trait Shape {
    fn area(&self) -> u32;
}

impl Shape for Square {
    #[inline(never)]
    fn area(&self) -> u32 {
        self.0 * self.0
    }
}

#[inline(never)]
fn generic<T: Into<u64>>(x: T) -> u64 {
    x.into() * 3
}

#[inline(never)]
fn apply<F: Fn(u32) -> Option<u32>>(call: F) -> Option<u32> {
    call(7)
}

fn repeat<T>(times: u32, call: impl Fn(u32) -> T) {
    for i in 0..black_box(times) {
        black_box(call(black_box(i)));
    }
}

fn main() {
    repeat(1, outer::inner::nested);
    repeat(2, |i| Square(i).side());
    repeat(3, |i| Square(i).area());
    repeat(4, |i| generic(i as u8));
    repeat(5, generic::<u32>);
    let pointer: fn(u32) -> Option<u32> = Some;
    repeat(6, |_| apply(black_box(pointer)));
}
