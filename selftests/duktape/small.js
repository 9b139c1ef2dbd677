// SPDX-License-Identifier: GPL-2.0
// A little of everything in few calls, for engines that trap and for emulated guests.

function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
function fail(n) { if (n) fail(n - 1); else null.field; }

// Duktape throws with longjmp, here also across a native frame.
try { [2].forEach(fail); } catch (error) { print(error.name); }

print(fib(5), /(\w+)=(\d+)/.exec("calls=42")[2], JSON.stringify(JSON.parse('{"a":[3,1,2]}').a.sort()));

// Reference counts cannot free a cycle; mark and sweep must.
var cycle = {};
cycle.self = cycle;
cycle = null;
Duktape.gc();
