package schedule

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/setting"
)

const zoneDataAdvice = "if the image has no zone data, import time/tzdata or build with -tags timetzdata"

var (
	offsetSyntax = regexp.MustCompile(`(?i)^(?:UTC|GMT|UT)? ?([+\x{2212}-])(\d\d?)(?::?([0-5]\d)(?::00)?)?$`)

	// utcName matches what means UTC, and so needs no zone data.
	utcName = regexp.MustCompile(`(?i)^(Etc/)?(UTC0?|GMT0?|UT|UCT|Z|Zulu|Universal)$`)
)

func (c Config) hasLocalZone() bool { return c.Zone == "" || c.Zone == "Local" }

// loadZone returns the zone of the job's cron expression, and adds to found what is wrong with it.
func (c Config) loadZone(found *setting.Problems) *time.Location {
	switch {
	case !c.hasLocalZone():
		zone, err := namedZone(c.Zone)
		if err != nil {
			found.Add("{Zone} is %.80q, which is not a known time zone: use an IANA name such as Europe/Paris, or an offset such as UTC+7; %s",
				c.Zone, zoneDataAdvice)
		}
		return zone
	case c.Cron == "":
		return time.Local
	case c.OncePerFleet:
		found.Add("{OncePerFleet} with {Cron} needs a {Zone}, such as UTC or Europe/Paris: replicas whose local zones differ would each run the job")
		return nil
	}
	zone, err := localZone()
	if err != nil {
		found.Add("{Cron} would run in UTC, because the variable TZ is %.80q, which is not a known time zone: "+
			"give TZ an IANA name such as Europe/Paris, or set {Zone}; %s", os.Getenv("TZ"), zoneDataAdvice)
	}
	return zone
}

// namedZone reads an IANA name, or an offset from UTC, which is positive in the east.
func namedZone(name string) (*time.Location, error) {
	if utcName.MatchString(name) {
		return time.UTC, nil
	}
	match := offsetSyntax.FindStringSubmatch(name)
	if match == nil {
		return time.LoadLocation(name)
	}
	hours, _ := strconv.Atoi(match[2])
	minutes, _ := strconv.Atoi(cmp.Or(match[3], "0"))
	seconds, sign := hours*3600+minutes*60, "+"
	if seconds > 18*3600 {
		return nil, fmt.Errorf("%s is more than 18 hours from UTC", name)
	}
	if match[1] != "+" {
		seconds, sign = -seconds, "-"
	}
	return time.FixedZone(fmt.Sprintf("UTC%s%02d:%02d", sign, hours, minutes), seconds), nil
}

// localZone is time.Local, except that it fails if TZ names a zone that does not load. The
// time package then uses UTC in silence.
func localZone() (*time.Location, error) {
	name := strings.TrimPrefix(os.Getenv("TZ"), ":")
	if name == "" || name == "/etc/localtime" || utcName.MatchString(name) || runtime.GOOS == "windows" { // which ignores TZ
		return time.Local, nil
	}
	zone, err := loadTZ(name)
	// time.Local misses a zone that is only in ZONEINFO, or in a time/tzdata that was initialized after its first use.
	if err != nil || time.Local != time.UTC && time.Local.String() == "UTC" {
		return zone, err
	}
	return time.Local, nil
}

// loadTZ loads what TZ may hold: an IANA name, or the path of a zone's file.
func loadTZ(name string) (*time.Location, error) {
	if !strings.HasPrefix(name, "/") {
		return time.LoadLocation(name)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}
