"""A whole comparison: the overview of its pairs, and the curve of any attack."""
