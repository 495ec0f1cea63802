package mapping

// Stars is the mask that writes "***" for a value of any type, where Redact would empty or remove it.
const Stars MaskMethod = "stars"

// The words that each setting takes.
var (
	types       = []Type{Text, Bigint, Double, Decimal, Boolean, Timestamp, Date, UUID, Bytes, JSON, ObjectID}
	arrayForms  = []ArrayForm{Joined, Native}
	newFields   = []NewFields{IgnoreFields, KeepFields, AddFields}
	deletes     = []Deletes{RemoveDeleted, MarkDeleted, IgnoreDeleted}
	maskMethods = []MaskMethod{Hash, Redact, Partial, Drop, Stars}
)
