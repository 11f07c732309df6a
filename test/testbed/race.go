//go:build race

package testbed

const isRaceDetectorEnabled = true
