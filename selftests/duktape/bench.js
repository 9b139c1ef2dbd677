// SPDX-License-Identifier: GPL-2.0
// An order book's worth of parsing, matching, sorting and failing: over 10 million C calls.

var ROUNDS = 60;
var ORDERS = 200;
var seed = 1;

function random(limit) {
	seed = seed * 16807 % 2147483647;
	return seed % limit;
}

function fib(n) {
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}

function makeOrders() {
	var orders = [];

	for (var i = 0; i < ORDERS; i++)
		orders.push({ id: i, line: "item" + random(50) + " x" + random(9), price: random(1000) });
	return orders;
}

function quantity(order) {
	var count = Number(/^(\w+) x(\d+)$/.exec(order.line)[2]);

	if (!count)
		throw new RangeError("order " + order.id + " is empty");
	return count;
}

function leaveCycles() {
	for (var i = 0; i < ORDERS; i++) {
		var cycle = {};

		cycle.self = cycle;
	}
}

var total = 0;
var refused = 0;

for (var round = 0; round < ROUNDS; round++) {
	var orders = JSON.parse(JSON.stringify(makeOrders()));

	orders.sort(function (a, b) { return a.price - b.price || a.id - b.id; });
	orders.forEach(function (order, rank) {
		try {
			total += quantity(order) * order.price + rank;
		} catch (error) {
			refused++;
		}
	});
	total += fib(16);
	leaveCycles();
	Duktape.gc();
}
print("total", total, "refused", refused);
