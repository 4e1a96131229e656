package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/proctor/proctor/child/internal/backend"
)

type buffer struct{ bytes.Buffer }

func (*buffer) Close() error { return nil }

// The bytes of hello and stop are a promise to every other version.
func TestKillRequestNeverChanges(t *testing.T) {
	var sent buffer
	conn := New[Request, Message](&sent)
	_ = conn.Send(&Request{ID: 1, Op: OpHello, Job: "host-7"}, []byte("key"))
	_ = conn.Send(&Request{ID: 2, Op: OpStop, Job: "host-7", Stop: &Stop{Signal: backend.SIGTERM, Grace: 5e9, By: "kill"}}, nil)
	want := "\x00\x00\x00\x25\x00\x00\x00\x03" + `{"id":1,"op":"hello","job":"host-7"}` + "\nkey" +
		"\x00\x00\x00\x5f\x00\x00\x00\x00" + `{"id":2,"op":"stop","job":"host-7","stop":{"signal":"SIGTERM","grace":5000000000,"by":"kill"}}` + "\n"
	if sent.String() != want {
		t.Errorf("got  %q\nwant %q", sent.String(), want)
	}
}

func TestOversizedFrameIsRefusedUnread(t *testing.T) {
	var stream buffer
	stream.WriteString("\xff\xff\xff\xff\x00\x00\x00\x00")
	if _, _, err := New[Message, Request](&stream).Receive(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func sameCommand(a, b backend.Command) bool {
	return a.Line == b.Line && a.Shell == b.Shell && a.Dir == b.Dir && slices.Equal(a.Args, b.Args) && slices.Equal(a.Base, b.Base) && slices.Equal(a.Env, b.Env)
}

// checkBytes takes any bytes as a stream, as a packed command, and as a command's text.
func checkBytes(t *testing.T, data []byte) {
	var stream buffer
	stream.Write(data)
	for conn := New[Message, Request](&stream); ; {
		request, payload, err := conn.ReceiveUpTo(1 << 16)
		if err != nil {
			break
		}
		if request == nil || len(payload) > len(data) {
			t.Fatalf("%q gave %v and %d bytes", data, request, len(payload))
		}
	}
	if cmd, err := UnpackCommand(data); err == nil {
		if again, err := UnpackCommand(PackCommand(cmd)); err != nil || !sameCommand(cmd, again) {
			t.Fatalf("%q does not survive repacking: %v", data, err)
		}
	}

	text := string(data)
	cmd := backend.Command{Line: text, Dir: text[len(text)/2:], Args: []string{"", text}, Env: []string{text}}
	stream.Reset()
	_ = New[Request, Message](&stream).Send(&Request{Op: OpStart}, PackCommand(cmd))
	receiver := New[Message, Request](&stream)
	_, payload, _ := receiver.Receive()
	if got, err := UnpackCommand(payload); err != nil || !sameCommand(cmd, got) {
		t.Fatalf("%q arrived as %+v: %v", data, got, err)
	}
	if _, _, err := receiver.Receive(); !errors.Is(err, io.EOF) {
		t.Fatalf("after the frame: %v", err)
	}
}

func samples() [][]byte {
	packed := PackCommand(backend.Command{Args: []string{"caf\xe9", ""}, Base: []string{"A=1"}})
	var frame buffer
	_ = New[Request, Message](&frame).Send(&Request{ID: 1, Op: OpStart, Start: &Start{Name: "web"}}, packed)
	return [][]byte{packed, frame.Bytes()}
}

func TestDamagedBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, sample := range samples() {
		for range 2000 {
			data := slices.Clone(sample)
			data[random.IntN(len(data))] = byte(random.Uint32())
			checkBytes(t, data[:len(data)-random.IntN(3)])
		}
	}
}

func FuzzWire(f *testing.F) {
	for _, sample := range samples() {
		f.Add(sample)
	}
	f.Fuzz(checkBytes)
}
