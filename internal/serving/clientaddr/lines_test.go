package clientaddr

import (
	"slices"
	"strings"
	"testing"
)

// checkLines compares the finder with a reading of every line.
func checkLines(t *testing.T, name, raw string) {
	t.Helper()
	var want, got []string
	inHeader := false
	for line := range strings.Lines(raw) {
		if inHeader && (line[0] == ' ' || line[0] == '\t') {
			want[len(want)-1] += line
			continue
		}
		key, value, colon := strings.Cut(line, ":")
		inHeader = colon && len(key) == len(name) && strings.EqualFold(key, name)
		if inHeader {
			want = append(want, value)
		}
	}
	finder := newLineFinder(name)
	for value, rest, found := finder.last(raw); found; value, rest, found = finder.last(rest) {
		got = append(got, value)
	}
	slices.Reverse(got)
	if !slices.Equal(got, want) {
		t.Fatalf("%s in %q: found %q, want %q", name, raw, got, want)
	}
}

func TestALineIsFoundAtEveryPosition(t *testing.T) {
	for _, name := range []string{"X-Forwarded-For", "Forwarded", "X", "X-A-Name-That-Is-Longer-Than-The-Longest-Stride"} {
		for before := range 40 {
			for after := range 40 {
				head := strings.Repeat("a", before) + "\r\n"
				tail := strings.Repeat("b", after)
				checkLines(t, name, head+name+":1\r\n"+tail)
				checkLines(t, name, name+":0\n"+head+strings.ToLower(name)+":\n"+strings.ToUpper(name)+": 2,\r\n 3\r\n"+tail)
				checkLines(t, name, head+"Not-"+name+": 1\r\nNote: "+name+": 2\r\n "+name+": 3\r\n"+tail)
			}
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add("Host: app\r\nX-Forwarded-For: 1.1.1.1\r\nx-forwarded-for:2.2.2.2,\r\n\t3.3.3.3\r\n\r\n")
	f.Fuzz(func(t *testing.T, raw string) { checkLines(t, "X-Forwarded-For", raw) })
}
