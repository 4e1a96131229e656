package screen

// Modes say how a job wants keys, pastes, the mouse and focus changes reported.
type Modes struct {
	ApplicationCursor bool          `json:"applicationCursor,omitempty"`
	ApplicationKeypad bool          `json:"applicationKeypad,omitempty"`
	BracketedPaste    bool          `json:"bracketedPaste,omitempty"`
	FocusEvents       bool          `json:"focusEvents,omitempty"`
	Mouse             MouseTracking `json:"mouse,omitempty"`
	MouseEncoding     MouseEncoding `json:"mouseEncoding,omitempty"`
}

// MouseTracking is the number of the private mode that says which mouse events
// are reported, or 0 for none.
type MouseTracking int

func (m MouseTracking) known() bool { return m == 9 || m == 1000 || m == 1002 || m == 1003 }

// MouseEncoding is the number of the private mode that says how mouse events
// are written, or 0 for the original form.
type MouseEncoding int

func (m MouseEncoding) known() bool { return m == 1005 || m == 1006 || m == 1015 || m == 1016 }

// Private modes.
const (
	modeApplicationCursor = 1
	modeOrigin            = 6
	modeAutowrap          = 7
	modeCursorVisible     = 25
	modeReverseWrap       = 45
	modeOldAlternate      = 47
	modeApplicationKeypad = 66
	modeFocusEvents       = 1004
	modeAlternate         = 1047
	modeSaveCursor        = 1048
	modeSaveAndAlternate  = 1049
	modeBracketedPaste    = 2004
	modeSynchronized      = 2026
)

const maxCursorShape = 6

type settings struct {
	modes        Modes
	autowrap     bool
	reverseWrap  bool
	insertMode   bool
	newlineMode  bool
	originMode   bool
	cursorHidden bool
	cursorShape  int
}

func (s *settings) ansiFlag(mode int) *bool {
	switch mode {
	case 4:
		return &s.insertMode
	case 20:
		return &s.newlineMode
	}
	return nil
}

func (s *settings) privateFlag(mode int) *bool {
	switch mode {
	case modeApplicationCursor:
		return &s.modes.ApplicationCursor
	case modeOrigin:
		return &s.originMode
	case modeAutowrap:
		return &s.autowrap
	case modeReverseWrap:
		return &s.reverseWrap
	case modeApplicationKeypad:
		return &s.modes.ApplicationKeypad
	case modeFocusEvents:
		return &s.modes.FocusEvents
	case modeBracketedPaste:
		return &s.modes.BracketedPaste
	}
	return nil
}

func (s *Screen) setPrivateMode(mode int, on bool) {
	if flag := s.privateFlag(mode); flag != nil {
		*flag = on
	}
	switch tracking, encoding := MouseTracking(mode), MouseEncoding(mode); {
	case mode == modeOrigin:
		s.moveTo(0, 0)
	case mode == modeCursorVisible:
		s.cursorHidden = !on
	case tracking.known() && on:
		s.modes.Mouse = tracking
	case tracking.known():
		s.modes.Mouse = 0
	case encoding.known() && on:
		s.modes.MouseEncoding = encoding
	case encoding == s.modes.MouseEncoding:
		s.modes.MouseEncoding = 0
	}
	saves := mode == modeSaveCursor || mode == modeSaveAndAlternate
	if saves && on {
		s.saveCursor()
	}
	if switchesScreen(mode) && on {
		s.showAlternate()
	} else if switchesScreen(mode) {
		s.showPrimary()
	}
	if saves && !on {
		s.restoreCursor()
	}
}

func switchesScreen(mode int) bool {
	return mode == modeOldAlternate || mode == modeAlternate || mode == modeSaveAndAlternate
}

// privateModeState answers DECRQM.
func (s *Screen) privateModeState(mode int) int {
	var on bool
	switch {
	case mode == modeCursorVisible:
		on = !s.cursorHidden
	case switchesScreen(mode):
		on = s.Alternate()
	case MouseTracking(mode).known():
		on = s.modes.Mouse == MouseTracking(mode)
	case MouseEncoding(mode).known():
		on = s.modes.MouseEncoding == MouseEncoding(mode)
	default:
		return flagState(s.privateFlag(mode))
	}
	return flagState(&on)
}

// flagState is DECRQM's 0 for unknown, 1 for set and 2 for reset.
func flagState(flag *bool) int {
	switch {
	case flag == nil:
		return 0
	case *flag:
		return 1
	}
	return 2
}
