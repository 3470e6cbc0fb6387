package plugin

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// identify describes what a compiled program depends on beside its text and XLA's flags: the hardware, and the files of
// the plugin and its libraries. A file goes by its size and time, since hashing gigabytes would take longer than compiling.
func identify(hardware string, files ...string) string {
	parts := []string{hardware}
	for _, path := range files {
		if info, err := os.Stat(path); err == nil { // one that is not there is the system's, or would not have loaded
			parts = append(parts, fmt.Sprint(path, " ", info.Size(), " ", info.ModTime().UnixNano()))
		}
	}
	return strings.Join(parts, "\n")
}

// cpuInfo returns some fields of the first processor's entry in /proc/cpuinfo.
func cpuInfo(fields ...string) string {
	text, _ := os.ReadFile("/proc/cpuinfo") // a machine without it has no such fields
	var values []string
	for _, field := range fields {
		if found := regexp.MustCompile(`(?m)^` + field + `\s*: (.*)$`).FindSubmatch(text); found != nil {
			values = append(values, string(found[1]))
		}
	}
	return strings.Join(values, " ")
}

// Processor names the CPU for people. A virtual machine often hides all but the family and the model's number.
func Processor() string {
	if name := cpuInfo("model name"); name != "" {
		return fmt.Sprintf("%s (family %s, model %s)", name, cpuInfo("cpu family"), cpuInfo("model"))
	}
	return "an unnamed processor"
}
