"""Merges and `forget` across shards. store/parcels.py has the messages, and store/outbox.py carries them."""
