//go:build !race

package testbed

const isRaceDetectorEnabled = false
