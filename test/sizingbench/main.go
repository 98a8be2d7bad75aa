// Sizingbench compares an adaptive pool with fixed sizes, and with failsafe-go's adaptive
// limiter, on three real loads. It writes the table in docs/sizing.md, and the chart beside it.
//
// It takes about ten minutes, and needs PostgreSQL's programs and an otherwise idle machine.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"
)

var (
	lasts  = flag.Duration("run", 12*time.Second, "how long each run lasts, from a cold start")
	rounds = flag.Int("rounds", 3, "runs of each contender")
	docs   = flag.String("docs", "", "write the table and the chart to this `folder`")
	keep   = flag.String("keep", "", "keep finished runs in this `file`, and do not repeat those that it has")
	budget = flag.Duration("for", time.Hour, "stop after this long; with -keep, the next call goes on from there")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	if *rounds < 1 || *lasts < time.Second {
		return errors.New("-rounds must be at least 1, and -run at least 1s")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, *budget, errors.New("the time given by -for is over"))
	defer cancel()

	runs, err := openJournal(*keep)
	if err != nil {
		return err
	}
	var all []comparison
	for _, l := range loads {
		c, err := compare(ctx, l, runs)
		if err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		all = append(all, c)
	}
	fmt.Print(table(all))
	if *docs == "" {
		return nil
	}
	return writeDocs(*docs, all)
}

// A comparison has the runs of every contender under one load.
type comparison struct {
	load     string
	bestSize int
	runs     map[string][]result // by contender
}

func compare(ctx context.Context, l load, runs *journal) (c comparison, err error) {
	task, stop, err := l.start(ctx)
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	once := func(name string, who contender, lasts time.Duration) (result, error) {
		return runs.recall(fmt.Sprintf("%s, %s, %v", l.name, name, lasts), func() (result, error) {
			return measure(ctx, who, task, lasts)
		})
	}

	c = comparison{load: l.name, runs: map[string][]result{}}
	var most float64
	for _, size := range l.sizes {
		r, err := once(fmt.Sprint("trying ", size), fixed(size), *lasts/8)
		if err != nil {
			return c, err
		}
		if r.PerSecond > 1.02*most { // or else more workers bought only noise
			c.bestSize, most = size, r.PerSecond
		}
	}

	contenders := contendersFor(c.bestSize)
	for round := range *rounds {
		for _, i := range rand.Perm(len(contenderNames)) {
			name := contenderNames[i]
			r, err := once(fmt.Sprintf("%s, round %d", name, round+1), contenders[name], *lasts)
			if err != nil {
				return c, err
			}
			c.runs[name] = append(c.runs[name], r)
		}
	}
	return c, nil
}

// A journal remembers finished runs, so that the benchmark can be run in pieces.
type journal struct {
	file    string // "" for none
	results map[string]result
}

func openJournal(file string) (*journal, error) {
	j := &journal{file, map[string]result{}}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return j, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &j.results)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the runs in %s: %w", file, err)
	}
	return j, nil
}

// recall returns the run of that name, and makes it first if there is none.
func (j *journal) recall(name string, measure func() (result, error)) (result, error) {
	if r, found := j.results[name]; found {
		return r, nil
	}
	r, err := measure()
	if err != nil {
		return r, err
	}
	log.Printf("%s: %.0f tasks a second, of %.1f ms", name, r.PerSecond, r.MeanMillis)
	if j.results[name] = r; j.file == "" {
		return r, nil
	}
	text, err := json.Marshal(j.results)
	if err != nil {
		return r, err
	}
	return r, os.WriteFile(j.file, text, 0o600)
}
