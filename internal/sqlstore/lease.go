package sqlstore

import (
	"context"
	"sync"
	"time"

	"github.com/decant/decant/internal/clock"
	"github.com/decant/decant/target"
)

const (
	// lockPatience lets a server notice that the last holder of the lock was killed.
	lockPatience = 3 * time.Second
	// renewPatience lets it notice that a connection of this process has been cut.
	renewPatience = 30 * time.Second
)

// lease keeps the lock of a sync across lost connections. A nil lease does nothing.
type lease struct {
	db      Database
	mu      sync.Mutex
	lock    Lock
	checked time.Time
}

func (l *lease) take(ctx context.Context) error { return l.acquire(ctx, lockPatience) }

func (l *lease) acquire(ctx context.Context, patience time.Duration) (err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if l.lock, err = l.db.TryLock(ctx); l.lock != nil || err != nil {
			l.checked = time.Now()
			return err
		}
		if err := clock.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
	return target.ErrBusy
}

// renew takes the lock again if it was lost. In the second that this may take to notice, checkpoints keep two syncs apart.
func (l *lease) renew(ctx context.Context) error {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lock != nil {
		if time.Since(l.checked) < time.Second {
			return nil
		}
		// Cancelling the check would cut the lock's connection.
		patient, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewPatience)
		defer cancel()
		if l.checked = time.Now(); l.lock.Held(patient) {
			return nil
		}
		l.release()
	}
	return l.acquire(ctx, renewPatience)
}

func (l *lease) release() {
	if l != nil && l.lock != nil {
		l.lock.Release()
		l.lock = nil
	}
}
