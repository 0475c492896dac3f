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

typedef struct PlacerMethod PlacerMethod;

// A method's own struct begins with this.
typedef struct {
    const PlacerMethod *method;
    const Image *image;
    bool offset_given;
    uint64_t expected_offset; // the given one, else 0
    GPtrArray *mappings;      // owns every Mapping, of every space
} Placer;

// Each function keeps the contract of its namesake in placer.h. `state` is what create() returned,
// which begins with `base`. The mappings are the method's to make and to free.
struct PlacerMethod {
    void *(*create)(Placer base);
    void (*free)(void *state);
    void (*add_page)(void *state, const CodePage *page, GPtrArray *changed);
    const PageHit *(*find_hit)(const void *state, const CodePage *page);
    bool (*saw_its_code)(const void *state);
    char *(*warning)(const void *state, const GPtrArray *unnamed);
};

// Of the mappings that are trusted, or of those that are not, the one with the most pages; or NULL.
static inline const Mapping *largest_mapping(const Placer *placer, bool trusted)
{
    const Mapping *largest = NULL;
    for (unsigned i = 0; i < placer->mappings->len; i++) {
        const Mapping *mapping = placer->mappings->pdata[i];
        // A tie goes to the later one, which outlasts an early boot mapping.
        if (mapping->trusted == trusted &&
            (!largest || mapping->matching_pages >= largest->matching_pages))
            largest = mapping;
    }
    return largest;
}

extern const PlacerMethod byte_placer;
extern const PlacerMethod symbol_placer;
