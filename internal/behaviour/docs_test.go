package behaviour

import (
	"cmp"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/limiter/limiter"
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

// skipInAZip skips a test that reads the nested modules, which a module's zip lacks.
func skipInAZip(t *testing.T) {
	if _, err := os.Stat("../../otel"); err != nil {
		t.Skip("the nested modules are in the repository, and not in this module's zip")
	}
}

func manual(t *testing.T) map[string]string { return readAll(t, "*.md", "docs/*.md") }

var snippets = regexp.MustCompile("(?s)```go\n(.*?)```")

// The README's whole program is built by the install test in e2e instead.
func TestSnippetsAreCompiledExamples(t *testing.T) {
	skipInAZip(t)
	checked := 0
	for path, page := range manual(t) {
		sources := []string{"*/example*_test.go", "fiberv3/*/example_test.go"}
		if filepath.Base(path) == "fiber-v2.md" {
			sources = []string{"example_test.go"}
		}
		var examples string
		for _, code := range readAll(t, sources...) {
			examples += oneLine(code)
		}
		for _, snippet := range snippets.FindAllStringSubmatch(page, -1) {
			if checked++; !strings.HasPrefix(snippet[1], "package main") && !strings.Contains(examples, oneLine(snippet[1])) {
				t.Errorf("%s: want this in one of %q:\n%s", path, sources, snippet[1])
			}
		}
	}
	if checked == 0 {
		t.Error("found no snippets")
	}
}

// anchorsOf returns the fragments that GitHub gives a page's headings.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	skipInAZip(t)
	for path, page := range manual(t) {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(page, "")
		for _, link := range regexp.MustCompile(`\]\(([^):]+)\)`).FindAllStringSubmatch(prose, -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := filepath.Join(filepath.Dir(path), cmp.Or(file, filepath.Base(path)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, link[1], err)
			} else if content, _ := os.ReadFile(target); anchor != "" && !slices.Contains(anchorsOf(string(content)), anchor) {
				t.Errorf("%s links to %s, and that page has no such heading", path, link[1])
			}
		}
	}
}

func TestReadmeNamesEveryOption(t *testing.T) {
	readme := readAll(t, "README.md")["../../README.md"]
	for _, field := range reflect.VisibleFields(reflect.TypeFor[limiter.Config]()) {
		if !regexp.MustCompile("`" + field.Name + "[`:]").MatchString(readme) {
			t.Errorf("want Config.%s in the README", field.Name)
		}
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
