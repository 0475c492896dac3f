// Which lines and functions ran, and how often: exact instruction counts, laid over all the code of
// the files that ran. docs/reference/counting.md defines the counts.
#pragma once

#include "annotate/annotator.h"

typedef struct {
    char *name;
    const char *image; // the path of the first that holds it
    uint32_t line;     // 0 if unknown
    uint64_t entries;  // 0 only if none of its code ran
} CoveredFunction;

typedef struct {
    char *path;       // NULL for the functions whose source is unknown
    GTree *lines;     // from a line's number to its count, a uint64_t *
    GTree *functions; // of CoveredFunction, by name
} CoveredFile;

// Every string is fit to print.
typedef struct {
    GTree *files;        // of CoveredFile, by path
    GPtrArray *warnings; // of strings: what is left out, and why
} Coverage;

// Fails unless instructions were counted, and some file that ran can be read. The profile must
// outlive the result.
Coverage *coverage_new(const Selection *selection, Annotator *annotator, GError **error);
void coverage_free(Coverage *coverage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Coverage, coverage_free)

#define FOR_EACH_NODE(node, tree) \
    for (GTreeNode * (node) = g_tree_node_first(tree); (node); (node) = g_tree_node_next(node))
