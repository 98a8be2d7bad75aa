package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"time"

	"go.uber.org/fx"
	_ "modernc.org/sqlite"
)

//go:embed schema.sql
var schema string

const keepEventsFor = 24 * time.Hour

// A store is the database. It is on fx.Lifecycle, so it closes after the drain.
type store struct{ db *sql.DB }

func openStore(lc fx.Lifecycle, f flags) (*store, error) {
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(f.db)+
		"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // SQLite has one writer at a time.
	if _, err := db.Exec(schema); err != nil {
		return nil, errors.Join(fmt.Errorf("database %q: %w", f.db, err), db.Close())
	}
	lc.Append(fx.StopHook(db.Close))
	return &store{db}, nil
}

// insertEvents writes all of a batch or none of it, so that it can be retried.
func (s *store) insertEvents(ctx context.Context, events []event) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It does nothing after Commit.
	for _, e := range events {
		_, err := tx.ExecContext(ctx, `INSERT INTO events (id, customer, data) VALUES (?, ?, ?)`, e.ID, e.Customer, string(e.Data))
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

// CleanUp deletes old events.
func (s *store) CleanUp(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM events WHERE stored_at < ?`, time.Now().Add(-keepEventsFor).Unix())
	return err
}

// save keeps an event for the next start. One that is saved already keeps its position.
func (s *store) save(ctx context.Context, e event) error {
	_, err := s.db.ExecContext(ctx, `INSERT INTO saved (id, customer, data) VALUES (?, ?, ?) ON CONFLICT (id) DO NOTHING`,
		e.ID, e.Customer, string(e.Data))
	return err
}

func (s *store) unsave(ctx context.Context, e event) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM saved WHERE id = ?`, e.ID)
	return err
}

// saved returns the saved events, oldest first.
func (s *store) saved(ctx context.Context) (events []event, err error) {
	rows, err := s.db.QueryContext(ctx, `SELECT id, customer, data FROM saved ORDER BY position`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var e event
		if err := rows.Scan(&e.ID, &e.Customer, (*[]byte)(&e.Data)); err != nil {
			return nil, err
		}
		events = append(events, e)
	}
	return events, rows.Err()
}

// deadLetter records an event that will not be tried again.
func (s *store) deadLetter(ctx context.Context, e event, reason error) error {
	_, err := s.db.ExecContext(ctx, `REPLACE INTO dead_letters (id, customer, data, reason) VALUES (?, ?, ?, ?)`,
		e.ID, e.Customer, string(e.Data), reason.Error())
	if err != nil {
		return err
	}
	return s.unsave(ctx, e)
}
