"""A namespace to one portable file, and back. Keys are copied by their Redis type, whatever they hold.

Only resharding/ looks inside them, for a restore that changes the number of shards.
"""
