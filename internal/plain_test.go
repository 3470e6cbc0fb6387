package internal

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

// A source is one of the module's Go files.
type source struct {
	path, text string
	files      *token.FileSet
	syntax     *ast.File
}

func sources(t *testing.T) (all []source) {
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		files := token.NewFileSet()
		syntax, err := parser.ParseFile(files, path, text, 0)
		all = append(all, source{strings.TrimPrefix(path, "../"), string(text), files, syntax})
		return err
	})
	if err != nil || len(all) < 100 {
		t.Fatalf("read %d files: %v", len(all), err)
	}
	return all
}

func (s source) complain(t *testing.T, node ast.Node, complaint string) {
	t.Errorf("%s:%d: %s", s.path, s.files.Position(node.Pos()).Line, complaint)
}

func TestNoLineNeedsScrolling(t *testing.T) {
	const mostColumns = 140
	for _, s := range sources(t) {
		for i, line := range strings.Split(strings.ReplaceAll(s.text, "\t", "    "), "\n") {
			if columns := utf8.RuneCountInString(line); columns > mostColumns {
				t.Errorf("%s:%d: the line has %d columns, and may have %d", s.path, i+1, columns, mostColumns)
			}
		}
	}
}

func TestAHeaderOnlyFindsWhatItTests(t *testing.T) {
	for _, s := range sources(t) {
		for node := range ast.Preorder(s.syntax) {
			var first ast.Stmt
			var condition ast.Expr
			switch node := node.(type) {
			case *ast.IfStmt:
				first, condition = node.Init, node.Cond
			case *ast.SwitchStmt:
				first = node.Init
			}
			if first != nil && !takesAResult(first, condition) {
				s.complain(t, node, "the header has a side effect: give that a statement of its own")
			}
		}
	}
}

// takesAResult accepts a declaration, and Go's usual call whose error is about to be tested.
func takesAResult(statement ast.Stmt, condition ast.Expr) bool {
	assignment, isAssignment := statement.(*ast.AssignStmt)
	if !isAssignment || assignment.Tok == token.DEFINE {
		return isAssignment
	}
	last := types.ExprString(assignment.Lhs[len(assignment.Lhs)-1])
	_, isCall := assignment.Rhs[0].(*ast.CallExpr)
	return last == "err" && isCall && len(assignment.Rhs) == 1 && condition != nil && types.ExprString(condition) == "err != nil"
}

// onlyComputes matches the functions that may be called within cmp.Or, which evaluates all of its arguments.
var onlyComputes = regexp.MustCompile(`^(len|min|max|string|c\.(Int|String)|os\.Getenv|header\.Get|(cmp|math|strings|strconv)\.\w+)$`)

func TestNoCallThatActsIsInACmpOr(t *testing.T) {
	for _, s := range sources(t) {
		for node := range ast.Preorder(s.syntax) {
			outer, isCall := node.(*ast.CallExpr)
			if !isCall || types.ExprString(outer.Fun) != "cmp.Or" {
				continue
			}
			for inner := range ast.Preorder(outer) {
				if call, isCall := inner.(*ast.CallExpr); isCall && !onlyComputes.MatchString(types.ExprString(call.Fun)) {
					s.complain(t, call, "cmp.Or always calls "+types.ExprString(call.Fun)+": give that a statement of its own")
				}
			}
		}
	}
}
