package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/limiter/limiter/internal/testserver"
)

const modulePath = "github.com/limiter/limiter"

// shell runs commands in a directory.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) run(name string, args ...string) string {
	s.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		s.Fatalf("%s %v: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (s shell) write(name, content string) {
	path := filepath.Join(s.dir, name)
	testserver.Must(s, os.MkdirAll(filepath.Dir(path), 0o755))
	testserver.Must(s, os.WriteFile(path, []byte(content), 0o644))
}

func TestInstall(t *testing.T) {
	root, err := filepath.Abs("..")
	testserver.Must(t, err)
	here := shell{T: t, dir: root}
	readme, err := os.ReadFile("../README.md")
	testserver.Must(t, err)
	snippet := string(regexp.MustCompile("(?s)```go\n(package main.*?)```").FindSubmatch(readme)[1])

	// A repository with this history, and the working tree as its last commit.
	repo := shell{T: t, dir: t.TempDir()}
	repo.run("git", "clone", "--quiet", "--no-checkout", root, ".")
	repo.run("git", "checkout", "--quiet", "-B", "snapshot")
	repo.run("git", "--work-tree", root, "add", "--all")
	repo.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--allow-empty", "--no-gpg-sign", "-m", "Snapshot")

	// Its own module cache, so that these versions do not end up in the real one.
	proxies := "file://" + here.run("go", "env", "GOMODCACHE") + "/cache/download," + here.run("go", "env", "GOPROXY")
	flags := here.run("go", "env", "GOFLAGS") + " -modcacherw -trimpath -buildvcs=false"
	common := []string{"GOMODCACHE=" + t.TempDir(), "GOFLAGS=" + flags, "GOSUMDB=off", "GOWORK=off"}
	newUser := func(t *testing.T, env ...string) shell {
		user := shell{t, t.TempDir(), slices.Concat(common, env)}
		user.run("go", "mod", "init", "example.com/user")
		return user
	}
	fromGit := []string{
		"GOPROXY=" + proxies, "GOPRIVATE=" + modulePath, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repo.dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
	}
	// The README's program is for v3, and its text says what to change for v2.
	gets429 := func(user shell, version string, fiberVersion int) {
		addr := testserver.FreeAddr(user)
		program, path, backend := strings.Replace(snippet, `":3000"`, `"`+addr+`"`, 1), modulePath+"/fiberv3", "/backend"
		unwanted := `ulule|sethvargo|redis_rate|rueidis|valkey|pgx|mysql|opentelemetry|sqlite|chrome|docker|jwt|replace|fiber/v2`
		if fiberVersion == 2 {
			program = strings.NewReplacer("fiber/v3", "fiber/v2", "/fiberv3", "", "fiber.Ctx", "*fiber.Ctx").Replace(program)
			path, backend = modulePath, "/storage/backend"
			unwanted = strings.Replace(unwanted, "fiber/v2", `fiber/v3|fasthttp v1\.(5[2-9]|[6-9])|go 1\.2[6-9]`, 1)
			user.run("go", "mod", "edit", "-go=1.25.0")
		}
		user.write("main.go", program)
		user.write("more.go", `package main; import (_ "`+path+backend+`"; _ "`+path+`/dashboard")`)
		user.run("go", "get", path+"@"+version)
		user.run("go", "mod", "tidy")
		user.run("go", "build", "-o", "app")
		testserver.Start(user, exec.Command(filepath.Join(user.dir, "app")), addr)
		wantAdmitted(user.T, keepAlive, 61, 60, "http://"+addr)
		if used := user.run("cat", "go.mod") + user.run("go", "version", "-m", "app"); regexp.MustCompile(unwanted).MatchString(used) {
			user.Errorf("the user has gained %s, want no such dependency:\n%s", regexp.MustCompile(unwanted).FindString(used), used)
		}
	}

	// A module proxy. fiberv3 names a commit of the library, which must be there too.
	proxy := shell{T: t, dir: t.TempDir()}
	publish := func(folder, version, revision string) {
		var archive bytes.Buffer
		path := strings.TrimSuffix(modulePath+"/"+folder, "/")
		testserver.Must(t, zip.CreateFromVCS(&archive, module.Version{Path: path, Version: version}, repo.dir, revision, folder))
		proxy.write(path+"/@v/list", "v0.1.0\n")
		proxy.write(path+"/@v/"+version+".info", `{"Version":"`+version+`"}`)
		proxy.write(path+"/@v/"+version+".mod", repo.run("git", "show", revision+":"+filepath.Join(folder, "go.mod"))+"\n")
		proxy.write(path+"/@v/"+version+".zip", archive.String())
	}
	pinned := regexp.MustCompile(modulePath + ` (v\S+-(\w+))`).FindStringSubmatch(here.run("cat", "fiberv3/go.mod"))
	publish("", pinned[1], pinned[2])
	publish("", "v0.1.0", "snapshot")
	publish("fiberv3", "v0.1.0", "snapshot")

	for _, v := range []int{2, 3} {
		t.Run(fmt.Sprint("FromGit/v", v), func(t *testing.T) { gets429(newUser(t, fromGit...), "snapshot", v) })
		t.Run(fmt.Sprint("FromZip/v", v), func(t *testing.T) {
			gets429(newUser(t, "GOMODCACHE="+t.TempDir(), "GOPRIVATE=", "GOPROXY=file://"+proxy.dir+","+proxies), "v0.1.0", v)
		})
	}

	// A user's build ignores our replace lines, and gets the library version that each module names.
	for nested, build := range map[string][]string{"otel": {"build"}, "e2e": {"build"}, "bench": {"test", "-c", "-vet=off"}} {
		t.Run("Nested/"+nested, func(t *testing.T) {
			user := newUser(t, fromGit...)
			user.run("go", "get", "-t", modulePath+"/"+nested+"@snapshot")
			user.run("go", append(build, modulePath+"/"+nested)...)
		})
	}
}
