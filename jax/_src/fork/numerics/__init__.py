"""Special functions, distributions and elementwise functions that are right at their edges."""
