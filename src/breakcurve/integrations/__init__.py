"""breakcurve inside other tools. Each needs the optional extra of its name."""
