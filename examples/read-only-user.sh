#!/bin/sh
# Makes the Redis user `front-end`, who can call one namespace's lookups and do nothing else.
# Arguments go to redis-cli: PASSWORD=… sh read-only-user.sh -h 127.0.0.1 -p 6379
# Users are not replicated, so run it on each replica too.
set -eu
namespace=${NAMESPACE:-recs}

printf '>%s' "$PASSWORD" | redis-cli -e "$@" -x ACL SETUSER front-end reset on \
    "%R~$namespace" "%R~$namespace:read:*" \
    +fcall_ro +hget +hmget +zrange +zcard +time +ping +select
