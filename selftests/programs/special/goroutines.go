// SPDX-License-Identifier: GPL-2.0

// For each line of input, goroutines recurse until their stacks grow and move, and the collector
// walks those stacks. It then prints its counts.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
)

const goroutines, depth = 4, 300

var descents, leaves int64

//go:noinline
func leaf() int {
	atomic.AddInt64(&leaves, 1)
	runtime.GC()
	return 0
}

//go:noinline
func descend(left int) int {
	atomic.AddInt64(&descents, 1)
	if left == 0 {
		return leaf()
	}
	return descend(left-1) + 1
}

func main() {
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		results := make(chan int)
		for i := 0; i < goroutines; i++ {
			go func() { results <- descend(depth) }()
		}
		for i := 0; i < goroutines; i++ {
			if <-results != depth {
				panic("a wrong result")
			}
		}
		fmt.Printf("main.descend=%d main.leaf=%d\n",
			atomic.SwapInt64(&descents, 0), atomic.SwapInt64(&leaves, 0))
	}
}
