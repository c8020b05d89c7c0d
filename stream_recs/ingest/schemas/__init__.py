"""Messages that have a schema: in a registry's framing (start with decoder.py), or in Kafka Connect's envelope."""
