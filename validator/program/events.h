/* Events are written field by field, in Borsh, as tests/data/idl.json lays them out. */
#pragma once
#include "table.h"

typedef struct {
  u64 size;
  u8 bytes[184];
} Event;

APART void put_bytes(Event *event, const void *bytes, u64 size) {
  sol_memcpy_(event->bytes + event->size, bytes, size);
  event->size += size;
}

APART void put_number(Event *event, u64 value, u64 size) { put_bytes(event, &value, size); }

#define put_hash(event, hash) put_bytes(event, hash, sizeof(Hash))
#define put(event, type, value) put_number(event, value, sizeof(type))

/* Anchor's discriminator is the start of the hash of "event:" and the name. */
APART void begin_event(Event *event, const char *text, u64 length) {
  Slice name = {text, length};
  sol_sha256(&name, 1, (Hash *)event->bytes);
  event->size = 8;
  put(event, u8, EVENT_VERSION);
}

#define BEGIN(event, name) begin_event(event, "event:" name, sizeof("event:" name) - 1)
