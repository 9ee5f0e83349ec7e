"""The one `Curve`: its observed part, its optional tail and its bounds."""
