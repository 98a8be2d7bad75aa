// Package deploy stops a real service under load, with a real signal and a real database.
package deploy
