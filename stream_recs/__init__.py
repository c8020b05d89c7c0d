"""A streaming recommender: Kafka in, Redis out, no tuning."""
