"""The Lua scripts by which Redis does each step of the store at once."""

from covary_service.settings import RETRY_SECONDS
from covary_service.stores.redis_layout import OWNER_SIZE, STAMP_SIZE
from covary_service.stores.stored_unit import HEAD_SIZE

PRESENT_SECONDS = 5  # for which a replica counts as running after its last probe

# Per unit, the keys are its record, its answers and the stream of each item of history. The arguments are: the stamp
# as read; the new record, or only its start if a change follows; the change and its place; a count and that many
# answers to drop; a count and that many answers to add; and a count and that many items, each as its `first`, `expired`
# and `last`, and its data. Last comes the time, by Redis's clock, when the writer gives up: a Redis that was frozen
# must not then apply what was reported as failed. The reply ends with now.
SAVE = f"""
local saved, at, k, time = {{}}, 1, 1, redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local awaited = now < tonumber(ARGV[#ARGV])
while k <= #KEYS do
    local stamp, record = redis.call('GETRANGE', KEYS[k], 0, {STAMP_SIZE - 1}), ARGV[at + 1]
    local drops = at + 4
    local adds = drops + ARGV[drops] + 1
    local stop = adds + 2 * ARGV[adds]
    local items = tonumber(ARGV[stop + 1])
    local writes = awaited and stamp == ARGV[at]
    if writes then
        if ARGV[at + 2] == '' then
            redis.call('SET', KEYS[k], record)
        else
            redis.call('SETRANGE', KEYS[k], ARGV[at + 3], ARGV[at + 2])
            redis.call('SETRANGE', KEYS[k], '0', record)
        end
        if adds > drops + 1 then redis.call('HDEL', KEYS[k + 1], unpack(ARGV, drops + 1, adds - 1)) end
        if stop > adds then
            redis.call('HSET', KEYS[k + 1], unpack(ARGV, adds + 1, stop))
            redis.call('EXPIRE', KEYS[k + 1], {RETRY_SECONDS})
        end
        for i = 1, items do
            local stream, item = KEYS[k + 1 + i], stop + 4 * i - 2
            redis.call('ZREMRANGEBYSCORE', stream, ARGV[item], '+inf')
            redis.call('ZREMRANGEBYSCORE', stream, '-inf', ARGV[item + 1])
            redis.call('ZADD', stream, ARGV[item + 2], ARGV[item + 3])
        end
    end
    -- Our own stamp means that the client library sent this script again after losing the reply.
    saved[#saved + 1] = (writes or stamp == string.sub(record, 1, {STAMP_SIZE})) and 1 or 0
    at, k = stop + 2 + 4 * items, k + 2 + items
end
saved[#saved + 1] = now
return saved
"""
ITEMS = """
local streams = {}
for k = 1, #KEYS do streams[k] = redis.call('ZRANGE', KEYS[k], 0, -1) end
return streams
"""
PUT_LABEL = """
redis.call('ZREMRANGEBYSCORE', KEYS[1], ARGV[1], ARGV[1])
return redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])
"""
HEADS = f"""
local heads = {{}}
for k = 1, #KEYS do heads[k] = redis.call('GETRANGE', KEYS[k], 0, {STAMP_SIZE + HEAD_SIZE - 1}) end
return heads
"""
# A byte for each record: 1 if it still has its stamp. The one argument is those stamps, end to end.
SAME = f"""
local same = {{}}
for k = 1, #KEYS do
    local stamp = string.sub(ARGV[1], {STAMP_SIZE} * (k - 1) + 1, {STAMP_SIZE} * k)
    same[k] = string.char(redis.call('GETRANGE', KEYS[k], 0, {STAMP_SIZE - 1}) == stamp and 1 or 0)
end
return table.concat(same)
"""
# A byte for each record: 1 if it has an owner, and that is neither of the two arguments.
MOVED = f"""
local moved = {{}}
for k = 1, #KEYS do
    local owner = redis.call('GETRANGE', KEYS[k], '0', '{OWNER_SIZE - 1}')
    moved[k] = string.char(owner ~= '' and owner ~= ARGV[1] and owner ~= ARGV[2] and 1 or 0)
end
return table.concat(moved)
"""
# Lists the running replicas, this one included. It writes, since a full or read-only server still answers PING.
PRESENT = f"""
local now = redis.call('TIME')[1]
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - {PRESENT_SECONDS})
return redis.call('ZRANGE', KEYS[1], 0, -1)
"""
