"""Reading lists: the lookup options, the calls to Redis, the results, and lists that are computed on demand."""
