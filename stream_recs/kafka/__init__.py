"""Talking to Kafka: connecting, making the topics and producing to them."""
