package schedule_test

import (
	"archive/zip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/schedule"
)

func TestAnOffsetMeansWhatItSays(t *testing.T) {
	for zone, want := range map[string]string{
		"GMT+7": "+07:00", "UTC+7": "+07:00", "utc+07": "+07:00", "UT+7": "+07:00", "+7": "+07:00", "UTC +7": "+07:00",
		"GMT+2:00": "+02:00", "+02:00": "+02:00", "+02:00:00": "+02:00", "+0545": "+05:45", "GMT+530": "+05:30", "UTC+14": "+14:00",
		"GMT-03:30": "-03:30", "UTC\u221203:30": "-03:30", "-0800": "-08:00", "-00:30": "-00:30",
		"Z": "Z", "GMT+0": "Z", "utc": "Z", "GMT": "Z",
		"Etc/GMT+7": "-07:00", // a name, which means what IANA says
	} {
		next, err := schedule.Config{Cron: "0 9 * * *", Zone: zone}.Next(time.Now())
		if assert.NoError(t, err, zone) {
			assert.Equal(t, "09:00"+want, next.Format("15:04Z07:00"), zone)
		}
	}
	for _, zone := range []string{"GMT+19", "+18:01", "UTC+2:60", "UTC+5.5", "UTC+", "7", "+2:0", "CET+1", "+02:00:30"} {
		_, err := schedule.Config{Cron: "0 9 * * *", Zone: zone}.Next(time.Now())
		assert.ErrorContains(t, err, "an offset such as UTC+7", zone)
	}
}

func TestTZMustLoadIfAJobUsesIt(t *testing.T) {
	_ = time.Local.String() // reads TZ before it changes
	check := func(tz string, cfg schedule.Config) error {
		t.Setenv("TZ", tz)
		_, err := cfg.Next(time.Now())
		return err
	}
	for _, tz := range []string{"Europe/Pariss", ":Mars/Hills", "UTC+7", "CET-1CEST,M3.5.0,M10.5.0/3", `"Asia/Tokyo"`, filepath.Join(t.TempDir(), "none")} {
		assert.ErrorContains(t, check(tz, schedule.Config{Cron: "@daily"}), "time/tzdata", tz)
		assert.ErrorContains(t, check(tz, schedule.Config{Cron: "@daily", Zone: "Local"}), "the variable TZ", tz)
		assert.NoError(t, check(tz, schedule.Config{Cron: "@daily", Zone: "Asia/Tokyo"}), tz)
	}
	for _, tz := range []string{"", "UTC", ":UTC", "UTC0", "Etc/UTC", ":/etc/localtime", "Asia/Tokyo", ":Asia/Tokyo"} {
		assert.NoError(t, check(tz, schedule.Config{Cron: "@daily"}), tz)
	}
	t.Setenv("TZ", "Mars/Hills")
	withRig(t, "a rate needs no zone, until it becomes a cron", func(r *rig) {
		assert.ErrorContains(r, toCron("@daily")(r.start(schedule.Config{FixedRate: s}, nothing)), `TZ is "Mars/Hills"`)
	})
}

// The time package reads ZONEINFO for LoadLocation, but not for the local zone. It reads both variables once.
func TestTZMayNameAZoneInZONEINFO(t *testing.T) {
	const zone = "Test/Plus3"
	if os.Getenv("TZ") == zone {
		next, err := schedule.Config{Cron: "0 9 * * *"}.Next(time.Now())
		require.NoError(t, err)
		require.Equal(t, 6, next.UTC().Hour())
		return
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "zoneinfo.zip"))
	require.NoError(t, err)
	archive := zip.NewWriter(file)
	w, err := archive.CreateHeader(&zip.FileHeader{Name: zone, Method: zip.Store})
	require.NoError(t, err)
	// RFC 8536: no transitions, and one type, which is 10,800 s ahead of UTC.
	_, err = w.Write([]byte("TZif" + string(make([]byte, 32)) + "\x00\x00\x00\x01\x00\x00\x00\x04" + "\x00\x00\x2a\x30\x00\x00" + "+03\x00"))
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	require.NoError(t, file.Close())

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "TZ="+zone, "ZONEINFO="+file.Name())
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestAFleetsCronNeedsAZone(t *testing.T) {
	withRig(t, "in New and in Reconfigure", func(r *rig) {
		const want = "OncePerFleet with Cron needs a Zone"
		for _, zone := range []string{"", "Local"} {
			_, err := schedule.New(r.pools, "sweep"+zone, schedule.Config{Cron: "@daily", Zone: zone, OncePerFleet: true}, nothing, firstAsker())
			assert.ErrorContains(r, err, want)
		}
		j := r.job("rate", schedule.Config{FixedRate: s, OncePerFleet: true}, nothing, firstAsker())
		assert.ErrorContains(r, toCron("@daily")(j), want)
	})
}
