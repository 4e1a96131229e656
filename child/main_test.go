//go:build unix

package child_test

import (
	"os"
	"testing"

	"github.com/proctor/proctor/child"
	"github.com/proctor/proctor/internal/testenv"
)

func TestMain(m *testing.M) {
	child.Init()
	os.Exit(testenv.Main(m))
}
