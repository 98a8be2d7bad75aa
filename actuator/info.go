package actuator

import (
	"net/http"
	"path"
	"runtime"
	"runtime/debug"
)

type buildInfo struct {
	Group    string `json:"group,omitempty"`
	Artifact string `json:"artifact,omitempty"`
	Name     string `json:"name,omitempty"`
	Version  string `json:"version,omitempty"`
}

type gitInfo struct {
	Commit struct {
		ID   string `json:"id"`
		Time string `json:"time"`
	} `json:"commit"`
	Dirty bool `json:"dirty"`
}

type appInfo struct {
	Build buildInfo `json:"build,omitzero"`
	Git   gitInfo   `json:"git,omitzero"`
	Go    struct {
		Version    string `json:"version"`
		OS         string `json:"os"`
		Arch       string `json:"arch"`
		GOMAXPROCS int    `json:"gomaxprocs"`
	} `json:"go"`
}

func info(w http.ResponseWriter, r *http.Request) { reply(w, r, http.StatusOK, readInfo()) }

// readInfo leaves out the build's flags: -ldflags is a common place for secrets.
func readInfo() (app appInfo) {
	app.Go.Version, app.Go.OS, app.Go.Arch, app.Go.GOMAXPROCS = runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0)
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return app
	}
	app.Build = buildInfo{Group: build.Main.Path, Artifact: build.Path, Name: path.Base(build.Path), Version: build.Main.Version}
	for _, s := range build.Settings {
		switch s.Key {
		case "vcs.revision":
			app.Git.Commit.ID = s.Value
		case "vcs.time":
			app.Git.Commit.Time = s.Value
		case "vcs.modified":
			app.Git.Dirty = s.Value == "true"
		}
	}
	return app
}
