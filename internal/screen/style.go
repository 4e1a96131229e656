package screen

import "strconv"

// A style is a cell's colours and attributes. The zero value is plain. Each
// half holds a colour in its low bits and attributes above, which keeps a cell at 12 bytes.
type style struct{ fg, bg uint32 }

// A colour is one of these kinds, or 0 for the default, plus a 24-bit value.
const (
	basicColour   = 1 << 24
	indexedColour = 2 << 24
	rgbColour     = 3 << 24
	colourKind    = 3 << 24
	colourBits    = 1<<26 - 1
)

// Attributes in style.fg.
const (
	bold = 1 << (26 + iota)
	faint
	italic
	underline
	blink
)

// Attributes in style.bg.
const (
	inverse = 1 << (26 + iota)
	concealed
	struck
	overline
)

const resetStyle = "\x1b[0m"

// attributes lists the SGR parameters that switch each attribute.
var attributes = [...]struct {
	on, off int
	bits    style
}{
	{1, 22, style{fg: bold}},
	{2, 22, style{fg: faint}},
	{3, 23, style{fg: italic}},
	{4, 24, style{fg: underline}},
	{5, 25, style{fg: blink}},
	{7, 27, style{bg: inverse}},
	{8, 28, style{bg: concealed}},
	{9, 29, style{bg: struck}},
	{53, 55, style{bg: overline}},
}

// background is the style that erasing leaves behind.
func (s style) background() style { return style{bg: s.bg & colourBits} }

func setColour(half *uint32, colour uint32) { *half = *half&^colourBits | colour }

// apply carries out an SGR sequence.
func (s *style) apply(p *params) {
	for i := 0; i < p.count; {
		code, args := p.values[i], p.subParams(i)
		i += 1 + len(args)
		switch {
		case code == 0:
			*s = style{}
		case 30 <= code && code <= 37:
			setColour(&s.fg, basicColour|uint32(code-30))
		case 40 <= code && code <= 47:
			setColour(&s.bg, basicColour|uint32(code-40))
		case 90 <= code && code <= 97:
			setColour(&s.fg, basicColour|uint32(code-90+8))
		case 100 <= code && code <= 107:
			setColour(&s.bg, basicColour|uint32(code-100+8))
		case code == 39:
			setColour(&s.fg, 0)
		case code == 49:
			setColour(&s.bg, 0)
		case code == 38, code == 48, code == 58:
			if len(args) == 0 {
				args = colourArgs(p.values[i:p.count])
				i += len(args)
			}
			if colour, ok := extendedColour(args); ok && code == 38 {
				setColour(&s.fg, colour)
			} else if ok && code == 48 {
				setColour(&s.bg, colour)
			}
		case code == 4 && len(args) > 0 && args[0] == 0:
			s.fg &^= underline
		case code == 21:
			s.fg |= underline
		default:
			s.switchAttribute(code)
		}
	}
}

func (s *style) switchAttribute(code int) {
	for _, a := range &attributes {
		switch code {
		case a.on:
			s.fg, s.bg = s.fg|a.bits.fg, s.bg|a.bits.bg
		case a.off:
			s.fg, s.bg = s.fg&^a.bits.fg, s.bg&^a.bits.bg
		}
	}
}

// colourArgs returns the parameters that belong to a colour written with semicolons.
func colourArgs(rest []int) []int {
	if len(rest) > 0 && rest[0] == 5 {
		return rest[:min(2, len(rest))]
	}
	return rest[:min(4, len(rest))]
}

// extendedColour reads 5:INDEX, 2:R:G:B or 2:SPACE:R:G:B.
func extendedColour(args []int) (colour uint32, ok bool) {
	switch {
	case len(args) >= 2 && args[0] == 5:
		return indexedColour | uint32(args[1]&0xff), true
	case len(args) >= 4 && args[0] == 2:
		rgb := args[1:]
		if len(rgb) > 3 {
			rgb = rgb[1:]
		}
		return rgbColour | uint32(rgb[0]&0xff<<16|rgb[1]&0xff<<8|rgb[2]&0xff), true
	}
	return 0, false
}

// appendStyle appends the SGR sequence, if any, that changes one style to another.
func appendStyle(out []byte, from, to style) []byte {
	if from == to {
		return out
	}
	out = append(out, "\x1b["...)
	if from != (style{}) {
		out = append(out, "0;"...)
	}
	if (to.fg|to.bg)&^colourBits != 0 {
		for _, a := range &attributes {
			if to.fg&a.bits.fg|to.bg&a.bits.bg != 0 {
				out = appendParam(out, a.on)
			}
		}
	}
	out = appendColour(out, to.fg, 30)
	out = appendColour(out, to.bg, 40)
	out[len(out)-1] = 'm'
	return out
}

func appendColour(out []byte, half uint32, base int) []byte {
	value := int(half & 0xffffff)
	switch half & colourKind {
	case basicColour:
		return appendParam(out, base+value/8*60+value%8)
	case indexedColour:
		return appendParam(append(appendParam(out, base+8), "5;"...), value)
	case rgbColour:
		out = append(appendParam(out, base+8), "2;"...)
		return appendParam(appendParam(appendParam(out, value>>16), value>>8&0xff), value&0xff)
	}
	return out
}

func appendParam(out []byte, n int) []byte {
	return append(strconv.AppendInt(out, int64(n), 10), ';')
}
