// Builds JSON in the forms that all of qprof's output shares.
#pragma once

#include <glib.h>
#include <json.h>
#include <stdbool.h>
#include <stdint.h>

// Each adds a member to `parent`; with a NULL key, it appends to the array `parent`.
json_object *json_add_object(json_object *parent, const char *key);
json_object *json_add_array(json_object *parent, const char *key);
void json_add_text(json_object *parent, const char *key, const char *text); // NULL gives null
void json_add_count(json_object *parent, const char *key, uint64_t count);
void json_add_id(json_object *parent, const char *key, int64_t id); // below 0 gives null
void json_add_flag(json_object *parent, const char *key, bool flag);
void json_add_real(json_object *parent, const char *key, double value);        // to six decimals
void json_add_address(json_object *parent, const char *key, uint64_t address); // a hex string
void json_add_address_or_null(json_object *parent, const char *key, bool known, uint64_t address);
// An array. `texts` is NULL-ended, or NULL for none.
void json_add_texts(json_object *parent, const char *key, const char *const *texts);

// The value on one line. The text lives as long as the value.
const char *json_text(json_object *value);

// Appends the value and a line feed to `out`, and frees the value.
void json_finish(json_object *root, GString *out);
