#!/bin/sh
# Posts events and reads lists over HTTP: sh curl.sh http://127.0.0.1:8000
set -eu
server=${1:-http://127.0.0.1:8000}

api() {
    path=$1
    shift
    curl --silent --show-error --fail-with-body --write-out '\n' \
        --header "Authorization: Bearer ${STREAM_RECS_API_KEY:-}" "$@" "$server/v1/$path"
}

api events --header 'Content-Type: application/json' --data '[
    {"kind": "item", "item": "tent", "title": "Two-Person Tent", "tags": ["camping"]},
    {"kind": "item", "item": "stove", "title": "Camp Stove", "tags": ["camping"]},
    {"user": "ann", "item": "tent", "kind": "purchase"},
    {"user": "ann", "item": "stove", "rating": 4.5},
    {"user": "bob", "item": "tent"}
]'

api 'users/bob/recommendations?n=5' # for you
api 'items/tent/similar?n=5'        # because you viewed
api 'basket?items=tent&n=5'         # goes with this basket
api 'trending?tags=camping&n=5'
