package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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
	common := []string{"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOSUMDB=off", "GOWORK=off"}
	newUser := func(t *testing.T, env ...string) shell {
		user := shell{t, t.TempDir(), append(env, common...)}
		user.run("go", "mod", "init", "example.com/user")
		return user
	}
	fromGit := []string{
		"GOPROXY=" + proxies, "GOPRIVATE=" + modulePath, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repo.dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
	}
	gets429 := func(user shell, version string) {
		addr := testserver.FreeAddr(user)
		user.write("main.go", strings.Replace(snippet, `":3000"`, `"`+addr+`"`, 1))
		user.write("backend.go", `package main; import _ "`+modulePath+`/storage/backend"`)
		user.run("go", "get", modulePath+"@"+version)
		user.run("go", "mod", "tidy")
		user.run("go", "build", "-o", "app")
		testserver.Start(user, exec.Command(filepath.Join(user.dir, "app")), addr)
		wantAdmitted(user.T, keepAlive, 61, 60, "http://"+addr)
		unwanted := regexp.MustCompile(`(?i)ulule|sethvargo|redis_rate|rueidis|fiber/v3|opentelemetry|sqlite|chrome|docker|moby|testcontainers|replace`)
		if mod := user.run("cat", "go.mod"); unwanted.MatchString(mod) {
			user.Errorf("go.mod has gained %s:\n%s", unwanted.FindString(mod), mod)
		}
	}

	t.Run("FromGit", func(t *testing.T) { gets429(newUser(t, fromGit...), "snapshot") })

	t.Run("FromZip", func(t *testing.T) {
		var archive bytes.Buffer
		testserver.Must(t, zip.CreateFromVCS(&archive, module.Version{Path: modulePath, Version: "v0.1.0"}, repo.dir, "snapshot", ""))
		proxy := shell{T: t, dir: t.TempDir()}
		for name, content := range map[string]string{
			"list": "v0.1.0\n", "v0.1.0.info": `{"Version":"v0.1.0"}`, "v0.1.0.mod": here.run("cat", "go.mod") + "\n", "v0.1.0.zip": archive.String(),
		} {
			proxy.write(modulePath+"/@v/"+name, content)
		}
		gets429(newUser(t, "GOPRIVATE=", "GOPROXY=file://"+proxy.dir+","+proxies), "v0.1.0")
	})

	// A user's build ignores our replace lines, and gets the library version that each module names.
	for nested, build := range map[string]string{"otel": "build", "e2e": "build", "bench": "vet"} {
		t.Run("Nested/"+nested, func(t *testing.T) {
			user := newUser(t, fromGit...)
			user.run("go", "get", modulePath+"/"+nested+"@snapshot")
			user.run("go", build, modulePath+"/"+nested)
		})
	}
}
