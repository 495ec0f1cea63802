// Command query prints the result of one SQL statement on a SQLite file, for machines that lack the sqlite3 shell.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"
	"text/tabwriter"

	_ "github.com/ncruces/go-sqlite3/driver"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: query FILE.db SQL")
	}
	if err := query(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func query(file, statement string) error {
	db, err := sql.Open("sqlite3", file)
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := db.Query(statement)
	if err != nil {
		return err
	}
	defer rows.Close()
	return printRows(rows)
}

func printRows(rows *sql.Rows) error {
	cells, err := rows.Columns()
	if err != nil {
		return err
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer out.Flush()
	if len(cells) > 0 {
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	values := make([]any, len(cells))
	for i := range values {
		values[i] = &sql.NullString{}
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return err
		}
		for i, value := range values {
			cells[i] = value.(*sql.NullString).String
		}
		fmt.Fprintln(out, strings.Join(cells, "\t"))
	}
	return rows.Err()
}
