"""Mark a reader's own functions. Each is a black box over arrays, probed by finite differences."""
