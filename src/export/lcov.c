// The tracefile of lcov, which genhtml and most services for coverage read.
#include <inttypes.h>

#include "export/export.h"

// A comma would end the name.
static void put_function(FILE *out, const char *tag, uint64_t number, const char *name)
{
    g_autofree char *plain = g_strdelimit(g_strdup(name), ",", ';');
    fprintf(out, "%s:%" PRIu64 ",%s\n", tag, number, plain);
}

static void put_functions(FILE *out, const CoveredFile *file)
{
    unsigned found = 0;
    unsigned hit = 0;
    FOR_EACH_NODE (node, file->functions) {
        const CoveredFunction *function = g_tree_node_value(node);
        if (!function->line)
            continue;
        put_function(out, "FN", function->line, function->name);
        put_function(out, "FNDA", function->entries, function->name);
        found++;
        hit += function->entries > 0;
    }
    fprintf(out, "FNF:%u\nFNH:%u\n", found, hit);
}

static void put_lines(FILE *out, const CoveredFile *file)
{
    unsigned hit = 0;
    FOR_EACH_NODE (node, file->lines) {
        uint64_t count = *(const uint64_t *)g_tree_node_value(node);
        fprintf(out, "DA:%u,%" PRIu64 "\n", GPOINTER_TO_UINT(g_tree_node_key(node)), count);
        hit += count > 0;
    }
    fprintf(out, "LF:%d\nLH:%u\n", g_tree_nnodes(file->lines), hit);
}

static void write_lcov(const Coverage *coverage, FILE *out)
{
    FOR_EACH_NODE (node, coverage->files) {
        const CoveredFile *file = g_tree_node_value(node);
        if (g_tree_nnodes(file->lines) == 0)
            continue;
        fprintf(out, "SF:%s\n", file->path);
        put_functions(out, file);
        put_lines(out, file);
        fputs("end_of_record\n", out);
    }
}

const ExportFormat export_lcov = {.name = "lcov", .write_coverage = write_lcov};
