// Package test holds the tests that drive the built binary as its users do.
package test
