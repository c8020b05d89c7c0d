"""From the topics to the engine: `feed` reads a fetch, the Faust agent in `worker` takes it, `learner` commits it.

Behind the feed, `fetcher` keeps a request out to each leader, and `cluster` follows what the brokers say of the topics.
"""
