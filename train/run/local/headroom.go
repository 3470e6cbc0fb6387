package local

import (
	"os"
	"runtime/debug"
)

// manyQuestions are enough to be most of what Go's collector holds.
const manyQuestions = 50_000

// limitGarbage is for questions that stay in memory until the machine or its scope is closed.
// By default the collector lets garbage grow as large as all that it holds, which would double what they cost.
func (m *Machine) limitGarbage(questions int) {
	const percent = 20
	if questions < manyQuestions || os.Getenv("GOGC") != "" {
		return
	}
	before := debug.SetGCPercent(percent)
	m.onClose(func() { debug.SetGCPercent(before) })
}

// dropFiles gives the files' memory back before a model needs it. The tasks have their own copies of the questions.
func (d *data) dropFiles() {
	d.files = nil
	if len(d.tasks) >= manyQuestions {
		debug.FreeOSMemory()
	}
}
