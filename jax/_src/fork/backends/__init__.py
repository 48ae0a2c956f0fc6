"""Rules that Pallas and jet need for the primitives that the fork's formulas use."""
