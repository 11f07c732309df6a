// Package statuspage tests the status page in Chromium. With REPLICATORD_SCREENSHOTS set to a
// directory, it saves screenshots there.
package statuspage
