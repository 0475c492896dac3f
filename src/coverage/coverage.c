#include "coverage/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "base/compare.h"
#include "base/text.h"
#include "profile/numbering.h"
#include "profile/warnings.h"

typedef struct {
    uint64_t address; // in the image; first, to be sorted by
    uint64_t count;
} Place;

// A function's code may stand in several copies: its own, clones, and one for each inlined call.
// A site is a line within one copy. Its count is that of its busiest instruction.
typedef struct {
    Coverage *coverage;
    SourceFiles *sources;
    Image *image;
    const char *image_path;
    GHashTable *files; // by the address of the image's string for the path
    Numbering *copies; // by the site that calls it, or else its start; and the function
    Numbering *sites;  // by copy and line. The value says that the line itself has code there
} Builder;

static int compare_texts(gconstpointer left, gconstpointer right, gpointer unused)
{
    return g_strcmp0(left, right);
}

static int compare_numbers(gconstpointer left, gconstpointer right, gpointer unused)
{
    return (left > right) - (left < right);
}

static void function_free(gpointer data)
{
    CoveredFunction *function = data;
    g_free(function->name);
    g_free(function);
}

static void file_free(gpointer data)
{
    CoveredFile *file = data;
    g_free(file->path);
    g_tree_unref(file->lines);
    g_tree_unref(file->functions);
    g_free(file);
}

void coverage_free(Coverage *coverage)
{
    if (!coverage)
        return;
    g_tree_unref(coverage->files);
    g_ptr_array_unref(coverage->warnings);
    g_free(coverage);
}

static CoveredFile *file_of(Builder *builder, const SourceFrame *frame)
{
    CoveredFile *file = g_hash_table_lookup(builder->files, frame->file);
    if (file)
        return file;
    const SourceFile *found = frame->file ? source_files_get(builder->sources, frame->file) : NULL;
    g_autofree char *path = frame->file ? text_printable(found ? found->path : frame->file) : NULL;
    file = g_tree_lookup(builder->coverage->files, path);
    if (!file) {
        file = g_new(CoveredFile, 1);
        *file = (CoveredFile){g_steal_pointer(&path),
                              g_tree_new_full(compare_numbers, NULL, NULL, g_free),
                              g_tree_new_full(compare_texts, NULL, g_free, function_free)};
        g_tree_insert(builder->coverage->files, file->path, file);
    }
    g_hash_table_insert(builder->files, (gpointer)frame->file, file);
    return file;
}

// NULL for code that has no line.
static uint64_t *line_of(Builder *builder, const SourceFrame *frame)
{
    if (!frame->file || !frame->line)
        return NULL;
    GTree *lines = file_of(builder, frame)->lines;
    uint64_t *count = g_tree_lookup(lines, GUINT_TO_POINTER(frame->line));
    if (!count) {
        count = g_new0(uint64_t, 1);
        g_tree_insert(lines, GUINT_TO_POINTER(frame->line), count);
    }
    return count;
}

// Without a source file, only `start` tells static functions of one name apart.
static CoveredFunction *function_of(Builder *builder, const SourceFrame *frame, uint64_t start)
{
    GTree *functions = file_of(builder, frame)->functions;
    g_autofree char *unique = frame->file ? NULL
                                          : g_strdup_printf("%s %s %" PRIx64, frame->function,
                                                            builder->image_path, start);
    const char *key = unique ? unique : frame->function;
    CoveredFunction *function = g_tree_lookup(functions, key);
    if (!function) {
        function = g_new(CoveredFunction, 1);
        *function = (CoveredFunction){text_printable(frame->function), builder->image_path};
        g_tree_insert(functions, g_strdup(key), function);
    }
    if (frame->line && (!function->line || frame->line < function->line))
        function->line = frame->line;
    return function;
}

// The start decides a real function's file, as its other lines may be included from elsewhere.
static CoveredFunction *real_function_at(Builder *builder, uint64_t start)
{
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint32_t depth = image_name(builder->image, start, &start, frames);
    return depth ? function_of(builder, &frames[depth - 1], start) : NULL;
}

// Returns the site. A line that only calls an inlined function counts as that function's entry.
static uint32_t count_site(Builder *builder, uint32_t copy, uint64_t *line, uint64_t count,
                           bool is_own)
{
    bool added;
    Numbered *site = numbering_get(builder->sites, (Key){{copy, (uintptr_t)line}}, &added);
    uint64_t before = site->weight;
    if (added || (is_own && (!site->value || count > before)))
        site->weight = count;
    site->value |= is_own;
    if (line)
        *line += site->weight - before;
    return site->number;
}

// Callers enter a function, or a clone that is specialized for them. Its other pieces are entered
// from within.
static bool is_entry(const Symbol *symbol, uint64_t address)
{
    if (address != symbol->function_start)
        return false;
    return address == symbol->origin ||
           (symbol->name && !strstr(symbol->name, ".cold") && !strstr(symbol->name, ".part") &&
            (strstr(symbol->name, ".constprop") || strstr(symbol->name, ".isra")));
}

static void add_place(Builder *builder, const Place *place, CoveredFunction *real,
                      const SourceFrame *frames, uint32_t depth)
{
    const Symbol *symbol = image_find_function(builder->image, place->address);
    Key copy_key = {{symbol->function_start}};
    for (uint32_t i = depth; i-- > 0;) {
        bool inlined = i + 1 < depth;
        uint64_t *line = line_of(builder, &frames[i]);
        CoveredFunction *function = inlined ? function_of(builder, &frames[i], 0) : real;
        if (!place->count)
            continue;
        bool added;
        copy_key.parts[2] = (uintptr_t)function;
        uint32_t copy = numbering_get(builder->copies, copy_key, &added)->number;
        if (inlined ? added : is_entry(symbol, place->address))
            function->entries += place->count;
        copy_key = (Key){{0, count_site(builder, copy, line, place->count, i == 0) + 1}};
    }
}

