// Spends its time in spin, which is inlined into work, on a goroutine of its own.
package main

var sink int

func spin(n int) {
	for i := 0; i < n; i++ {
		sink += i
	}
}

//go:noinline
func work(done chan bool) {
	spin(500_000_000)
	done <- true
}

func main() {
	done := make(chan bool)
	go work(done)
	<-done
}
