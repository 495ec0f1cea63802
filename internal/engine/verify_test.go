package engine_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/decant/decant"
	"github.com/decant/decant/fault"
	"github.com/decant/decant/internal/testserver"
	"github.com/decant/decant/target"
)

func TestVerifyNamesAKeyOfAMinorityType(t *testing.T) {
	eachPair(t, func(p *pair) {
		documents := []string{`{"_id": "lock"}`}
		for i := range 1000 {
			documents = append(documents, fmt.Sprintf(`{"_id": {"$oid": "%024x"}}`, i))
		}
		p.insert("c", documents...)
		p.sync(options{})
		p.expectEqual(options{})
		p.sql.Exec(p, `DELETE FROM c WHERE _id LIKE '%lock%'`)
		result := p.verify(options{})
		require.False(p, result.Equal)
		require.EqualValues(p, 1001, result.Collections[0].Documents)
		require.Equal(p, []string{`"lock" missing`}, differences(result))
	})
}

func TestVerifyFindsAndRepairsEveryKindOfDifference(t *testing.T) {
	want := []string{"1 changed c.v", "2 changed c__t.value", "3 changed c__t", "4 missing", "8 extra", "9 extra"}
	var documents []string
	for i := range 6 {
		documents = append(documents, fmt.Sprintf(`{"_id": %d, "v": 0, "t": [1, 2]}`, i))
	}
	test := func(m *mirror) {
		m.sync(options{})
		m.sql.Exec(m, `UPDATE c SET v = 5 WHERE _id = 1`, `UPDATE c__t SET value = 5 WHERE _doc_id = 2`,
			`DELETE FROM c__t WHERE _doc_id = 3 AND _index = 1`, `DELETE FROM c WHERE _id = 4`, `DELETE FROM c__t WHERE _doc_id = 4`,
			`INSERT INTO c (_id) VALUES (8)`, `INSERT INTO c__t (_doc_id, _index) VALUES (9, 0)`)
		before := m.everything()
		require.Equal(m, want, differences(m.verify(options{})))
		require.Equal(m, before, m.everything())

		repair := m.verify(options{Repair: true})
		require.Equal(m, want, differences(repair))
		require.True(m, repair.Equal)
		m.expect(`SELECT count(*), sum(v) FROM c`, "6|0")
		m.expect(`SELECT count(*), sum(value) FROM c__t`, "12|18")
	}
	eachDialect(t, func(p *pair) { p.insert("c", documents...); test(p.mirror) })
	eachFile(t, func(f *filed) { f.write(documents...); test(f.mirror) })
}

func TestVerifySaysWhatItCouldNotCompare(t *testing.T) {
	p := postgresPair(t, testserver.SharedMongo(t))
	p.insert("a", numbered(5)...)
	_, err := decant.Verify(t.Context(), p.from, p.to, options{})
	require.ErrorIs(t, err, fault.ErrUsage)
	_, err = decant.Status(t.Context(), p.to, options{})
	require.ErrorIs(t, err, fault.ErrUsage)

	_, err = p.through(crashAfter(1, hasWrites)).trySync(options{BatchBytes: 1})
	require.ErrorIs(t, err, errCrash)
	p.insert("b", numbered(1)...)
	result := p.verify(options{Repair: true})
	require.False(t, result.Equal)
	require.Contains(t, result.Collections[0].Skipped, "unfinished")
	require.Contains(t, result.Collections[1].Skipped, "not been copied")
}

func TestAWithheldChangeIsNamedAndMendedBesideTheFollower(t *testing.T) {
	eachPair(t, func(p *pair) {
		p.insert("c", numbered(5)...)
		p.sync(options{})
		p.set("c", "3", `{"v": 1}`)
		var once sync.Once
		p.through(func(batch target.Batch, commit func() error) error {
			if hasWrites(batch) {
				once.Do(func() { batch.Writes[0].Documents = nil })
			}
			return commit()
		}).follow(options{})
		require.Equal(p, []string{"3 changed c.v"}, differences(p.verify(options{})))
		repair := p.verify(options{Repair: true})
		require.True(p, repair.Equal)
		require.EqualValues(p, 1, repair.Collections[0].Repaired)
		p.expectMirrored("c")
		require.True(p, p.status().Stream.Consistent)
	})
}

