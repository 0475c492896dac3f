// The two ways to place a file. placer_new() chooses between them.
#pragma once

#include "object/image.h"

// A mapping is stale unless this many pages match for each that suggests another build.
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
    GPtrArray *pages;         // those that match
} Mapping;

// A page that matches the file.
typedef struct {
    const Mapping *mapping;
    uint32_t equal_bytes;
    uint32_t different_bytes;
} PageHit;

// Each function keeps the contract of its namesake in placer.h. `state` is what create() returned.
typedef struct {
    void *(*create)(const Image *image, const uint64_t *given_offset);
    void (*free)(void *state);
    void (*add_page)(void *state, const CodePage *page, GPtrArray *changed);
    const PageHit *(*find_hit)(const void *state, const CodePage *page);
    const Mapping *(*main_mapping)(const void *state);
    bool (*saw_its_code)(const void *state);
    char *(*warning)(const void *state);
} PlacerMethod;

extern const PlacerMethod byte_placer;
extern const PlacerMethod symbol_placer;
