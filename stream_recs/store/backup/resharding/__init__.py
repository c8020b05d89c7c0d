"""Shares the state in a dump out among another number of shards. table.py says what becomes of each key."""
