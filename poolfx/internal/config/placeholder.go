package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// An environment has every variable of the process, for placeholders to name.
type environment map[string]string

func newEnvironment(environ []string) environment {
	env := make(environment)
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return env
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	inCapitals   = regexp.MustCompile(`^[A-Z_][A-Z\d_]*$`)

	// Kubernetes leaves $(NAME) as it is if NAME is not defined.
	kubernetesReference = regexp.MustCompile(`\$\(([A-Za-z_][\w.-]*)\)`)
)

// hasPlaceholder is false for "${" with no brace after it, which is plain text.
func hasPlaceholder(text string) bool {
	_, rest, _ := strings.Cut(text, "${")
	return strings.Contains(rest, "}")
}

const keptQuotes = "has quotes around it, which would become part of the setting: remove them, since an env file or a manifest may keep them"

func isQuoted(text string) bool {
	text = strings.TrimSpace(text)
	return len(text) >= 2 && strings.ContainsAny(text[:1], "\"'`") && text[len(text)-1] == text[0]
}

// expand replaces each ${NAME} and ${NAME:default} in a value. A default may have
// placeholders of its own, and a variable may not. In a secret, what looks like a
// placeholder may be a part of it, so an error shows only a name in capitals.
func (env environment) expand(value string, secret bool) (string, error) {
	x := expansion{env: env, secret: secret, rest: value}
	if hasPlaceholder(value) {
		if err := x.text(0, true); err != nil {
			return "", err
		}
		value = x.out.String()
	}
	if found := kubernetesReference.FindStringSubmatch(value); found != nil {
		name := x.shown(found[1])
		return "", fmt.Errorf("$(%s) was not expanded: define the variable before it is used, or write ${%[1]s}", name)
	}
	return value, nil
}

// An expansion reads one value from left to right.
type expansion struct {
	env    environment
	secret bool
	rest   string // still to be read
	out    strings.Builder
}

var errUnclosed = errors.New("a ${ has no closing brace")

// text reads to the end of the value or, at a depth above 0, to the end of a
// default. A default that is not used is read too, but adds nothing.
func (x *expansion) text(depth int, used bool) error {
	if depth > maxWords {
		return errors.New("placeholders are nested more than 32 deep")
	}
	for x.out.Len() <= maxValue {
		switch {
		case x.rest == "" && depth > 0:
			return errUnclosed
		case x.rest == "", depth > 0 && x.skip("}"):
			return nil
		case x.skip("${"):
			if err := x.placeholder(depth, used); err != nil {
				return err
			}
		default:
			if used {
				x.out.WriteByte(x.rest[0])
			}
			x.rest = x.rest[1:]
		}
	}
	return errors.New("it is longer than 8 KiB once its variables are filled in")
}

// placeholder reads what follows "${".
func (x *expansion) placeholder(depth int, used bool) error {
	end := strings.IndexAny(x.rest, ":}")
	if end < 0 {
		return errUnclosed
	}
	name := x.rest[:end]
	x.rest = x.rest[end:]
	if !variableName.MatchString(name) {
		return errors.New("a placeholder must name an environment variable, in letters, digits and _, as in ${POOL_SIZE} or ${POOL_SIZE:8}")
	}
	value := x.env[name]
	if used && hasPlaceholder(value) {
		return fmt.Errorf("the variable %s holds a ${...} of its own, which is not expanded", x.shown(name))
	}
	if used && isQuoted(value) {
		return fmt.Errorf("the variable %s %s", x.shown(name), keptQuotes)
	}
	if used {
		x.out.WriteString(value)
	}

	needsDefault := used && value == ""
	hasDefault := !x.skip("}") && x.skip(":")
	if needsDefault {
		if why := x.whyNoDefault(name, hasDefault); why != "" {
			return fmt.Errorf("the variable %s is not set, or is empty, and %s", x.shown(name), why)
		}
	}
	if !hasDefault {
		return nil
	}
	x.skip("-") // the shell's ${NAME:-default}
	return x.text(depth+1, needsDefault)
}

// whyNoDefault returns "" if the text that comes next is a default, and can mean only one thing.
func (x *expansion) whyNoDefault(name string, hasDefault bool) string {
	switch {
	case !hasDefault || strings.IndexAny(x.rest, "?=+") == 0: // the shell's ${NAME:?message} and the like
		return "has no default: set it, or write ${NAME:default}"
	case strings.HasPrefix(x.rest, "-1}"):
		return `its default is 1 to a shell but -1 to Spring: leave out the "-"`
	case x.secret && !inCapitals.MatchString(name): // ${env:TOKEN} would make the word TOKEN the secret
		return "only a name in capitals may have a default here"
	}
	return ""
}

func (x *expansion) skip(prefix string) (found bool) {
	x.rest, found = strings.CutPrefix(x.rest, prefix)
	return found
}

func (x *expansion) shown(name string) string {
	if x.secret && !inCapitals.MatchString(name) {
		return masked
	}
	return clip(name, 120)
}
