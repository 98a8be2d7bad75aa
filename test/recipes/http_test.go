package recipes_test

import (
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/go-chi/chi/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/poolfx"
)

func ServeHTTP(lc poolfx.Intake, router http.Handler, listener net.Listener) {
	server := &http.Server{Handler: router}
	start := func() { go func() { _ = server.Serve(listener) }() }
	lc.Append(fx.StartStopHook(start, server.Shutdown))
}

func NewChi(orders Orders, endpoints *actuator.Handler) http.Handler {
	router := chi.NewRouter()
	router.Mount("/actuator", endpoints)
	router.Post("/orders/{id}", func(w http.ResponseWriter, r *http.Request) {
		if err := orders.Place(r.Context(), chi.URLParam(r, "id")); err != nil {
			http.Error(w, "try again later", http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	})
	return router
}

func NewGin(orders Orders, endpoints *actuator.Handler) http.Handler {
	router := gin.New()
	router.Any("/actuator/*path", gin.WrapH(endpoints))
	router.POST("/orders/:id", func(c *gin.Context) {
		if err := orders.Place(c.Request.Context(), c.Param("id")); err != nil {
			c.String(http.StatusServiceUnavailable, "try again later")
			return
		}
		c.Status(http.StatusAccepted)
	})
	return router
}

func TestRouters(t *testing.T) {
	gin.SetMode(gin.TestMode)
	for name, newRouter := range map[string]any{"chi": NewChi, "gin": NewGin} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t, fx.Provide(newRouter), fx.Invoke(ServeHTTP), poolfx.Actuator(actuator.Config{Expose: []string{"*"}}))
			ask := func(method, path string, status int) string {
				request, err := http.NewRequest(method, "http://"+s.addr+path, nil)
				require.NoError(t, err)
				reply, err := http.DefaultClient.Do(request)
				require.NoError(t, err)
				defer reply.Body.Close()
				body, err := io.ReadAll(reply.Body)
				require.NoError(t, err)
				require.Equal(t, status, reply.StatusCode, "%s: %s", path, body)
				return string(body)
			}
			for range capacity {
				ask("POST", "/orders/7", http.StatusAccepted)
			}
			ask("POST", "/orders/7", http.StatusServiceUnavailable)

			assert.JSONEq(t, `{"status":"UP"}`, ask("GET", "/actuator/health/readiness", http.StatusOK))
			assert.Contains(t, ask("GET", "/actuator", http.StatusOK), "/actuator/executors")
			assert.Contains(t, ask("GET", "/actuator/prometheus", http.StatusOK), `executor_rejected_tasks_total{name="orders"} 1`)
			assert.Contains(t, ask("GET", "/actuator/dashboard", http.StatusOK), "<html")
			assert.Contains(t, ask("GET", "/actuator/dashboard/data", http.StatusOK), `"orders"`)
			s.requireSavesAtStop(t, capacity)
		})
	}
}
