package behaviour

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/limiter/limiter/internal/testserver"
)

func readAll(t *testing.T, patterns ...string) map[string]string {
	files := map[string]string{}
	for _, pattern := range patterns {
		paths, _ := filepath.Glob("../../" + pattern)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			testserver.Must(t, err)
			files[path] = string(content)
		}
	}
	return files
}

func oneLine(code string) string { return strings.Join(strings.Fields(code), " ") }

// The README's whole program is built by the install test in e2e instead.
func TestSnippetsAreCompiledExamples(t *testing.T) {
	var examples string
	for _, code := range readAll(t, "example_test.go", "*/example*_test.go", "fiberv3/*/example_test.go") {
		examples += oneLine(code)
	}
	checked := 0
	for path, page := range readAll(t, "*.md", "docs/*.md") {
		for _, snippet := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			// The nested modules are missing from a module zip.
			_, err := os.Stat("../../otel")
			if strings.HasPrefix(snippet[1], "package main") || err != nil {
				continue
			}
			if checked++; !strings.Contains(examples, oneLine(snippet[1])) {
				t.Errorf("%s: want this in an example_test.go:\n%s", path, snippet[1])
			}
		}
	}
	if checked == 0 {
		t.Error("found no snippets, want some to check")
	}
}

func TestReadmeStatesTheOldestVersions(t *testing.T) {
	readme := readAll(t, "README.md")["../../README.md"]
	for path, goMod := range readAll(t, "go.mod", "fiberv3/go.mod") {
		required := regexp.MustCompile(`(?:gofiber/fiber|go-redis)/v\d+ (\S+)`).FindAllStringSubmatch(goMod, -1)
		if len(required) < 2 {
			t.Errorf("%s: found %q, want Fiber and go-redis", path, required)
		}
		for _, module := range required {
			if !strings.Contains(readme, module[1]) {
				t.Errorf("%s requires %s, want the README to say so", path, module[0])
			}
		}
	}
}
