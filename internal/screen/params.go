package screen

const (
	maxParams     = 32
	maxParamValue = 65535
)

// params are the numbers of a control sequence. An omitted one is 0, and there
// is always at least one.
type params struct {
	values     [maxParams]int
	count      int
	afterColon uint32 // bit i: values[i] is a sub-parameter
	overflowed bool   // the parameters past maxParams are dropped
}

func (p *params) reset() {
	p.values[0], p.count, p.afterColon, p.overflowed = 0, 1, 0, false
}

func isParamByte(b byte) bool { return '0' <= b && b <= ';' }

// read takes the digits, colons and semicolons at the start of text, and returns how many.
func (p *params) read(text []byte) int {
	for i, b := range text {
		switch {
		case !isParamByte(b):
			return i
		case p.overflowed:
		case b <= '9':
			last := &p.values[p.count-1]
			*last = min(*last*10+int(b-'0'), maxParamValue)
		case p.count == maxParams:
			p.overflowed = true
		default:
			if b == ':' {
				p.afterColon |= 1 << p.count
			}
			p.values[p.count] = 0
			p.count++
		}
	}
	return len(text)
}

// or returns parameter i, or the fallback where that is omitted or 0.
func (p *params) or(i, fallback int) int {
	if i >= p.count || p.values[i] == 0 {
		return fallback
	}
	return p.values[i]
}

// subParams returns the numbers that colons attach to parameter i.
func (p *params) subParams(i int) []int {
	end := i + 1
	for end < p.count && p.afterColon&(1<<end) != 0 {
		end++
	}
	return p.values[i+1 : end]
}
