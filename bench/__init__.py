"""Measures the product beside its yardsticks, on real Kafka and Redis: `python -m bench LOG...`."""
