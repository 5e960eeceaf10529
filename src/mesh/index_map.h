/* Numbers 64-bit keys from 0, in the order in which they first come. It is a hash table with linear probing.
 */
#pragma once

#include "base/alloc.h"
#include "base/checksum.h"

typedef struct rf_index_map {
    int32_t *slots; /* a key's number plus 1, or 0 for none */
    uint64_t *keys; /* by their numbers */
    uint64_t slot_count;
    int32_t count;
} rf_index_map;

/* For at most so many different keys. Check the heap for a failure. */
static inline rf_index_map rf_index_map_create(int64_t capacity, rf_heap *heap) {
    rf_index_map map = {.slot_count = (uint64_t)(2 * capacity + 1)};
    map.slots = rf_heap_take(heap, (int64_t)map.slot_count, sizeof *map.slots);
    map.keys = rf_heap_take(heap, capacity, sizeof *map.keys);
    return map;
}

static inline int32_t rf_index_map_number(rf_index_map *map, uint64_t key) {
    uint64_t slot = rf_checksum_word(rf_checksum_word(0, key), 0) % map->slot_count;
    while (map->slots[slot] && map->keys[map->slots[slot] - 1] != key)
        slot = (slot + 1) % map->slot_count;
    if (!map->slots[slot]) {
        map->keys[map->count++] = key;
        map->slots[slot] = map->count;
    }
    return map->slots[slot] - 1;
}
