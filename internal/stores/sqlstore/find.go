package sqlstore

import (
	"database/sql"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"time"
)

// Storage is a gofiber/storage driver.
type Storage interface {
	Set(key string, value []byte, ttl time.Duration) error
}

// Found is the table of a gofiber/storage driver.
type Found struct {
	*Store
	System System
	// ID is equal for all the drivers on one pool and table.
	ID any
}

// Find returns the table that driver keeps its values in, given what its Conn
// method returned. It returns neither a table nor an error if that is no SQL pool.
func Find(driver Storage, client any) (*Found, error) {
	statements := stringFields(reflect.ValueOf(driver), 0)
	p, system, err := poolOf(client, statements)
	if p == nil {
		return nil, err
	}
	table := tableIn(statements)
	if table == "" {
		table, err = search(driver, p, system)
	}
	if err != nil {
		return nil, err
	}
	return &Found{newStore(p, system, table), system, [2]any{client, table}}, nil
}

func poolOf(client any, statements string) (pool, System, error) {
	if db, ok := client.(*sql.DB); ok {
		system := systemOf(db, statements)
		if system == "" {
			return nil, "", errors.New("its database is not Postgres, MySQL or SQLite")
		}
		return sqlPool{db: db, sparesNone: system == SQLite}, system, nil
	}
	switch path := packageOf(client); {
	case path == pgxModule+"/pgxpool":
		return pgxPool{reflect.ValueOf(client)}, Postgres, nil
	case strings.HasSuffix(path, "/pgxpool"):
		return nil, "", errors.New("its pool lacks the methods of pgx v5")
	}
	return nil, "", nil
}

// systemOf goes by the database/sql driver. If a tracer has wrapped that, the
// gofiber driver's upsert tells.
func systemOf(db *sql.DB, statements string) System {
	path := packageOf(db.Driver())
	switch {
	case strings.Contains(path, "sqlite"), strings.Contains(statements, "INSERT OR REPLACE"):
		return SQLite
	case strings.Contains(path, "mysql"), strings.Contains(statements, "ON DUPLICATE KEY"):
		return MySQL
	case strings.Contains(path, "jackc/pgx"), strings.HasSuffix(path, "lib/pq"), strings.Contains(statements, "$3) ON CONFLICT"):
		return Postgres
	}
	return ""
}

func packageOf(value any) string {
	t := reflect.TypeOf(value)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t.PkgPath()
}

// stringFields returns the statements that a driver keeps, one on each line.
// They are the only place where it has the table's name.
func stringFields(v reflect.Value, depth int) (text string) {
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct || depth > 4 {
		return ""
	}
	for i := range v.NumField() {
		field := v.Type().Field(i)
		if field.Anonymous {
			text += stringFields(v.Field(i), depth+1)
		} else if field.Type.Kind() == reflect.String {
			text += v.Field(i).String() + "\n"
		}
	}
	return text
}

var selectStatement = regexp.MustCompile(`(?m)^SELECT v, e FROM (.+) WHERE k ?= ?(\?|\$1);?$`)

// tableIn returns the table as the driver writes it in SQL, or "".
func tableIn(statements string) string {
	match := selectStatement.FindStringSubmatch(statements)
	if match == nil {
		return ""
	}
	return match[1]
}
