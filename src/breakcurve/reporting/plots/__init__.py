"""One description of a plot (`model`, built with `axes` and `traces`), and the two ways to draw it."""
