package limiter_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/limiter/limiter/internal/testserver"
)

const module = "github.com/limiter/limiter"

var toV3 = strings.NewReplacer(
	"*fiber.Ctx", "fiber.Ctx", "gofiber/fiber/v2", "gofiber/fiber/v3",
	`"`+module+`"`, `limiter "`+module+`/fiberv3"`, module+"/dashboard", module+"/fiberv3/dashboard",
)

// TestBehaviour runs the tests in ../internal/behaviour against this front end.
// An overlay shows them to the go command as a package here, with their imports
// changed. BEHAVIOUR can hold further flags, such as -run=Cost.
func TestBehaviour(t *testing.T) {
	files, _ := filepath.Glob("../internal/behaviour/*.go")
	if len(files) == 0 {
		t.Skip("the shared tests are in the repository, and not in this module's zip")
	}
	dir, overlay := t.TempDir(), map[string]string{}
	for _, file := range files {
		name := filepath.Base(file)
		if name == "fiber_test.go" {
			file = "testdata/fiber_test.go"
		}
		source, err := os.ReadFile(file)
		testserver.Must(t, err)
		overlay[filepath.Join("testdata", name)] = filepath.Join(dir, name)
		testserver.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(toV3.Replace(string(source))), 0o600))
	}
	list, _ := json.Marshal(map[string]map[string]string{"Replace": overlay})
	testserver.Must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), list, 0o600))

	args := []string{"test", "-count=1", "-v", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json")}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	out, err := exec.Command("go", slices.Concat(args, strings.Fields(os.Getenv("BEHAVIOUR")), []string{"./testdata"})...).CombinedOutput()
	passed := strings.Count(string(out), "\n--- PASS")
	switch {
	case err != nil || passed == 0:
		t.Fatalf("got %v with %d passed, want the tests to run and pass:\n%s", err, passed, out)
	case strings.Contains(string(out), "--- SKIP"):
		t.Skipf("%d tests passed, and some were skipped:\n%s", passed, out)
	}
	t.Logf("%d tests passed", passed)
}
