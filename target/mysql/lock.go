package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/sqlstore"
)

// MySQL's named locks are all exclusive, but they outlast the commit that each change of schema makes. So a shared
// writer passes the gate and holds one of the seats, and an exclusive one holds the gate and waits for all the seats.
const (
	seats       = 32
	lockSeconds = 3600
)

func (db *database) lockName(purpose any) string {
	return fmt.Sprintf("'decant %016x %v'", xxh3.HashString(db.schema), purpose)
}

func (db *database) getLock(purpose any, seconds int) string {
	return fmt.Sprintf("GET_LOCK(%s, %d)", db.lockName(purpose), seconds)
}

// admission returns an expression that waits until a writer may go ahead, and is then true.
func (db *database) admission(access sqlstore.Access) string {
	gate, tries := db.getLock("gate", lockSeconds), make([]string, seats)
	if access == sqlstore.Exclusive {
		for i := range tries {
			tries[i] = db.getLock(i, lockSeconds)
		}
		return gate + " AND " + strings.Join(tries, " AND ")
	}
	for i := range tries {
		tries[i] = db.getLock(i, 0)
	}
	return gate + " AND (" + strings.Join(tries, " OR ") + " OR " + db.getLock(0, lockSeconds) + ") AND RELEASE_LOCK(" + db.lockName("gate") + ")"
}

func (db *database) connect(ctx context.Context, from *sql.DB) (*transaction, error) {
	conn, err := from.Conn(ctx)
	if err != nil {
		return nil, classify(err)
	}
	return &transaction{database: db, conn: conn}, nil
}

// acquire evaluates an expression that takes locks, which the end of the transaction then frees.
func (tx *transaction) acquire(ctx context.Context, expression string) (bool, error) {
	var got sql.NullBool
	tx.locks = true
	err := tx.conn.QueryRowContext(ctx, "SELECT "+expression).Scan(&got)
	return got.Bool, classify(err)
}

func (db *database) Begin(ctx context.Context, access sqlstore.Access) (sqlstore.Tx, error) {
	from := db.others
	if access == sqlstore.Shared {
		from = db.writers
	}
	tx, err := db.connect(ctx, from)
	if err != nil {
		return nil, err
	}
	if err := tx.begin(ctx, access); err != nil {
		tx.Rollback()
		return nil, err
	}
	return tx, nil
}

func (tx *transaction) begin(ctx context.Context, access sqlstore.Access) error {
	if !access.Writes() {
		return tx.script(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
	}
	// This level takes no gap locks, on which parallel writers would deadlock.
	if err := tx.script(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"); err != nil {
		return err
	}
	if admitted, err := tx.acquire(ctx, tx.admission(access)); admitted || err != nil {
		return err
	}
	return fault.Mark(errors.New("another writer has held the target for an hour"), fault.ErrTransient)
}

func (db *database) TryLock(ctx context.Context) (sqlstore.Lock, error) {
	tx, err := db.connect(ctx, db.others)
	if err != nil {
		return nil, err
	}
	if locked, err := tx.acquire(ctx, db.getLock("sync", 0)); !locked {
		tx.Rollback()
		return nil, err
	}
	return lock{tx}, nil
}

type lock struct{ *transaction }

func (l lock) Held(ctx context.Context) bool { return l.conn.PingContext(ctx) == nil }
func (l lock) Release()                      { l.Rollback() }
