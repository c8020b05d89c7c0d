#!/bin/sh
# Makes the Redis user `front-end`, who can call one namespace's lookups and do nothing else.
# Arguments go to redis-cli: PASSWORD=… sh read-only-user.sh -h 127.0.0.1 -p 6379
# Users are not replicated, so run it on each replica too. For a cluster, run it on every node, with CLUSTER=yes.
set -eu
namespace=${NAMESPACE:-recs}
for_a_cluster=
[ "${CLUSTER:-}" != yes ] || for_a_cluster="+cluster|slots +command +readonly +asking +exists"

printf '>%s' "$PASSWORD" | redis-cli -e "$@" -x ACL SETUSER front-end reset on \
    "%R~$namespace" "%R~$namespace:read:*" \
    +fcall_ro +hget +hmget +zrange +zcard +time +ping +select $for_a_cluster
