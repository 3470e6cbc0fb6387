package plugin

import "strings"

// A problem is an error that the user can mend.
type problem struct{ found, fix string }

func (p problem) Error() string { return p.found + "; " + p.fix }

// repair says how to mend a damaged root.
func (b bundle) repair(root string) string {
	if cache, err := b.cacheRoot(); err == nil && root == cache {
		return "delete " + root + " to have it downloaded again"
	}
	return "run `" + b.installCommand(root) + "`"
}

func (b bundle) installCommand(dir string) string {
	command := "forage doctor --install " + dir
	if major, ok := strings.CutPrefix(b.Name, string(CUDA)); ok {
		return command + " --device cuda --cuda " + major
	}
	return command + " --device cpu"
}
