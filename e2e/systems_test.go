package e2e

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/limiter/limiter/internal/testserver"
)

// It checks the types from source, which takes a tenth of the time that compiling would.
func TestOtherSystems(t *testing.T) {
	for _, system := range []string{"darwin", "windows"} {
		t.Run(system, func(t *testing.T) {
			config := &packages.Config{Mode: packages.LoadAllSyntax, Dir: "..", Tests: true, Env: append(os.Environ(), "GOOS="+system)}
			loaded, err := packages.Load(config, "./...")
			testserver.Must(t, err)
			if len(loaded) == 0 {
				t.Fatal("got no packages, want the library's")
			}
			for p := range packages.Postorder(loaded) {
				for _, err := range p.Errors {
					t.Errorf("want %s to compile, got %v", p.PkgPath, err)
				}
			}
		})
	}
}
