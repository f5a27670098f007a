// A daemon that panics on command, closing its connection on the way as Go servers do.
package main

import (
	"fmt"
	"os"
)

var nowhere *int

func index(n int) int { return make([]int, 3)[n] }

func survive() {
	defer func() { recover() }()
	*nowhere = 1
}

func main() {
	defer os.Stdout.Close()
	defer os.Stdin.Close()
	var name string
	var n int
	for {
		if _, err := fmt.Scan(&name, &n); err != nil {
			return
		}
		switch name {
		case "index":
			index(n)
		case "null":
			*nowhere = n
		case "recover":
			survive()
		}
		fmt.Println("ok")
	}
}
