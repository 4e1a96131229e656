package screen

import (
	"fmt"
	"strconv"
	"strings"
)

// answer sends a reply. Replies are typed into the job, so they hold fixed text
// and numbers only: text that a job chose could come back as a command.
func (s *Screen) answer(format string, numbers ...int) {
	if s.hooks.Answer == nil {
		return
	}
	var reply []byte
	for _, n := range numbers {
		var before string
		before, format, _ = strings.Cut(format, "%d")
		reply = strconv.AppendInt(append(reply, before...), int64(n), 10)
	}
	s.hooks.Answer(append(reply, format...))
}

func (s *Screen) reportStatus(prefix string, what int) {
	switch {
	case what == 5 && prefix == "":
		s.answer("\x1b[0n")
	case what == 6:
		s.answer("\x1b["+prefix+"%d;%dR", max(s.y-s.originRow(), 0)+1, min(s.x+1, s.cols))
	}
}

// The size in pixels that a cell is said to have.
const cellWidth, cellHeight = 8, 16

func (s *Screen) reportSize(what int) {
	switch what {
	case 14:
		s.answer("\x1b[4;%d;%dt", s.rows*cellHeight, s.cols*cellWidth)
	case 16:
		s.answer("\x1b[6;%d;%dt", cellHeight, cellWidth)
	case 18:
		s.answer("\x1b[8;%d;%dt", s.rows, s.cols)
	case 19:
		s.answer("\x1b[9;%d;%dt", s.rows, s.cols)
	}
}

// reportSetting answers DECRQSS.
func (s *Screen) reportSetting(payload string) {
	switch name, isQuery := strings.CutPrefix(payload, "$q"); {
	case !isQuery:
	case name == "r":
		s.answer("\x1bP1$r%d;%dr\x1b\\", s.top+1, s.bottom+1)
	case name == " q":
		s.answer("\x1bP1$r%d q\x1b\\", max(s.cursorShape, 1))
	case name == "m":
		// Coming from any other style, the sequence starts with the reset that the reply needs.
		sgr := appendStyle(nil, style{fg: ^s.pen.fg}, s.pen)
		s.answer("\x1bP1$r" + string(sgr[len("\x1b["):]) + "\x1b\\")
	default:
		s.answer("\x1bP0$r\x1b\\")
	}
}

// reportColours answers OSC 4 and OSC 10 to 12 as a light-on-black xterm does.
func (s *Screen) reportColours(payload, terminator string) {
	if !strings.Contains(payload, "?") {
		return
	}
	fields := strings.Split(payload, ";")
	switch command, _ := strconv.Atoi(fields[0]); command {
	case 4:
		for i := 1; i+1 < len(fields); i += 2 {
			if index, err := strconv.ParseUint(fields[i], 10, 8); err == nil && fields[i+1] == "?" {
				s.answer("\x1b]4;%d;"+paletteColour(int(index))+terminator, int(index))
			}
		}
	case 10, 11, 12:
		foregroundBackgroundCursor := []int{7, 0, 7}[command-10:]
		for i, index := range foregroundBackgroundCursor {
			if i+1 < len(fields) && fields[i+1] == "?" {
				s.answer("\x1b]%d;"+paletteColour(index)+terminator, command+i)
			}
		}
	}
}

func paletteColour(index int) string {
	var rgb int
	switch {
	case index < 16:
		rgb = [...]int{
			0x000000, 0xcd0000, 0x00cd00, 0xcdcd00, 0x0000ee, 0xcd00cd, 0x00cdcd, 0xe5e5e5,
			0x7f7f7f, 0xff0000, 0x00ff00, 0xffff00, 0x5c5cff, 0xff00ff, 0x00ffff, 0xffffff,
		}[index]
	case index < 232:
		levels, n := [...]int{0, 95, 135, 175, 215, 255}, index-16
		rgb = levels[n/36]<<16 | levels[n/6%6]<<8 | levels[n%6]
	default:
		rgb = (8 + 10*(index-232)) * 0x010101
	}
	return fmt.Sprintf("rgb:%04x/%04x/%04x", rgb>>16*0x101, rgb>>8&0xff*0x101, rgb&0xff*0x101)
}