// `places` has the instructions that ran. It gains a place for all other code.
static void add_image(Builder *builder, GArray *places)
{
    g_autoptr(GArray) lines = image_list_lines(builder->image);
    if (lines->len == 0)
        warnings_add(builder->coverage->warnings, "%s has no line numbers; build it with -g",
                     builder->image_path);
    for (guint i = 0; i < lines->len; i++)
        g_array_append_val(places, ((Place){g_array_index(lines, uint64_t, i)}));
    const SymbolTable *symbols = image_symbols(builder->image);
    for (size_t i = 0; i < symbols->count; i++)
        g_array_append_val(places, ((Place){symbols->symbols[i].start}));
    g_array_sort(places, compare_leading_u64);

    CoveredFunction *real = NULL;
    uint64_t real_start = 0;
    g_autoptr(GHashTable) ran = g_hash_table_new(NULL, NULL);
    const Place *end = (Place *)places->data + places->len;
    for (const Place *next = (Place *)places->data; next < end;) {
        Place place = {next->address};
        for (; next < end && next->address == place.address; next++)
            place.count += next->count;
        SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
        uint64_t start;
        uint32_t depth = image_name(builder->image, place.address, &start, frames);
        if (depth && (!real || start != real_start)) {
            real = real_function_at(builder, start);
            real_start = start;
        }
        if (!depth || !real)
            continue;
        add_place(builder, &place, real, frames, depth);
        if (place.count)
            g_hash_table_add(ran, real);
    }
    // These were entered before counting began, or past their first instruction.
    GHashTableIter each;
    g_hash_table_iter_init(&each, ran);
    for (gpointer function; g_hash_table_iter_next(&each, &function, NULL);)
        ((CoveredFunction *)function)->entries = MAX(((CoveredFunction *)function)->entries, 1);
}

// The selected weight of each of the profile's locations.
static uint64_t *count_locations(const Selection *selection)
{
    const Profile *profile = selection->profile;
    uint64_t *counts = g_new0(uint64_t, profile->location_count + 1);
    for (size_t i = 0; i < profile->sample_count; i++) {
        uint32_t stack = profile->samples[i].stack;
        if (selection->sample_frames[i] != SELECTION_ROOT && stack != PROFILE_EMPTY_STACK)
            counts[profile->stacks[stack].location] += profile_weight(profile, i);
    }
    return counts;
}

static GArray *places_in(const Profile *profile, uint32_t image, const uint64_t *counts)
{
    GArray *places = g_array_new(false, false, sizeof(Place));
    for (uint32_t i = 0; i < profile->location_count; i++) {
        if (counts[i] && profile->locations[i].image == image)
            g_array_append_val(places, ((Place){profile->locations[i].file_address, counts[i]}));
    }
    return places;
}

// Only code of the same privilege may be a part of the files, so a kernel's programs are no matter.
static void warn_of_unmatched(Coverage *coverage, const Profile *profile, const uint64_t *counts)
{
    uint64_t sums[2][2] = {{0}}; // by whether it is user code, and whether it is matched
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        sums[!!(location->frame.flags & FRAME_USER)][location->image != PROFILE_NO_IMAGE] +=
            counts[i];
    }
    uint64_t unmatched = (sums[0][1] ? sums[0][0] : 0) + (sums[1][1] ? sums[1][0] : 0);
    if (unmatched)
        warnings_add(coverage->warnings,
                     "%" PRIu64 " instructions ran in code that no file matches, such as firmware; "
                     "any that is a patched or moved part of a file counts as not run",
                     unmatched);
}

Coverage *coverage_new(const Selection *selection, Annotator *annotator, GError **error)
{
    const Profile *profile = selection->profile;
    if (!profile_counts_instructions(profile)) {
        error_set(error, ERROR_USAGE,
                  "%s has samples, which cannot show that code never ran; record with "
                  "-e instructions",
                  profile->path);
        return NULL;
    }
    g_autoptr(Coverage) coverage = g_new(Coverage, 1);
    *coverage = (Coverage){g_tree_new_full(compare_texts, NULL, NULL, file_free),
                           g_ptr_array_new_with_free_func(g_free)};
    g_autofree uint64_t *counts = count_locations(selection);
    for (uint32_t image = 0; image < profile->image_count; image++) {
        g_autoptr(GArray) places = places_in(profile, image, counts);
        const Binary *binary = places->len ? annotator_binary(annotator, profile, image) : NULL;
        if (binary && !binary->image)
            warnings_add(coverage->warnings, "%s; give the build that ran with -k FILE",
                         binary->trouble);
        if (!binary || !binary->image)
            continue;
        g_autoptr(GHashTable) files = g_hash_table_new(NULL, NULL);
        g_autoptr(Numbering) copies = numbering_new();
        g_autoptr(Numbering) sites = numbering_new();
        add_image(&(Builder){coverage, annotator_sources(annotator), binary->image,
                             profile->images[image].path, files, copies, sites},
                  places);
    }
    if (g_tree_nnodes(coverage->files) == 0) {
        error_set(error, ERROR_FAILED, "%s",
                  coverage->warnings->len
                      ? (const char *)coverage->warnings->pdata[0]
                      : "no selected instruction lies in a known file; give one with -k FILE");
        return NULL;
    }
    warn_of_unmatched(coverage, profile, counts);
    return g_steal_pointer(&coverage);
}
