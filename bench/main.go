// Command bench compares the limiter with its peers. See docs/performance.md.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	fiberlog "github.com/gofiber/fiber/v2/log"
	fiber3log "github.com/gofiber/fiber/v3/log"
)

var (
	match      = flag.String("run", "", "measure only the rows whose names match this `regexp`")
	rounds     = flag.Int("rounds", 25, "interleaved rounds in a row")
	docs       = flag.String("docs", "", "rewrite the tables and the chart in this `directory`")
	cpuProfile = flag.String("cpuprofile", "", "run the limiter alone, and profile it into this `file`")
	rowIndex   = flag.Int("row", -1, "internal: measure this row and print JSON")
	serving    = flag.String("serve", "", "internal: be this server for wrk")
)

func main() {
	flag.Parse()
	defer host.close()
	// A limiter that logs has fallen back to something cheaper than it was asked for.
	fiber3log.SetOutput(oneInstance{})
	fiberlog.SetOutput(fatalWriter{})
	switch {
	case *serving != "":
		serve(*serving, flag.Arg(0), flag.Arg(1))
	case *rowIndex >= 0:
		check(json.NewEncoder(os.Stdout).Encode(rows[*rowIndex].run()))
		fiberlog.SetOutput(io.Discard) // prepaid units go back while the stores are stopped
	default:
		report()
	}
}

func report() {
	wanted := must(regexp.Compile(*match))
	var results []result
	title := ""
	for i, r := range rows {
		title = cmp.Or(titles[r.name], title)
		if !wanted.MatchString(r.name) {
			continue
		}
		// A process for each row: the peers' sweepers and heaps outlive their limiters.
		cmd := exec.Command(os.Args[0], append(os.Args[1:], "-row", strconv.Itoa(i))...)
		cmd.Stderr = os.Stderr
		res := result{row: r}
		check(json.Unmarshal(must(cmd.Output()), &res.figures))
		if title != "" {
			fmt.Print("\n## " + title + "\n\n" + tableHead)
			title = ""
		}
		fmt.Print(res.line())
		results = append(results, res)
	}
	var sockets string
	if wanted.MatchString("wrk") {
		sockets = wrkTable()
		fmt.Print("\n## Over real sockets\n" + sockets)
	}
	if *docs != "" {
		writeDocs(*docs, slices.DeleteFunc(results, func(r result) bool { return !r.isHeadline() }), sockets)
	}
}

func only(contenders []contender) []contender {
	if *cpuProfile != "" {
		return contenders[:1]
	}
	return contenders
}

func profile() (stop func()) {
	if *cpuProfile == "" {
		return func() {}
	}
	check(pprof.StartCPUProfile(must(os.Create(*cpuProfile))))
	return pprof.StopCPUProfile
}

// host owns the servers that this process starts, as a test would.
var host = new(cleanups)

type cleanups []func()

func (*cleanups) Helper()                            {}
func (c *cleanups) Cleanup(f func())                 { *c = append(*c, f) }
func (c *cleanups) Skipf(format string, args ...any) { c.Fatalf(format, args...) }

func (c *cleanups) Fatalf(format string, args ...any) {
	c.close()
	log.Fatalf(format, args...)
}

func (c *cleanups) TempDir() string {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		c.Fatalf("%v", err)
	}
	c.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (c *cleanups) close() {
	for _, f := range slices.Backward(*c) {
		f()
	}
}

type fatalWriter struct{}

func (fatalWriter) Write(line []byte) (int, error) {
	host.Fatalf("%s", line)
	return len(line), nil
}

func check(err error) {
	if err != nil {
		host.Fatalf("%v", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func reader(s string) *bufio.Reader { return bufio.NewReader(strings.NewReader(s)) }
