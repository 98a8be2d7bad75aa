package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/setting"
)

// Behaviour is tested through poolfx. These tests need the tables of keys, or speed.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// manual returns the manual's page, and an app like the one in its sample file.
func manual(t testing.TB) (page, sample string, c *Configuration) {
	content, err := os.ReadFile("../../../docs/configuration.md")
	require.NoError(t, err)
	commands := command.Kind
	c, err = Load(Sources{}, new(setting.Ledger), zap.NewNop(),
		sectionWith(executor.Kind.Settings, "orders", executor.Config{CorePoolSize: 8, QueueCapacity: 100}),
		&Section[command.Config]{Table: commands.Settings, Members: map[string]command.Config{"payment": {}}, Pool: commands.Pool},
		sectionWith(schedule.Kind.Settings, "sweep", schedule.Config{Cron: "@daily"}),
		sectionWith(actuator.Kind.Settings, "", actuator.Config{}),
		sectionWith(setting.ShutdownTable, "", setting.Shutdown{}),
	)
	require.NoError(t, err)
	page = strings.ReplaceAll(string(content), "\r", "")
	return page, regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1], c
}

func sectionWith[C any](table *setting.Table[C], member string, cfg C) *Section[C] {
	return &Section[C]{Table: table, Members: map[string]C{member: cfg}}
}

func TestTheManualsSampleIsValid(t *testing.T) {
	_, sample, c := manual(t)
	v, err := c.interpret(reading{content: sample})
	require.NoError(t, err)
	assert.Len(t, v.overrides, 9)
}

func TestEveryFieldHasARowAndTheManualAgreesWithIt(t *testing.T) {
	page, _, c := manual(t)
	var checked []string
	for _, s := range c.sections() {
		s.(interface{ check(*testing.T, string) }).check(t, page)
		checked = append(checked, s.Name())
	}
	assert.ElementsMatch(t, submatches("### `poolfx\\.(\\w+)", page), checked, "a new section must be added to func manual")
}

// check holds the section's rows to its Config, and its table in the manual to the rows.
func (s *Section[C]) check(t *testing.T, page string) {
	_, text, _ := strings.Cut(page, "### `poolfx."+s.Name())
	text, _, _ = strings.Cut(text, "\n#")
	_, table, _ := strings.Cut(text, "| Key | Value | Default | Live | Also written |\n|---|---|---|---|---|\n")
	table, _, _ = strings.Cut(table, "\n\n")
	lines := strings.Split(strings.TrimSpace(table), "\n")
	require.Len(t, lines, len(s.Table.Rows), "the table of %s needs one line for each row", s.Name())

	defaults, _ := s.effective("<name>", *new(C))
	var bound []string
	for i, row := range s.Table.Rows {
		bound = append(bound, row.Field)
		assert.Equal(t, row.Field, fieldWrittenBy(row), "the row of %s has another field's accessor", row.Field)

		cells := strings.Split(strings.Trim(lines[i], "| "), "|")
		cells = append(cells, "") // for an empty last cell
		assert.Equal(t, []string{row.Name}, codeIn(cells[0]))
		assert.Subset(t, codeIn(cells[1]), row.Words, row.Name)
		if row.Type != setting.TypeText {
			assert.Contains(t, cells[1], string(row.Type), row.Name)
		}
		// A default in words, such as "none", is not checked.
		if stated := codeIn(cells[2]); len(stated) == 1 && strings.TrimSpace(cells[2]) == "`"+stated[0]+"`" {
			value, err := row.Canonical(stated[0])
			assert.NoError(t, err, row.Name)
			assert.Equal(t, row.Get(defaults).Text, value, row.Name)
		}
		assert.Equal(t, map[bool]string{true: "yes", false: "no"}[row.Live], strings.TrimSpace(cells[3]), row.Name)

		// The text around the table covers the aliases under another heading, such as pool.
		listed := slices.DeleteFunc(slices.Clone(row.Aliases), func(alias string) bool {
			heading, _, nested := strings.Cut(alias, ".")
			elsewhere := nested && !strings.HasPrefix(row.Name, heading+".")
			return elsewhere && (strings.Contains(text, "`"+alias+"`") || strings.Contains(text, "written `"+heading+"`"))
		})
		assert.ElementsMatch(t, listed, codeIn(cells[4]), row.Name)
	}
	assert.ElementsMatch(t, fields(reflect.TypeFor[C](), ""), bound)
}

func codeIn(cell string) []string { return submatches("`(.*?)`", cell) }

func submatches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// fieldWrittenBy finds the field of C that a row copies.
func fieldWrittenBy[C any](row setting.Row[C]) string {
	for _, name := range fields(reflect.TypeFor[C](), "") {
		var from, to C
		field := reflect.ValueOf(&from).Elem()
		for part := range strings.SplitSeq(name, ".") {
			field = field.FieldByName(part)
		}
		switch field.Kind() {
		case reflect.Bool:
			field.SetBool(true)
		case reflect.String:
			field.SetString("x")
		case reflect.Slice:
			field.Grow(1)
		case reflect.Float64:
			field.SetFloat(1)
		default:
			field.SetInt(1)
		}
		if row.Copy(&to, from); reflect.DeepEqual(from, to) {
			return name
		}
	}
	return ""
}

func fields(t reflect.Type, prefix string) (names []string) {
	for f := range t.Fields() {
		switch {
		case !f.IsExported():
		case f.Type.Kind() == reflect.Struct:
			names = append(names, fields(f.Type, f.Name+".")...)
		default:
			names = append(names, prefix+f.Name)
		}
	}
	return names
}

func TestHintsAreForUnknownNamesAndNameRealKeys(t *testing.T) {
	_, _, c := manual(t)
	for _, s := range c.sections() {
		s.(interface{ checkHints(*testing.T) }).checkHints(t)
	}
}

func (s *Section[C]) checkHints(t *testing.T) {
	known := newSchema(s.Name(), s.Table.Noun, nil, s.Table.Keys(), nil).keys
	for _, hint := range s.Table.Hints {
		for _, name := range hint.Names {
			assert.Nil(t, known[fold(name)], "%s is accepted, so it needs no hint", name)
		}
		for _, name := range submatches(`"([a-z][a-z.-]*)[":]`, hint.Advice) {
			assert.NotNil(t, known[fold(name)], hint.Advice)
		}
	}
}
