-- Format 2. A change here, or in the records that the tables hold, needs a new format number, a migration and a test that opens the old format.

-- One command's work on one skill. `summary` is small, for listings; `state` is the whole record.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    skill TEXT NOT NULL,
    pid INTEGER NOT NULL,
    started INTEGER NOT NULL,
    ended INTEGER,
    has_outputs INTEGER NOT NULL DEFAULT 1,
    summary TEXT NOT NULL DEFAULT '{}'
);
CREATE INDEX jobs_of_skill ON jobs (skill, kind, id);
CREATE INDEX jobs_with_outputs ON jobs (started) WHERE has_outputs;
CREATE TABLE states (job INTEGER PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE iterations (job INTEGER NOT NULL, number INTEGER NOT NULL, record TEXT NOT NULL, PRIMARY KEY (job, number));
CREATE TABLE rollouts (id INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX rollouts_of_job ON rollouts (job);

-- Paid replies of an unfinished run, so that a resume does not buy them again.
CREATE TABLE replies (job INTEGER NOT NULL, label TEXT NOT NULL, reply TEXT NOT NULL, PRIMARY KEY (job, label));

-- Money is in billionths of a dollar. A call counts at its worst case until it is settled, so a killed one stays charged.
CREATE TABLE spend (
    job INTEGER NOT NULL,
    role TEXT NOT NULL,
    nanos INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (job, role)
) WITHOUT ROWID;
CREATE TABLE days (day TEXT PRIMARY KEY, nanos INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE holds (pid INTEGER PRIMARY KEY, nanos INTEGER NOT NULL);
CREATE TABLE alerts (name TEXT PRIMARY KEY) WITHOUT ROWID;

-- The side of the split that each case has had, by the hash of its input. A sealed one's text is kept, to know it after an edit.
CREATE TABLE sides (skill TEXT NOT NULL, case_key TEXT NOT NULL, sealed_input TEXT, PRIMARY KEY (skill, case_key)) WITHOUT ROWID;
