package internal

import (
	"go/ast"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestOnlyAMethodsFileKnowsItsName keeps the rest of the code asking what a method needs, and never which it is.
func TestOnlyAMethodsFileKnowsItsName(t *testing.T) {
	const texts = `"(search-r1|s3-r1|stepsearch|slate|zerosearch|searchmaster|sft)"`
	named := regexp.MustCompile(`^(` + texts + `|(recipe\.)?(Supervised|ZeroSearch|SearchMaster))$`)
	for _, s := range sources(t) {
		if strings.HasSuffix(s.path, "_test.go") {
			continue
		}
		for node := range ast.Preorder(s.syntax) {
			var tested []ast.Expr
			switch node := node.(type) {
			case *ast.BinaryExpr:
				tested = []ast.Expr{node.X, node.Y}
			case *ast.CaseClause:
				tested = node.List
			case *ast.KeyValueExpr:
				tested = []ast.Expr{node.Key}
			}
			if slices.ContainsFunc(tested, func(e ast.Expr) bool { return named.MatchString(types.ExprString(e)) }) {
				s.complain(t, node, "this goes by a method's name: have the method say what it needs")
			}
		}
	}
}

func TestThereIsOneAtomicWrite(t *testing.T) {
	const movesAside = "internal/rundir/rewind.go"
	for _, s := range sources(t) {
		isExempt := strings.HasSuffix(s.path, "_test.go") || within(s.path, "internal/whole") || s.path == movesAside
		if !isExempt && strings.Contains(s.text, "os.Rename(") {
			t.Errorf("%s renames a file itself: use internal/whole", s.path)
		}
	}
}
