package mysql

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	driver "github.com/go-sql-driver/mysql"

	"github.com/decant/decant/internal/row"
	"github.com/decant/decant/internal/sqlstore"
)

// load inserts rows with LOAD DATA, which turns errors into warnings and carries on. So any warning is a failure.
func (tx *transaction) load(ctx context.Context, t *sqlstore.Table, rows *row.Buffer) error {
	data, name := appendLines(make([]byte, 0, len(rows.Data)*3/2), t.Columns, rows), fmt.Sprintf("decant-%p", tx)
	driver.RegisterReaderHandler(name, func() io.Reader { return bytes.NewReader(data) })
	defer driver.DeregisterReaderHandler(name)

	loaded, err := tx.Exec(ctx, "LOAD DATA LOCAL INFILE 'Reader::"+name+"' INTO TABLE "+tx.table(t)+" CHARACTER SET utf8mb4 "+loadColumns(t.Columns))
	if err != nil {
		return err
	}
	warnings, err := sqlstore.Texts(ctx, tx, 3, "SHOW WARNINGS LIMIT 1")
	switch {
	case err != nil:
		return err
	case warnings != nil && number(warnings[0][1]) != errDuplicate:
		return invalidValue(uint16(number(warnings[0][1])))
	case warnings != nil || loaded != int64(rows.Len()):
		return sqlstore.Duplicate("a unique index of the table")
	}
	return nil
}

// loadColumns lists the columns of the lines. Binary data is in hex, since the lines are text.
func loadColumns(columns []sqlstore.Column) string {
	var fields, decoded []string
	for i, c := range columns {
		field := sqlstore.Quote(c.Name)
		if c.Kind == row.Bytes {
			decoded, field = append(decoded, fmt.Sprintf("%s = UNHEX(@hex%d)", field, i)), fmt.Sprintf("@hex%d", i)
		}
		fields = append(fields, field)
	}
	if decoded == nil {
		return "(" + strings.Join(fields, ", ") + ")"
	}
	return "(" + strings.Join(fields, ", ") + ") SET " + strings.Join(decoded, ", ")
}

func appendLines(dst []byte, columns []sqlstore.Column, rows *row.Buffer) []byte {
	for r := range rows.All() {
		for i := range columns {
			var cell []byte
			switch cell, r = r.Next(); {
			case cell == nil:
				dst = append(dst, `\N`...)
			case columns[i].Kind == row.Bytes:
				dst = hex.AppendEncode(dst, cell)
			default:
				dst = appendValue(dst, columns[i].Kind, cell)
			}
			dst = append(dst, '\t')
		}
		dst[len(dst)-1] = '\n'
	}
	return dst
}
