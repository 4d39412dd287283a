package limiter_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/limiter/limiter/internal/testserver"
)

var publicPackages = []string{".", "core", "standalone", "storage", "storage/*", "otel", "dashboard", "fiberv3", "fiberv3/backend", "fiberv3/dashboard"}

// eachPublicFile gives check the files of the public packages, cut down to what pkg.go.dev shows.
func eachPublicFile(t *testing.T, check func(name string, file *ast.File)) {
	for _, dir := range publicPackages {
		names, err := filepath.Glob(dir + "/*.go")
		testserver.Must(t, err)
		for _, name := range names {
			if strings.HasSuffix(name, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			testserver.Must(t, err)
			ast.FileExports(file)
			check(name, file)
		}
	}
}

func TestTheReferenceShowsNothingInternal(t *testing.T) {
	eachPublicFile(t, func(name string, file *ast.File) {
		internal := map[string]bool{}
		for _, imported := range file.Imports {
			importPath := strings.Trim(imported.Path.Value, `"`)
			internal[path.Base(importPath)] = strings.Contains(importPath, "/internal/")
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.BlockStmt:
				return false
			case *ast.FuncDecl:
				return node.Recv == nil || ast.IsExported(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"))
			case *ast.SelectorExpr:
				if internal[types.ExprString(node.X)] {
					t.Errorf("%s shows %s, want only names that users can import", name, types.ExprString(node))
				}
			}
			return true
		})
	})
}

// The page of an alias shows no fields, so its comment has to lead to them.
func TestEachAliasLinksToItsType(t *testing.T) {
	eachPublicFile(t, func(name string, file *ast.File) {
		for _, decl := range file.Decls {
			group, isGroup := decl.(*ast.GenDecl)
			if !isGroup || group.Tok != token.TYPE {
				continue
			}
			for _, spec := range group.Specs {
				alias := spec.(*ast.TypeSpec)
				link := "[" + types.ExprString(alias.Type) + "]"
				if alias.Assign.IsValid() && !strings.Contains(group.Doc.Text()+alias.Doc.Text(), link) {
					t.Errorf("%s: want %s in the comment on %s", name, link, alias.Name)
				}
			}
		}
	})
}
