// A function's source and instructions, interleaved, with their samples.
// Every string here is fit to print, holds no tab, and lives with the struct that holds it.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ANNOTATION_NONE UINT32_MAX

typedef enum {
    ANNOTATION_HEADING,     // text: the function whose code follows, where there are several parts
    ANNOTATION_GAP,         // code is left out, or is not known
    ANNOTATION_INLINED,     // text: an inlined function, whose rows follow one level deeper
    ANNOTATION_SOURCE,      // text: the line; NULL if its file cannot be read
    ANNOTATION_INSTRUCTION, // text: its disassembly; NULL if its bytes are not known
} AnnotationRowKind;

typedef struct {
    AnnotationRowKind kind;
    uint32_t depth; // of inlining; 0 in the function's own body
    const char *text;
    const char *file;      // of a source row or an instruction; NULL if unknown
    uint32_t line;         // 0 if unknown
    uint64_t address;      // of an instruction, as it ran
    uint64_t file_address; // in its image; the same if it has none
    // A row that is no instruction has the sum over the instructions that it heads.
    uint64_t self;
    uint64_t calls;      // the weight under a call, or under a trap that was taken here
    uint32_t parent;     // the row that heads it, or ANNOTATION_NONE
    uint32_t line_index; // of a source row, among the annotation's lines; else ANNOTATION_NONE
    bool names_target;   // the text of an instruction says where it jumps or calls to
} AnnotationRow;

// Where the samples at one of the profile's locations count.
typedef struct {
    uint32_t location;
    uint32_t row;
} AnnotationPlace;

// A source line, with all of its instructions wherever they lie, inlined ones included.
typedef struct {
    const char *file;
    uint32_t line;
    const char *text; // NULL if its file cannot be read
    uint64_t self;
    uint64_t calls;
} AnnotationLine;

typedef struct {
    const char *name;    // in full
    const char *file;    // NULL if unknown
    const char *image;   // NULL for a bucket, such as [unknown]
    uint64_t self;       // with the code that was inlined into it
    uint64_t total;      // with its callees. A sample counts once, here and in each row's `calls`
    GArray *rows;        // of AnnotationRow, by address
    GArray *lines;       // of AnnotationLine, by file and line
    GArray *places;      // of AnnotationPlace, by location
    GPtrArray *warnings; // sentences: a binary or a source has changed, or is missing
    const char *note;    // how to read the weights, or NULL
    GStringChunk *strings;
} Annotation;
