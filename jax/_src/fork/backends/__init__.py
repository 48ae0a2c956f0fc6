"""Rules that Pallas needs for the primitives of our formulas, and a fallback for jet."""
