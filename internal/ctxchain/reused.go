package ctxchain

import (
	"context"
	"errors"
)

// The frameworks' types are known by their methods, so that users inherit none of their modules.
type (
	ginContext interface {
		HandlerNames() []string
		IsAborted() bool
	}
	fasthttpContext interface{ ConnRequestNum() uint64 }
	fiberContext    interface {
		Locals(key any, value ...any) any
	}
	chiRoute interface {
		RoutePattern() string
		URLParam(key string) string
	}
)

// ginKey is the key for which a gin.Context returns itself.
const ginKey = "_gin-gonic/gin/contextkey"

var (
	errGin = errors.New("the context is a *gin.Context, or derives from one, and gin reuses that for another request: " +
		"pass c.Request.Context(), or c.Copy() to keep its keys")
	errFasthttp = errors.New("the context is a *fasthttp.RequestCtx, or derives from one, and fasthttp reuses that for another request: " +
		"pass context.Background() with the values that you need, or fiber's c.UserContext()")
	errFiber = errors.New("the context is a fiber.Ctx, or derives from one, and fiber reuses that for another request: pass c.Context()")
)

// longestChain ends the search of a context whose fields lead in a circle.
const longestChain = 1000

// RefuseReused returns an error if ctx, which may be nil, has the values of a context that will be reused
// for another request.
func RefuseReused(ctx context.Context) error {
	for i := 0; ctx != nil && i < longestChain; i++ {
		s := shapeOf(ctx)
		if s.mayBeReused {
			if err := s.refusal(ctx); err != nil {
				return err
			}
		}
		ctx = s.parentOf(ctx)
	}
	return nil
}

// refusal is for one context of a chain.
func (s *shape) refusal(ctx context.Context) error {
	var gin ginContext
	switch c := ctx.(type) {
	case fasthttpContext:
		return errFasthttp
	case fiberContext:
		return errFiber
	case ginContext:
		gin = c
	default:
		if !s.hasParent {
			gin, _ = ctx.Value(ginKey).(ginContext)
		}
	}
	if gin != nil && (!gin.IsAborted() || len(gin.HandlerNames()) > 0) { // a copy is aborted, and has no handlers
		return errGin
	}
	return nil
}

// KeptValue is Value for work that may outlast the request that ctx came from. It leaves out chi's
// route context, which is reused though the context that holds it is not.
func KeptValue(ctx context.Context, key any) any {
	value := ctx.Value(key)
	if _, reused := value.(chiRoute); reused {
		return nil
	}
	return value
}
