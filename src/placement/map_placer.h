// Does a Placer's work for a file that has symbols but no code bytes. Not thread-safe.
#pragma once

#include "placement/placer.h"

typedef struct MapPlacer MapPlacer;

// Each of these keeps the contract of its namesake in placer.h.
MapPlacer *map_placer_new(const Image *image, const uint64_t *given_offset);
void map_placer_free(MapPlacer *placer);
void map_placer_add_page(MapPlacer *placer, const CodePage *page, GPtrArray *changed);
const PageHit *map_placer_claim(const MapPlacer *placer, const CodePage *page);
const Mapping *map_placer_main_load(const MapPlacer *placer);
char *map_placer_warning(const MapPlacer *placer);
