// Package wintest holds the end-to-end tests of the Windows binary. They run on Windows, and under Wine through .ci/wine.
package wintest
