// Bench measures poolfx beside other pools and prints medians and ratios.
//
// Each measurement has a process to itself, and each round shuffles them. Times
// drift between runs, so only the ratios of one run mean anything.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"
)

var (
	rounds  = flag.Int("rounds", 7, "measurements of each contender")
	runs    = flag.Int("runs", 1, "how many times to go through all the cases")
	docs    = flag.String("publish", "", "write the figures into the docs under this `directory`, the repository's root")
	only    = flag.String("only", "", "run the cases that match this `regexp`")
	grid    = flag.String("grid", "1:2,1:64,8:2,8:64,100:2,100:64", "the producers:workers of the tiny-task cases")
	spins   = flag.Int("spins", 0, "the busy loop's turns in a microsecond; 0 measures it, once for all contenders")
	one     = flag.String("one", "", "measure one `case/contender` in this process, and print JSON")
	scale   = flag.Float64("scale", 1, "multiply the size of every case by this")
	release = flag.String("release", "", "this program as built from an earlier release, to compare plain tasks with")
	profile = flag.String("cpuprofile", "", "with -one, write a CPU profile to this `file`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := bench(); err != nil {
		log.Fatal(err)
	}
}

func bench() error {
	if *spins == 0 {
		*spins = spinsPerMicrosecond()
	}
	sections, err := allSections(*grid)
	if err != nil {
		return err
	}
	if *one != "" {
		return measureHere(sections, *one)
	}
	filter, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	if *docs != "" && (*runs < 3 || *only != "" || *scale != 1 || *release == "") {
		return errors.New("-publish needs every case at its full size, -release, and -runs 3 or more")
	}

	all := results{}
	for i := range *runs {
		fmt.Printf("Run %d of %d: %s\n", i+1, *runs, setting(*rounds))
		for c := range casesOf(sections) {
			if !filter.MatchString(c.name) || c.name == againstRelease && *release == "" {
				continue
			}
			r, err := compare(c, *rounds, measureInChild)
			if err != nil {
				return err
			}
			printRun(os.Stdout, c, r)
			all[c.name] = append(all[c.name], r)
		}
	}
	if *docs == "" {
		return nil
	}
	pieces := tables(sections, all)
	pieces["setting"] = fmt.Sprintf("These are from %d runs of %s.\n", *runs, setting(*rounds))
	return publish(*docs, pieces)
}

// compare returns each contender's medians.
func compare(c benchCase, rounds int, measure func(id string) (figures, error)) (run, error) {
	samples := map[string][]figures{}
	for range rounds {
		for _, i := range rand.Perm(len(c.contenders)) {
			name := c.contenders[i]
			f, err := measure(c.name + "/" + name)
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", c.name, name, err)
			}
			samples[name] = append(samples[name], f)
		}
	}
	medians := run{}
	for name, all := range samples {
		medians[name] = figures{}
		for unit := range all[0] {
			var values []float64
			for _, f := range all {
				values = append(values, f[unit])
			}
			medians[name][unit] = median(values)
		}
	}
	return medians, nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func measureInChild(id string) (f figures, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if id == againstRelease+"/"+released {
		self, id = *release, "tiny 1:2/"+ours
	}
	args := []string{"-one", id}
	flag.VisitAll(func(f *flag.Flag) {
		if f.Name == "grid" || f.Name == "spins" || f.Name == "scale" {
			args = append(args, "-"+f.Name, f.Value.String())
		}
	})
	child := exec.Command(self, args...)
	child.Stderr = os.Stderr
	out, err := child.Output()
	if err != nil {
		return nil, err
	}
	return f, json.Unmarshal(out, &f)
}

func measureHere(sections []section, id string) error {
	cases := slices.Collect(casesOf(sections))
	name, contender, _ := strings.Cut(id, "/")
	i := slices.IndexFunc(cases, func(c benchCase) bool { return c.name == name })
	if i < 0 || !slices.Contains(cases[i].contenders, contender) {
		return fmt.Errorf("no case and contender %q", id)
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return json.NewEncoder(os.Stdout).Encode(cases[i].measure(contender, int(float64(cases[i].n)**scale)))
}

// must ends a measurement that went wrong, so that it reports no figure.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
