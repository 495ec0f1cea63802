package source

// Noted is a source that keeps a note in the target, such as how far it got in listing its collections.
// A note holds no secret and no value of a document.
type Noted interface {
	// Recall hands back the last note, or nil. It begins a run, and so comes before Catalog.
	Recall(note []byte)
	// Note returns what to store. Finished says that every scan reached its end, so that no run will resume this one.
	Note(finished bool) []byte
}
