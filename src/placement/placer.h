// Works out where one file is loaded, from the pages that ran. Not thread-safe.
#pragma once

#include "placement/placer_method.h"

// Indexes the image, which is borrowed. With a `given_offset`, no other is trusted.
Placer *placer_new(const Image *image, const uint64_t *given_offset);
void placer_free(Placer *placer);

// The page is borrowed. Appends to `changed` the pages that have gained or lost a trusted hit,
// this one included.
void placer_add_page(Placer *placer, const CodePage *page, GPtrArray *changed);

// NULL unless the page belongs to a trusted mapping.
const PageHit *placer_find_hit(const Placer *placer, const CodePage *page);

// The trusted mapping with the most pages, or NULL.
const Mapping *placer_main_mapping(const Placer *placer);

// Whether any page was the file's, in some build and at some offset.
bool placer_saw_its_code(const Placer *placer);

// Why the file names nothing or not all that it should, or NULL. The caller frees it.
// `unnamed` has the CodePages that no file at all names.
char *placer_warning(const Placer *placer, const GPtrArray *unnamed);
