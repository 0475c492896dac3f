// The numbers that writers and readers of a recording share. See docs/reference/file-format.md.
#pragma once

#include <stdint.h>

#define FORMAT_MAGIC "\x89QPROF\r\n"
#define FORMAT_MAGIC_BYTES 8u
#define FORMAT_VERSION 2u

// A record refers only to records of its own or a lower type, so pieces that are written in this
// order never refer forward.
typedef enum {
    PIECE_STRINGS,
    PIECE_SETUP,
    PIECE_WARNINGS,
    PIECE_IMAGES,
    PIECE_PAGES,
    PIECE_LOCATIONS,
    PIECE_NAMES,
    PIECE_STACKS,
    PIECE_SAMPLES,
    PIECE_MARKS,
    PIECE_TOTALS,
    PIECE_END,
    PIECE_ALIASES,     // newer than the end, which is still the last piece of a file
    PIECE_OBSTACLES,   // newer than the rest, and written right after the setup
    PIECE_CLOCK,       // likewise
    PIECE_VALUE_TYPES, // likewise
    PIECE_DURATIONS,
    PIECE_SPANS,
    PIECE_CONSOLE,
    PIECE_TYPE_COUNT,
} PieceType;

enum {
    FORMAT_CLOCK_SEES_STOLEN = 1,
    FORMAT_CLOCK_ICOUNT = 2,
    FORMAT_CLOCK_NOMINAL = 4,
    FORMAT_CLOCK_WITHOUT_IDLE = 8,
    FORMAT_CLOCK_STOPS_MACHINE = 16,
    FORMAT_CLOCK_BY_INSTRUCTIONS = 32,
    FORMAT_CLOCK_OFF_CPU = 64,
};

enum {
    FORMAT_PAGE_USER = 1,
    FORMAT_PAGE_PAGED = 2,
    FORMAT_PAGE_FLOATING = 4,
    FORMAT_PAGE_COPY = 8, // the id of an earlier page stands for its bytes
};

// The first number of a sample holds its kind, whether a weight follows, and its vCPU.
enum {
    FORMAT_SAMPLE_KIND_MASK = 7,
    // In place of a kind: the record is no sample, but gives the labels of that vCPU's next ones.
    FORMAT_SAMPLE_LABELS = 7,
    FORMAT_SAMPLE_WEIGHTED = 8,
    FORMAT_SAMPLE_CPU_SHIFT = 4,
};

// The first number of a span holds its kind, and above that its vCPU.
#define FORMAT_SPAN_CPU_SHIFT 3

// In place of a count of labels: this, plus the number of a set that was given before.
#define FORMAT_EARLIER_LABELS 17u

#define FORMAT_MAX_PIECE_BYTES (16u << 20)
#define FORMAT_MAX_STRING_BYTES (1u << 20)
#define FORMAT_MAX_CPUS 65536u
#define FORMAT_MAX_DEPTH 65536u
// About 73 years, so that views can add times without overflow.
#define FORMAT_MAX_TIME_NS (INT64_C(1) << 61)

// A piece grows at most this much when it is decompressed, so a small file stays small in memory.
#define FORMAT_MAX_EXPANSION 32u
