"""Each module times what grows with one kind of input."""
