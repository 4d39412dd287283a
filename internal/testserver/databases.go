//go:build unix

package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const startLimit = 30 * time.Second

// StartPostgres starts a server with default settings, and returns its URL.
func StartPostgres(t T) (*Server, string) {
	t.Helper()
	s := newServer(t)
	data := filepath.Join(s.dir, "data")
	s.run("initdb", "--pgdata", data, "--username", "test", "--auth", "trust", "--no-sync", "--encoding", "UTF8", "--locale", "C")
	s.command = func() *exec.Cmd { return s.program("postgres", "-D", data, "-h", "127.0.0.1", "-p", s.Port, "-k", "") }
	s.ready = func() bool {
		return s.program("pg_isready", "-h", "127.0.0.1", "-p", s.Port, "-U", "test", "-d", "postgres").Run() == nil
	}
	s.fatal = syscall.SIGQUIT // which also ends its children, and frees its shared memory
	s.Restart()
	return s, postgresURL(s)
}

func postgresURL(s *Server) string { return "postgres://test@" + s.Addr + "/postgres?sslmode=disable" }

// StartPgBouncer starts a pooler in transaction mode before postgres, and returns its URL.
func StartPgBouncer(t T, postgres *Server) string {
	t.Helper()
	s := newServer(t)
	const settings = `[databases]
postgres = host=127.0.0.1 port=%s user=test
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`
	config := filepath.Join(s.dir, "pgbouncer.ini")
	Must(t, os.WriteFile(config, fmt.Appendf(nil, settings, postgres.Port, s.Port), 0o644))
	Must(t, os.Chmod(config, 0o644)) // whatever the umask
	s.command = func() *exec.Cmd { return s.program("pgbouncer", config) }
	s.Restart()
	return postgresURL(s)
}

// StartMariaDB starts a server, and returns its address as go-sql-driver/mysql takes it.
// If TEST_MYSQLD is the path of Oracle's mysqld, it starts that instead.
func StartMariaDB(t T) (*Server, string) {
	t.Helper()
	if mysqld := os.Getenv("TEST_MYSQLD"); mysqld != "" {
		return startMySQL(t, mysqld)
	}
	s := newServer(t)
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--innodb-log-file-size=8M"}
	s.run("mariadb-install-db", append(common, "--auth-root-authentication-method=normal")...)
	s.command = func() *exec.Cmd {
		return s.program("mariadbd", append(common, "--bind-address=127.0.0.1", "--port="+s.Port, "--socket="+filepath.Join(s.dir, "socket"))...)
	}
	s.ready = func() bool {
		return s.program("mariadb-admin", "--no-defaults", "--host=127.0.0.1", "--port="+s.Port, "--user=root", "ping").Run() == nil
	}
	s.Restart()
	return s, "root@tcp(" + s.Addr + ")/test"
}

func startMySQL(t T, mysqld string) (*Server, string) {
	t.Helper()
	s := newServer(t)
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data")}
	s.run(mysqld, append(common, "--initialize-insecure")...)
	s.command = func() *exec.Cmd {
		return s.program(mysqld, append(common, "--bind-address=127.0.0.1", "--port="+s.Port, "--socket="+filepath.Join(s.dir, "socket"), "--mysqlx=OFF")...)
	}
	s.ready = func() bool {
		client := filepath.Join(filepath.Dir(mysqld), "mysql")
		return s.program(client, "--no-defaults", "--host=127.0.0.1", "--port="+s.Port, "--user=root", "--execute=CREATE DATABASE IF NOT EXISTS test").Run() == nil
	}
	s.Restart()
	return s, "root@tcp(" + s.Addr + ")/test"
}

// StartMemcached starts a server.
func StartMemcached(t T) *Server {
	t.Helper()
	s := newServer(t)
	s.command = func() *exec.Cmd { return s.program("memcached", "-l", "127.0.0.1", "-p", s.Port, "-U", "0") }
	s.Restart()
	return s
}
