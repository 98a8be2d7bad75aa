package poolfx_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/poolfx"
)

func TestDependsOnWorksWhereverItIsListed(t *testing.T) {
	serverFirst := func(s *server, a poolA, b poolB, db *database) { pipeline(s, a.Pool, b.Pool, db, noContext) }
	userDecorator := fx.Decorate(func(lc fx.Lifecycle) fx.Lifecycle { return struct{ fx.Lifecycle }{lc} })

	for name, wiring := range map[string][]fx.Option{
		"a server built before the database": {poolfx.Module, fx.Module("shop", fx.Invoke(serverFirst))},
		"a nested Module":                    {fx.Module("infra", poolfx.Module), fx.Invoke(serverFirst)},
		"PlainModule and a user's decorator": {poolfx.PlainModule, userDecorator, fx.Invoke(serverFirst)},
		"a task that takes most of the budget": {poolfx.Module, fx.Invoke(func(a poolA, db *database) {
			db.accept(a.Execute(bg, db.order(11*time.Second)))
		})},
	} {
		reversed := slices.Clone(wiring)
		slices.Reverse(reversed)
		dependsOn := poolfx.DependsOn[*database]()
		for where, opts := range map[string]fx.Option{
			"first":       fx.Options(dependsOn, fx.Options(wiring...)),
			"last":        fx.Options(fx.Options(reversed...), dependsOn),
			"in a module": fx.Options(fx.Options(reversed...), fx.Module("other", dependsOn)),
		} {
			bubble(t, name+", "+where, func(t *testing.T) {
				var db *database
				app := startApp(t, opts, twoPools, fx.Provide(newDatabase, newServer), fx.Populate(&db))
				time.Sleep(100 * time.Millisecond)
				app.requireStopWithin(t, 11*time.Second)
				db.requireNothingLost(t)
			})
		}
	}
}

func TestDependsOnTakesNameTags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var dbs struct {
			fx.In
			Main    *database `name:"main"`
			Archive *database `name:"archive"`
			A       poolA
		}
		app := startApp(t, poolfx.PlainModule, twoPools, poolfx.DependsOn[*database]("main", "archive"), fx.Populate(&dbs),
			fx.Provide(fx.Annotated{Name: "main", Target: newDatabase}, fx.Annotated{Name: "archive", Target: newDatabase}))
		for _, db := range []*database{dbs.Main, dbs.Archive} {
			db.accept(dbs.A.Execute(bg, db.order(time.Second)))
			defer db.requireNothingLost(t)
		}
		app.requireStopWithin(t, time.Second)
	})
}

func TestDependsOnMistakes(t *testing.T) {
	err := newApp(poolfx.Module, twoPools, poolfx.DependsOn[*database]()).Err()
	assert.ErrorContains(t, err, "missing type: *poolfx_test.database")

	err = newApp(poolfx.Module, twoPools, poolfx.DependsOn[*server](), fx.Provide(func(poolA) *server { return nil })).Err()
	assert.ErrorContains(t, err, "cycle")
	assert.ErrorContains(t, err, "poolfx.DependsOn builds its type before the pools: that type cannot inject a pool")
	assert.ErrorContains(t, err, "*poolfx_test.server")
}

func TestOnlyANestedModuleWarns(t *testing.T) {
	for name, c := range map[string]struct {
		opt      fx.Option
		warnings int
	}{
		"root":         {fx.Options(poolfx.Module), 0},
		"nested":       {fx.Module("infra", poolfx.Module), 1},
		"nested plain": {fx.Module("infra", poolfx.PlainModule), 0},
	} {
		app := startApp(t, c.opt)
		assert.Equal(t, c.warnings, app.logs.FilterMessageSnippet("nested").Len(), name)
		require.NoError(t, app.Stop(bg))
	}
}
