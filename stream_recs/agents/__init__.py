"""From the topics to the engine: `feed` reads a fetch, the Faust agent in `worker` takes it, `learner` commits it."""
