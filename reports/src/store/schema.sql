-- Format version 1. docs/run-folder.md describes the encodings.

CREATE TABLE run (info TEXT NOT NULL, recordings INTEGER NOT NULL);

CREATE TABLE documents (name TEXT PRIMARY KEY, text TEXT NOT NULL);

-- What many cases have in common. The same bytes may stand here more than once.
CREATE TABLE interned (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);

CREATE TABLE cases (
    id INTEGER PRIMARY KEY,    -- series << 56 | number
    aim INTEGER NOT NULL,      -- interned JSON: the case's focus
    verdict INTEGER NOT NULL,  -- 0 pass, 1 fail, 2 inconclusive, 3 not run
    reason INTEGER,            -- interned text
    answer INTEGER NOT NULL,   -- interned JSON
    finding INTEGER,
    micros INTEGER NOT NULL,
    edits BLOB NOT NULL,       -- folded and packed
    differences BLOB NOT NULL  -- folded and packed
);

CREATE INDEX cases_of_finding ON cases (finding) WHERE finding IS NOT NULL;

-- The symptom and transcript of a case, as JSON in zlib. Apart, so that counting cases does not read them.
CREATE TABLE details (id INTEGER PRIMARY KEY, json BLOB NOT NULL);

CREATE TABLE findings (number INTEGER PRIMARY KEY, json BLOB NOT NULL);
