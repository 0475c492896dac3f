// As much of protocol buffers as pprof needs.
#pragma once

#include <glib.h>
#include <stdint.h>

// Each appends to a message.
void proto_varint(GString *message, uint64_t value);
void proto_number(GString *message, unsigned field, uint64_t value);
void proto_bytes(GString *message, unsigned field, const char *bytes, size_t size);
// Empties `inner`, for its next use.
void proto_nest(GString *message, unsigned field, GString *inner);
