"""Opens what earlier releases stored, and brings it up to the current format."""
