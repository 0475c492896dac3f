/* The boot arguments. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OPTIONS_USAGE                                                              \
    "regions=list|tree zones=scan|arithmetic hpet=halves|whole journal=poll|wake " \
    "runs=1..1000000 idle=0..1000000"

struct options {
    bool regions_tree;
    bool zones_arithmetic;
    bool hpet_whole;
    bool journal_wake;
    uint64_t runs; /* 0 means for ever. */
    uint64_t idle_ms;
};

/*
 * Sets `options` from the words of `line`, which is cut up in place; a later word overrides an
 * earlier one. Returns the first word that is not understood, or NULL.
 */
const char *options_parse(struct options *options, char *line);
