"""What comes in: events and their kinds, batches, files, and the clients of Kafka."""
