package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

// An auditLog stands for the database.
type auditLog struct{ file *os.File }

func openAuditLog(lc fx.Lifecycle, f flags) (auditLog, error) {
	file, err := os.OpenFile(f.audit, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return auditLog{}, err
	}
	lc.Append(fx.StopHook(file.Close))
	return auditLog{file}, nil
}

func (l auditLog) insert(_ context.Context, orders []order) error {
	var rows []byte
	for _, o := range orders {
		rows = fmt.Appendln(rows, o.Customer, o.ID)
	}
	_, err := l.file.Write(rows)
	return err
}

type auditParams struct {
	fx.In
	Pool *executor.Pool `name:"database"` // on billing, each batch would count against the provider's rate
	Log  auditLog
}

// newAuditRows has a short Wait, because a partition's next order waits for this one's row.
func newAuditRows(in auditParams) (*batch.Batcher[order], error) {
	return batch.New(in.Pool, "audit", batch.Config{Size: 16, Wait: 200 * time.Millisecond}, in.Log.insert)
}
