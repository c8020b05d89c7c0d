#!/bin/sh
# Sends events to Kafka with kcat, one to a line: sh produce.sh 127.0.0.1:9092
# Any kind of event may go to any of the input topics.
kcat -P -b "$1" -t "${2:-recs}.clicks" <<'EVENTS'
{"kind": "item", "item": "tent", "title": "Two-Person Tent", "tags": ["camping"]}
{"kind": "item", "item": "stove", "title": "Camp Stove", "tags": ["camping"]}
{"user": "ann", "item": "tent", "kind": "purchase"}
{"user": "ann", "item": "stove", "rating": 4.5}
{"user": "bob", "item": "tent"}
EVENTS
