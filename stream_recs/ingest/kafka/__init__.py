"""Talking to Kafka: connecting, making the topics, producing to them and decoding what is fetched from them."""
