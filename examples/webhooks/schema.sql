-- Every event that got a 202.
CREATE TABLE IF NOT EXISTS events (
	id        TEXT PRIMARY KEY,
	customer  TEXT NOT NULL,
	data      TEXT NOT NULL,
	stored_at INTEGER NOT NULL DEFAULT (unixepoch())
);
CREATE INDEX IF NOT EXISTS events_by_age ON events (stored_at);

-- Events that a stop left undelivered. The next start delivers them by position.
CREATE TABLE IF NOT EXISTS saved (
	position INTEGER PRIMARY KEY,
	id       TEXT NOT NULL UNIQUE,
	customer TEXT NOT NULL,
	data     TEXT NOT NULL
);

-- Events that the receiver refused, or that ran out of attempts. They are for a person
-- to look at: the customer's later events have gone ahead.
CREATE TABLE IF NOT EXISTS dead_letters (
	id       TEXT PRIMARY KEY,
	customer TEXT NOT NULL,
	data     TEXT NOT NULL,
	reason   TEXT NOT NULL
);
