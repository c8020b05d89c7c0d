"""One file a model: arrays in, arrays out, no I/O."""
