package setting

import "slices"

// IsAlternative reports whether key is one of the table's Alternatives.
func (t *Table[C]) IsAlternative(key *Key) bool { return slices.Contains(t.Alternatives, key.Field) }

// Choice looks at what one source gives, which is a C with zeros for all else. If that
// sets exactly one of the Alternatives, it returns that row and those that it clears.
func (t *Table[C]) Choice(given C) (chosen Row[C], cleared []Row[C]) {
	var zero C
	for _, row := range t.Rows {
		switch {
		case !t.IsAlternative(row.Key):
		case row.Get(given).Text == row.Get(zero).Text:
			cleared = append(cleared, row)
		case chosen.Key == nil:
			chosen = row
		default:
			return Row[C]{}, nil // the table's rules refuse two
		}
	}
	if chosen.Key == nil {
		return chosen, nil
	}
	return chosen, cleared
}
