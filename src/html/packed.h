// Columns of numbers in the compact form that web/data.d.ts calls Packed.
#pragma once

#include "view/json_writer.h"

// Values above 2^53 are rounded, as every number in JavaScript is.
void packed_add(json_object *parent, const char *key, const uint64_t *values, size_t count);