// churn inserts, changes and deletes documents of c until its result is called.
func (p *pair) churn() (stop func()) {
	ctx, cancel := context.WithCancel(p.Context())
	var writing sync.WaitGroup
	writing.Go(func() {
		c, whole := p.db.Collection("c"), context.WithoutCancel(ctx)
		for i := 0; ctx.Err() == nil; i++ {
			_, err1 := c.UpdateByID(whole, i%50, bson.M{"$inc": bson.M{"v": 1}})
			_, err2 := c.InsertOne(whole, bson.M{"_id": 1000 + i, "v": i})
			_, err3 := c.DeleteOne(whole, bson.M{"_id": 990 + i})
			if err1 != nil || err2 != nil || err3 != nil {
				p.Errorf("churn: %v, %v, %v", err1, err2, err3)
				return
			}
		}
	})
	stop = func() { cancel(); writing.Wait() }
	p.Cleanup(stop)
	return stop
}

func TestVerifyRaisesNoFalseAlarmWhileWritesGoOn(t *testing.T) {
	eachDialect(t, func(p *pair) {
		p.insert("c", numbered(500)...)
		p.follow(options{})
		stop := p.churn()
		for range 5 {
			p.expectEqual(options{BatchBytes: 2000})
		}
		p.sql.Exec(p, `UPDATE c SET v = -1 WHERE _id = 400`)
		require.Equal(p, []string{"400 changed c.v"}, differences(p.verify(options{Repair: true})))
		stop()
		p.await(`SELECT _id, v FROM c`, p.sourceRows("c")...)
	})
}

func TestAFollowerNeverUndoesASyncByKey(t *testing.T) {
	eachDialect(t, func(p *pair) {
		p.insert("c", numbered(2)...)
		p.sync(options{})
		p.set("c", "1", `{"v": 1}`)
		overtake := beforeWrite(1, func() { // the follower has read v = 1
			p.set("c", "1", `{"v": 2}`)
			require.True(p, p.sync(options{IDs: decant.ParseID("1")}).Complete)
			require.False(p, p.status().Stream.Consistent)
		})
		p.through(func(batch target.Batch, commit func() error) error {
			err := overtake(batch, commit)
			if hasWrites(batch) {
				p.expect(`SELECT v FROM c WHERE _id = 1`, "2")
			}
			return err
		}).sync(options{})
		require.True(p, p.status().Stream.Consistent)
	})
}

func TestSyncByKeyTouchesOnlyThoseDocuments(t *testing.T) {
	eachPair(t, func(p *pair) {
		const hex = "0123456789abcdef01234567"
		p.insert("c", `{"_id": {"$oid": "`+hex+`"}, "v": 1}`, `{"_id": {"$oid": "ff23456789abcdef01234567"}, "v": 2}`)
		byKey := options{IDs: decant.ParseID(hex)}
		require.EqualValues(p, 1, p.sync(byKey).Collections[0].Documents)
		p.expect(`SELECT _id, v FROM c`, hex+"|1")

		require.Equal(p, []string{"c copied"}, actions(p.sync(options{})))
		p.remove("c", `{"$exists": true}`)
		p.sync(byKey)
		p.expect(`SELECT v FROM c`, "2")
	})
}

func TestAScanNeverLeavesAnOlderVersionThanASyncByKey(t *testing.T) {
	p := postgresPair(t, standalone(t))
	p.insert("c", numbered(10)...)
	p.through(beforeWrite(3, func() {
		p.set("c", "0", `{"v": 1}`)
		result := p.sync(options{IDs: append(decant.ParseID("0"), decant.ParseID("9")...)})
		require.False(t, result.Complete)
	})).sync(options{BatchBytes: 1})
	p.expectMirrored("c")

	p.through(beforeWrite(1, func() {
		p.set("c", "0", `{"v": 2}`)
		require.True(t, p.sync(options{IDs: decant.ParseID("0")}).Complete)
	})).sync(options{})
	p.expectMirrored("c")
}
