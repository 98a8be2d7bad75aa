package actuator

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.uber.org/zap"
)

func (h *Handler) scrape(w http.ResponseWriter, r *http.Request) {
	// promhttp filters by name[] only from 1.24, and requiring that would upgrade our users' copy.
	query := r.URL.Query()
	names := append(splitList(strings.Join(query["includedNames"], ",")), query["name[]"]...)
	included := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		all := slices.Clone(h.familiesOf(h.gatherer))
		return slices.DeleteFunc(all, func(f *dto.MetricFamily) bool { return len(names) > 0 && !slices.Contains(names, f.GetName()) }), nil
	})
	r = r.Clone(r.Context())
	r.URL.RawQuery = ""
	errorLog, _ := zap.NewStdLogAt(h.log, zap.WarnLevel) // a valid level
	promhttp.HandlerFor(included, promhttp.HandlerOpts{EnableOpenMetrics: true, ErrorHandling: promhttp.ContinueOnError, ErrorLog: errorLog}).ServeHTTP(w, r)
}

// familiesOf returns what it can if one of the app's collectors fails. The error goes only
// to the log, because promhttp would send its text to anyone.
func (h *Handler) familiesOf(from prometheus.Gatherer) []*dto.MetricFamily {
	families, err := from.Gather()
	if err != nil {
		h.log.Warn("some metrics could not be gathered", zap.Error(err))
	}
	return families
}

// splitList reads a parameter as Spring does where it wants a list.
func splitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// A gathered meter has its series and, for a timer of ours, their maxima.
type gathered struct {
	unit           string
	family, maxima *dto.MetricFamily
}

// gather reads a registry. Our metrics get their Micrometer names, and the
// app's keep their own.
func (h *Handler) gather(from prometheus.Gatherer) map[string]gathered {
	families := h.familiesOf(from)
	all := make(map[string]gathered, len(families))
	for _, f := range families {
		all[f.GetName()] = gathered{unit: f.GetUnit(), family: f}
	}
	for _, m := range h.monitor.meters() {
		g, ok := all[m.prometheus]
		if !ok {
			continue
		}
		delete(all, m.prometheus)
		if m.max != nil {
			g.maxima = all[m.max.prometheus].family
			delete(all, m.max.prometheus)
		}
		g.unit = m.unit
		all[m.name] = g
	}
	return all
}

// gathererOf returns the least that has the named meter. The app's registry can be gathered only as a whole.
func (h *Handler) gathererOf(name string) prometheus.Gatherer {
	for _, m := range h.monitor.meters() {
		if m.name == name {
			alone := prometheus.NewRegistry()
			alone.MustRegister(collector{h.monitor, m})
			return alone
		}
	}
	return h.gatherer
}

func (h *Handler) meterNames(w http.ResponseWriter, r *http.Request) {
	reply(w, r, http.StatusOK, map[string][]string{"names": append([]string{}, slices.Sorted(maps.Keys(h.gather(h.gatherer)))...)})
}

type meterView struct {
	Name          string         `json:"name"`
	Description   string         `json:"description,omitempty"`
	BaseUnit      string         `json:"baseUnit,omitempty"`
	Measurements  []measurement  `json:"measurements"`
	AvailableTags []availableTag `json:"availableTags"`
}

type measurement struct {
	Statistic string   `json:"statistic"`
	Value     *float64 `json:"value"` // null if it is not finite, which JSON cannot say
}

type availableTag struct {
	Tag    string   `json:"tag"`
	Values []string `json:"values"`
}

type tag struct{ key, value string }

func parseTags(texts []string) (filter []tag, _ error) {
	for _, text := range texts {
		key, value, ok := strings.Cut(text, ":")
		if !ok {
			return nil, fmt.Errorf("tag %q must have the form key:value", text)
		}
		filter = append(filter, tag{key, value})
	}
	return filter, nil
}

func (h *Handler) meter(w http.ResponseWriter, r *http.Request, name string) {
	g, known := h.gather(h.gathererOf(name))[name]
	texts := r.URL.Query()["tag"]
	filter, err := parseTags(texts)
	// As in Spring, a lone parameter is a list. But a pool's name may have a comma too.
	if len(texts) == 1 && (err != nil || len(matching(g.family, filter)) == 0) {
		filter, err = parseTags(splitList(texts[0]))
	}
	series := matching(g.family, filter)
	switch {
	case err != nil:
		fail(w, r, http.StatusBadRequest, err.Error())
	case !known:
		fail(w, r, http.StatusNotFound, fmt.Sprintf("no metric is named %q", name))
	case len(series) == 0:
		fail(w, r, http.StatusNotFound, fmt.Sprintf("metric %q has no series with those tags", name))
	default:
		reply(w, r, http.StatusOK, meterView{name, g.family.GetHelp(), g.unit, g.measure(series, filter), availableTags(series, filter)})
	}
}

func matching(family *dto.MetricFamily, filter []tag) []*dto.Metric {
	return slices.DeleteFunc(slices.Clone(family.GetMetric()), func(m *dto.Metric) bool {
		return slices.ContainsFunc(filter, func(t tag) bool {
			return !slices.ContainsFunc(m.GetLabel(), func(l *dto.LabelPair) bool { return t == tag{l.GetName(), l.GetValue()} })
		})
	})
}

// measure adds the series up. A series has one type, and the others read as 0.
func (g gathered) measure(series []*dto.Metric, filter []tag) []measurement {
	var value, count, total, longest float64
	for _, m := range series {
		value += m.GetGauge().GetValue() + m.GetUntyped().GetValue()
		count += m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount()+m.GetSummary().GetSampleCount())
		total += m.GetHistogram().GetSampleSum() + m.GetSummary().GetSampleSum()
	}
	for _, m := range matching(g.maxima, filter) {
		longest = max(longest, m.GetGauge().GetValue())
	}
	switch kind := g.family.GetType(); {
	case kind == dto.MetricType_COUNTER:
		return []measurement{measured("COUNT", count)}
	case kind == dto.MetricType_GAUGE || kind == dto.MetricType_UNTYPED:
		return []measurement{measured("VALUE", value)}
	case g.maxima != nil:
		return []measurement{measured("COUNT", count), measured("TOTAL_TIME", total), measured("MAX", longest)}
	default:
		return []measurement{measured("COUNT", count), measured("TOTAL", total)}
	}
}

func measured(statistic string, value float64) measurement {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return measurement{statistic, nil}
	}
	return measurement{statistic, &value}
}

func availableTags(series []*dto.Metric, filter []tag) []availableTag {
	values := make(map[string][]string)
	for _, m := range series {
		for _, l := range m.GetLabel() {
			values[l.GetName()] = append(values[l.GetName()], l.GetValue())
		}
	}
	for _, t := range filter {
		delete(values, t.key)
	}
	tags := []availableTag{}
	for key, all := range values {
		slices.Sort(all)
		tags = append(tags, availableTag{key, slices.Compact(all)})
	}
	slices.SortFunc(tags, func(a, b availableTag) int { return cmp.Compare(a.Tag, b.Tag) })
	return tags
}
