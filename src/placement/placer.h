// Works out where one file is loaded, from the pages that ran. Not thread-safe.
#pragma once

#include "object/image.h"

// A load is stale unless this many pages match for each that speaks of another build.
#define MATCHES_PER_DOUBT 16

// The file at one offset in one address space.
typedef struct {
    uint64_t offset;
    uint64_t space;
    uint32_t matching_pages;
    uint32_t other_build_pages;
    uint32_t rewritten_pages; // that differ too much to be named, though nothing in them has moved
    bool stale;               // too many pages say that another build runs here
    bool trusted;             // its pages get names
    GPtrArray *pages;         // those that it claims
} Mapping;

// A page that matches the file.
typedef struct {
    const Mapping *load;
    uint32_t equal_bytes;
    uint32_t different_bytes;
} PageHit;

typedef struct Placer Placer;

// Indexes the image, which is borrowed. With a `given_offset`, no other is trusted.
Placer *placer_new(const Image *image, const uint64_t *given_offset);
void placer_free(Placer *placer);

// The page is borrowed. Appends to `changed` the pages that have gained or lost a trusted claim,
// this one included.
void placer_add_page(Placer *placer, const CodePage *page, GPtrArray *changed);

// NULL unless the page belongs to a trusted load.
const PageHit *placer_claim(const Placer *placer, const CodePage *page);

// The trusted load with the most pages, or NULL.
const Mapping *placer_main_load(const Placer *placer);

// Whether any page was the file's, in some build and at some offset.
bool placer_saw_its_code(const Placer *placer);

// Why the file names nothing or not all that it should, or NULL. The caller frees it.
char *placer_warning(const Placer *placer);
