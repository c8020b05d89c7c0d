"""Commits batches, refreshes the lists and maintains the stored state. Every way in goes through `engine.Engine`."""
