package actuator

import (
	"errors"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
)

// Config says where the actuator is served, and to whom. The zero value opens
// no port, exposes only health and allows no writes.
type Config struct {
	// Addr is the host and port of the actuator's own server, such as
	// "127.0.0.1:8081". Empty means that it has none.
	Addr string

	// Token guards writes, stacks, tasks' keys, error texts and the app's own endpoints. A
	// client sends it as "Authorization: Bearer <Token>", or as the password of Basic
	// authentication with any user name. If it is empty, nobody gets those.
	Token string

	// Expose lists the endpoints to serve, such as "health" and "prometheus",
	// or "*" for all. Empty means only health or, with Addr, all of them. An
	// [Endpoint] that it lists by name can be read without the token.
	Expose []string
}

// Kind is not for applications: see [executor.Pool.Seam].
var Kind = seam.Kind[*Handler, Config]{Settings: actuatorSettings}

var actuatorSettings = &setting.Table[Config]{
	Section: "actuator",
	Rows: []setting.Row[Config]{
		setting.Static("Addr", setting.TextWhere(checkAddr), func(c *Config) *string { return &c.Addr }, "addr", "address"),
		setting.Static("Token", setting.Secret(setting.TextWhere(checkToken)), func(c *Config) *string { return &c.Token }, "token"),
		setting.Static("Expose", endpointList, func(c *Config) *[]string { return &c.Expose }, "expose"),
	},
	Warn: warnOfConfig,
	Hints: []setting.Hint{
		setting.Instead(`use "addr", with a host and a port, as in "127.0.0.1:8081"`, "port", "host", "server.address"),
		setting.Instead(`use "expose"`, "exposure.include"),
		setting.Instead(`list what is to be served in "expose"`, "exposure.exclude"),
	},
}

// unfilled matches the placeholders of shells and templates: $NAME, ${NAME with no
// closing brace, %NAME%, @name@, <name>, #{name} and {{name}}.
var unfilled = regexp.MustCompile(`^(\$[A-Z_][A-Z\d_]*|\$[{(][\w.:-]+|%\w+%|@[\w.-]+@|<[\w.-]+>|#\{.+\}#?|\{\{.+\}\})$`)

func warnOfConfig(_ string, c Config) (found setting.Problems) {
	if unfilled.MatchString(c.Token) {
		found.Add("{Token} looks like a placeholder that nothing filled in, and that very text now allows writes: name a variable as %s", "${NAME}")
	}
	return found
}

func checkAddr(addr string) error {
	_, port, _ := net.SplitHostPort(addr) // on an error, the port is empty
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && addr != "" {
		return errors.New(`it must be a host and a port, such as "127.0.0.1:8081", or ":8081" for every interface`)
	}
	return nil
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("it must be printable ASCII with no spaces")
	}
	return nil
}

// endpointList refuses an empty list, which Expose takes for its default:
// whoever asks for no endpoint could get them all.
var endpointList = setting.Syntax[[]string]{
	Form: setting.Form{Type: setting.TypeList},
	Parse: func(text string) (names []string, _ error) {
		for name := range strings.SplitSeq(text, ",") {
			if name = strings.TrimSpace(name); name != "" {
				names = append(names, name)
			}
		}
		if len(names) == 0 {
			return nil, errors.New("it must name at least one endpoint, such as health: to use the code's value, remove the key")
		}
		return names, nil
	},
	Format: func(names []string) string { return strings.Join(names, ",") },
}
