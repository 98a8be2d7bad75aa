package poolfx

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx/internal/config"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
)

// A kind is a sort of thing that an app declares by name, such as pools or commands: see
// [seam.Kind]. This file has the wiring that all kinds share.

type member[C any] interface{ Reconfigure(edit func(*C)) error }

// A declaration is one call of an option such as [Pool].
type declaration[M, C any] struct {
	name string
	cfg  C // as the code has it

	// build makes the member, from cfg as the file and the environment override it.
	build func(in buildParams, cfg C) (M, error)
}

type buildParams struct {
	fx.In
	Registry *executor.Registry
	Config   *config.Configuration
	Log      logger
	Jobs     *appJobs
}

// declared injects all the declarations of one kind.
type declared[M, C any] struct {
	fx.In
	All []declaration[M, C] `group:"poolfx.declarations"`
}

// A finder returns a member by name. Injecting it builds the declared members.
type finder[M any] func(name string) (M, bool)

// declare adds a declaration to the app, on behalf of the named option.
func declare[M, C any](option, name string, cfg C, build func(buildParams, C) (M, error)) fx.Option {
	return withChecks[M](option, name, fx.Supply(fx.Annotated{Group: "poolfx.declarations", Target: declaration[M, C]{name, cfg, build}}))
}

// withChecks adds to a declaration what explains the usual mistakes with it.
func withChecks[M any](option, name string, declaration fx.Option) fx.Option {
	return fx.Options(installed.Require(fmt.Sprintf("%s(%q)", option, name)), declaration, fx.ErrorHook(nameHint[M](name)))
}

// provide provides a declared member, with the tag `name:"<name>"`.
func provide[M any](name string) fx.Option {
	return fx.Provide(fx.Annotated{Name: name, Target: func(_ installed.Needed, find finder[M]) M {
		m, _ := find(name)
		return m
	}})
}

// section returns the declarations as the configuration needs them.
func (d declared[M, C]) section(table *setting.Table[C]) *config.Section[C] {
	s := &config.Section[C]{Table: table, Members: make(map[string]C)}
	for _, one := range d.All {
		s.Members[one.name] = one.cfg
	}
	return s
}

// build builds the declared members in order of name, and reports all the
// invalid ones at once.
func (d declared[M, C]) build(in buildParams) (finder[M], error) {
	slices.SortFunc(d.All, func(a, b declaration[M, C]) int { return strings.Compare(a.name, b.name) })
	built, errs := make(map[string]M), make([]error, len(d.All))
	for i, one := range d.All {
		built[one.name], errs[i] = one.build(in, config.SectionOf[C](in.Config).AtStart(one.name))
	}
	return func(name string) (M, bool) {
		m, found := built[name]
		return m, found
	}, errors.Join(errs...)
}

// reloadable lets edits of the file reach a kind's members. It injects their
// finder, so they are built whether or not the app injects them.
func reloadable[M member[C], C any](k seam.Kind[M, C]) fx.Option {
	return fx.Invoke(func(c *config.Configuration, find finder[M]) {
		config.SectionOf[C](c).Running = func(name string) (config.Running[C], bool) {
			m, built := find(name)
			return config.Running[C]{Declared: func() C { return k.Declared(m) }, Reconfigure: m.Reconfigure}, built
		}
	})
}

// layerWiring is the part of Module that serves a kind whose members run on pools. It gives the
// layer a section of the configuration. The layer provides its finder, with [declared.build].
func layerWiring[M member[C], C any](l seam.Layer[M, C, executor.Config]) fx.Option {
	section := func(d declared[M, C]) config.AnySection {
		s := d.section(l.Settings)
		s.Pool = l.Pool
		return s
	}
	return fx.Options(fx.Provide(fx.Annotated{Group: "poolfx.sections", Target: section}), reloadable(l.Kind))
}

// A nameHint is the name of a declared M. It tells the user that this name
// exists when fx.New fails for one that does not. An ErrorHook can neither change
// the error nor reach the app's logger or its other declarations, so each prints
// a line of its own.
type nameHint[M any] string

func (name nameHint[M]) HandleError(err error) {
	typeName := reflect.TypeFor[M]().String() // as fx prints it
	_, missing, _ := strings.Cut(err.Error(), "missing type")
	wanted := regexp.MustCompile(regexp.QuoteMeta(typeName) + `(\[name=".*?"\])?`).FindString(missing)
	if wanted != "" && wanted != fmt.Sprintf("%s[name=%q]", typeName, name) {
		fmt.Fprintf(os.Stderr, "poolfx: nothing provides %s; this app declares `name:%q`\n", wanted, name)
	}
}
