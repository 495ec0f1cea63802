package purrito

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/decant/decant/mapping"
)

// sqlTypes lists PostgreSQL's names for each type. Those before the bar are what decant would create anyway.
var sqlTypes = map[mapping.Type]string{
	mapping.Text:      "text|",
	mapping.Bigint:    "bigint,int8|integer,int,int4,smallint,int2,serial,bigserial,smallserial",
	mapping.Double:    "double precision,float8,float|real,float4,double",
	mapping.Decimal:   "numeric,decimal|dec",
	mapping.Boolean:   "boolean,bool|",
	mapping.Timestamp: "timestamptz,timestamp with time zone|timestamp,timestamp without time zone",
	mapping.Date:      "date|",
	mapping.UUID:      "uuid|",
	mapping.Bytes:     "bytea|",
	mapping.JSON:      "jsonb|json",
}

var (
	arraySuffix  = regexp.MustCompile(`(?i)( array( ?\[\d*\])?|( ?\[\d*\])+)$`)
	typeModifier = regexp.MustCompile(` ?\([^)]*\)`)
)

// typed returns a column of the type that a map names. Any type that it does not know is filled with text.
func typed(sqlType string) mapping.Column {
	sqlType = strings.ToUpper(strings.Join(strings.Fields(sqlType), " ")) // so that a new spelling is no new type
	item := strings.ToLower(arraySuffix.ReplaceAllString(sqlType, ""))
	c := mapping.Column{SQLType: sqlType}
	if len(item) < len(sqlType) {
		c.Array = mapping.Native
	}
	for t, names := range sqlTypes {
		own, others, _ := strings.Cut(names, "|")
		if listed(own+","+others, typeModifier.ReplaceAllString(item, "")) {
			c.Type = t
		}
		if listed(own, item) {
			c.SQLType = ""
		}
	}
	c.Type = cmp.Or(c.Type, mapping.Text)
	c.Loose = c.Type == mapping.JSON || c.Type == mapping.Text && c.Array == ""
	return c
}

func listed(names, name string) bool {
	return name != "" && strings.Contains(","+names+",", ","+name+",")
}
