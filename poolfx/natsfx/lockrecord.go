package natsfx

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// This file is the format of ScheduleLock's bucket. It is stored data, which processes
// of different versions share during a deploy, so fields may be added but never changed.

var bucketName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// lockKey returns the key of a job's record. Different names have different keys.
func lockKey(job string) string {
	const longest = 64
	if job == "" || len(job) > longest {
		return fmt.Sprintf("sha256/%x", sha256.Sum256([]byte(job)))
	}
	var key strings.Builder
	for _, b := range []byte(job) {
		if b >= 'a' && b <= 'z' || b >= 'A' && b <= 'Z' || b >= '0' && b <= '9' || b == '-' || b == '_' {
			key.WriteByte(b)
		} else {
			fmt.Fprintf(&key, "=%02X", b)
		}
	}
	return key.String()
}

// clockTolerance is how far ahead of the broker's clock a due time may be, and still bind
// every process.
const clockTolerance = 30 * time.Minute

// A lockRecord is the value of a job's key. A time is free if it is later than the latest
// claim, so one record covers the whole past and never needs to expire.
//
// A process whose clock says next year would then stop the others for a year. So claims
// that are too far ahead of the broker's clock are kept apart, where they bind only each
// other. Refusing them instead would stop the fleet if the wrong clock were the broker's.
type lockRecord struct {
	Latest claim `json:"latest,omitzero"`
	Ahead  claim `json:"ahead,omitzero"`
}

// A claim says that one process has taken a due time.
type claim struct {
	Due time.Time `json:"due"`
	ID  string    `json:"id"` // random, so that the process can recognise its own claim
}

func (r *lockRecord) has(c claim) bool { return r.Latest.ID == c.ID || r.Ahead.ID == c.ID }

// add records c and reports true, unless its time is not free.
func (r *lockRecord) add(c claim, brokerTime time.Time) bool {
	slot := &r.Latest
	if c.Due.After(brokerTime.Add(clockTolerance)) {
		slot = &r.Ahead
	}
	if !c.Due.After(slot.Due) || c.Due.Equal(r.Ahead.Due) {
		return false
	}
	*slot = c
	return true
}
