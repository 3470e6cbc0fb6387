package progress

import "time"

// A mark is a count, and the time at which it was first seen.
type mark struct {
	time time.Time
	done int
}

// A pace measures a stage over the later half of its time, and from its first item at the earliest.
// That leaves out both a slow start, such as a first batch, and a quick one, such as replies that were cached.
type pace struct {
	origin mark
	marks  []mark
}

func (p *pace) last() mark {
	if len(p.marks) == 0 {
		return p.origin
	}
	return p.marks[len(p.marks)-1]
}

func (p *pace) observe(now time.Time, done int) {
	if done <= p.last().done {
		return
	}
	p.marks = append(p.marks, mark{now, done})
	halfway := now.Add(-now.Sub(p.origin.time) / 2)
	for len(p.marks) > 2 && !p.marks[1].time.After(halfway) {
		p.marks = p.marks[1:]
	}
}

// timeLeft is not positive if too little has been seen, or if the work should have ended by now.
func (p *pace) timeLeft(now time.Time, total int) time.Duration {
	if len(p.marks) == 0 {
		return 0
	}
	first, last := p.marks[0], p.last()
	// The items of one batch end close together, which says nothing of how long a batch takes.
	if last.time.Sub(first.time) <= now.Sub(p.origin.time)/4 {
		first = p.origin
		if 4*(last.done-first.done) < total-first.done {
			return 0
		}
	}
	anItem := float64(last.time.Sub(first.time)) / float64(last.done-first.done)
	const longest = 1 << 62 // beyond which a Duration would overflow
	return time.Duration(min(anItem*float64(max(total-last.done, 0)), longest)) - now.Sub(last.time)
}
