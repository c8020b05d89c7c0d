"""From the topics to the engine. Start with `worker`, the Faust app: it shows the whole flow.

A *fetch* is one request to one broker. A *poll* is what the feed hands on: the messages of many fetches, merged in time
order. A *batch* is the part of a poll that goes into one commit. A partition is *unreadable* once its fetches have
failed for a while, and a worker is *stalled* while it makes no progress at all.
"""
