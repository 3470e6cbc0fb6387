package main

import (
	"fmt"
	"go/token"
	"go/types"
	"iter"
	"slices"
	"strings"
)

// listAPI writes a line for each exported declaration, field and method.
func listAPI(packages []*types.Package) (lines []string) {
	for _, p := range packages {
		for _, name := range exportedNames(p) {
			for _, line := range listDeclaration(p, name) {
				lines = append(lines, shortPath(p)+": "+line)
			}
		}
	}
	return lines
}

func exportedNames(p *types.Package) []string {
	return slices.DeleteFunc(p.Scope().Names(), func(name string) bool { return !token.IsExported(name) })
}

func shortPath(p *types.Package) string { return strings.TrimPrefix(p.Path(), module+"/") }

func listDeclaration(p *types.Package, name string) []string {
	switch object := p.Scope().Lookup(name).(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, spellType(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{"var " + name + " " + spellType(object.Type())}
	case *types.Func:
		return []string{"func " + name + spellSignature(object.Signature())}
	default:
		if target := typeBehind(p, name); target != nil && target.Obj().Pkg() == p && target.Obj().Name() == name {
			return slices.Concat(listDefinition(name, target), listMethods(name, target))
		}
		return []string{"type " + name + " = " + spellType(object.Type())}
	}
}

// listDefinition gives a struct a line for each field, so that it can gain more. An interface cannot.
func listDefinition(name string, defined *types.Named) []string {
	heading := "type " + name + spellTypeParams(defined.TypeParams())
	structure, isStruct := defined.Underlying().(*types.Struct)
	if !isStruct {
		return []string{heading + " " + spellType(defined.Underlying())}
	}
	return append(listFields(name, structure), heading+" struct")
}

func listFields(owner string, structure *types.Struct) (lines []string) {
	for i := range structure.NumFields() {
		field := structure.Field(i)
		if !field.Exported() {
			continue
		}
		line := "field " + owner + "." + field.Name() + " " + spellType(field.Type())
		if field.Embedded() {
			line += " embedded"
		}
		if tag := structure.Tag(i); tag != "" {
			line += " `" + tag + "`"
		}
		lines = append(lines, line)
	}
	return lines
}

func listMethods(name string, defined *types.Named) (lines []string) {
	ofValue := types.NewMethodSet(defined)
	for selection := range types.NewMethodSet(types.NewPointer(defined)).Methods() {
		method, receiver := selection.Obj().(*types.Func), name
		if ofValue.Lookup(method.Pkg(), method.Name()) == nil {
			receiver = "*" + name
		}
		if method.Exported() {
			lines = append(lines, fmt.Sprintf("func (%s) %s%s", receiver, method.Name(), spellSignature(method.Signature())))
		}
	}
	return lines
}

// spellType differs from types.TypeString in leaving out what may change: aliases, and the names of parameters.
func spellType(kind types.Type) string {
	switch kind := types.Unalias(kind).(type) {
	case *types.Pointer:
		return "*" + spellType(kind.Elem())
	case *types.Slice:
		return "[]" + spellType(kind.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", kind.Len(), spellType(kind.Elem()))
	case *types.Map:
		return "map[" + spellType(kind.Key()) + "]" + spellType(kind.Elem())
	case *types.Chan:
		directions := [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}
		return directions[kind.Dir()] + spellType(kind.Elem())
	case *types.Signature:
		return "func" + spellSignature(kind)
	case *types.Interface:
		if !kind.IsMethodSet() {
			return types.TypeString(kind, shortPath)
		}
		spellMethod := func(m *types.Func) string { return m.Name() + spellSignature(m.Signature()) }
		return "interface{" + spellEach(kind.Methods(), spellMethod) + "}"
	case *types.Named:
		name := kind.Obj().Name()
		if p := kind.Obj().Pkg(); p != nil {
			name = shortPath(p) + "." + name
		}
		if kind.TypeArgs().Len() > 0 {
			name += "[" + spellEach(kind.TypeArgs().Types(), spellType) + "]"
		}
		return name
	default:
		return types.TypeString(kind, shortPath)
	}
}

func spellSignature(signature *types.Signature) string {
	typeOf := func(v *types.Var) string { return spellType(v.Type()) }
	params := spellEach(signature.Params().Variables(), typeOf)
	if signature.Variadic() {
		params += "..."
	}
	text := spellTypeParams(signature.TypeParams()) + "(" + params + ")"
	if signature.Results().Len() > 0 {
		text += " (" + spellEach(signature.Results().Variables(), typeOf) + ")"
	}
	return text
}

func spellTypeParams(params *types.TypeParamList) string {
	if params.Len() == 0 {
		return ""
	}
	spellParam := func(p *types.TypeParam) string { return p.String() + " " + spellType(p.Constraint()) }
	return "[" + spellEach(params.TypeParams(), spellParam) + "]"
}

func spellEach[T any](items iter.Seq[T], spell func(T) string) string {
	var words []string
	for item := range items {
		words = append(words, spell(item))
	}
	return strings.Join(words, ", ")
}
