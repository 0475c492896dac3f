#include "annotate/annotation_target.h"

#include <inttypes.h>

#include "base/text.h"
#include "object/demangle.h"
#include "object/synthetic_name.h"
#include "profile/short_name.h"
#include "selection/breakdown.h"
#include "view/display_names.h"

#define MAX_FILE_LOOKUPS 64 // each may read a unit of DWARF

typedef struct {
    char *scope; // the tail of a source's or an image's path; or NULL
    char *name;
    bool has_start;
    uint64_t start;
    bool whole; // the name is not just a part
} Query;

static void query_clear(Query *query)
{
    g_free(query->scope);
    g_free(query->name);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Query, query_clear)

typedef struct {
    Annotator *annotator;
    const Profile *profile;
    const Query *query;
    GArray *targets;
} Search;

static void parse_query(const char *text, Query *query)
{
    // Names hold colons too: in pairs, and in [abi:cxx11].
    size_t length = strcspn(text, ":[<(");
    if (length > 0 && text[length] == ':' && text[length + 1] != ':') {
        query->scope = g_strndup(text, length);
        text += length + 1;
    }
    const char *at = g_strrstr(text, "@0x");
    query->has_start =
        at && g_ascii_string_to_unsigned(at + 3, 16, 0, UINT64_MAX, &query->start, NULL);
    query->name = query->has_start ? g_strndup(text, at - text) : g_strdup(text);
}

static bool name_fits(const Query *query, const char *name)
{
    if (query->whole ? g_str_equal(name, query->name) : strstr(name, query->name) != NULL)
        return true;
    if (!strpbrk(name, "<("))
        return false;
    g_autofree char *brief = short_name(name, (NameDetail){0});
    return query->whole ? g_str_equal(brief, query->name) : strstr(brief, query->name) != NULL;
}

static bool any_name_fits(const Query *query, const char *const *names)
{
    while (names && *names && !name_fits(query, *names))
        names++;
    return names && *names;
}

static bool path_ends_with(const char *path, const char *tail)
{
    return path && g_str_has_suffix(path, tail) &&
           (strlen(path) == strlen(tail) || path[strlen(path) - strlen(tail) - 1] == '/');
}

static bool place_fits(const Query *query, const Profile *profile, const AnnotationTarget *target)
{
    return (!query->has_start || (target->real && target->start == query->start)) &&
           (!query->scope || path_ends_with(target->file, query->scope) ||
            path_ends_with(profile_image_path(profile, target->image), query->scope));
}

static AnnotationTarget *target_at(const GArray *targets, guint index)
{
    return &g_array_index(targets, AnnotationTarget, index);
}

static void target_clear(void *data)
{
    AnnotationTarget *target = data;
    g_free(target->name);
    g_free(target->file);
    g_clear_pointer(&target->hosts, g_array_unref);
}

static void add_recorded_function(const Search *search, uint32_t id, bool real)
{
    const ProfileFunction *function = &search->profile->functions[id];
    AnnotationTarget target = {.name = g_strdup(function->name),
                               .file = g_strdup(function->file),
                               .image = function->image,
                               .function = id,
                               .real = real && !function->bucket,
                               .start = function->start};
    g_array_append_val(search->targets, target);
}

static void add_recorded(const Search *search)
{
    const Profile *profile = search->profile;
    g_autofree bool *real = g_new0(bool, profile->function_count);
    for (uint32_t i = 0; i < profile->location_count; i++)
        real[profile_real_line(&profile->locations[i])->function] = true;
    for (uint32_t i = 0; i < profile->function_count; i++) {
        if (name_fits(search->query, profile->functions[i].name) ||
            any_name_fits(search->query, profile->functions[i].aliases))
            add_recorded_function(search, i, real[i]);
    }
}

static char *file_of_function(Image *image, uint64_t start)
{
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    uint32_t depth = image_name(image, start, &start, frames);
    return depth && frames[depth - 1].file ? text_printable(frames[depth - 1].file) : NULL;
}

// Whether one of the first `count` targets is this function, or stands for its inlined copies.
static bool is_recorded(const Search *search, guint count, Image *image, AnnotationTarget *symbol)
{
    for (guint i = 0; i < count; i++) {
        const AnnotationTarget *known = target_at(search->targets, i);
        if (known->image == symbol->image && known->real && known->start == symbol->start)
            return true;
        if (known->image != symbol->image || known->real || !g_str_equal(known->name, symbol->name))
            continue;
        g_autofree char *file = file_of_function(image, symbol->start);
        if (g_strcmp0(known->file, file) == 0)
            return true;
    }
    return false;
}

static void add_symbols(const Search *search, guint recorded_count, uint32_t index, Image *image)
{
    const SymbolTable *table = image_symbols(image);
    for (size_t i = 0; i < table->count; i++) {
        const Symbol *symbol = &table->symbols[i];
        if (symbol->start != symbol->origin)
            continue;
        const char *const *names = image_symbol_names(image, symbol->start);
        if (!any_name_fits(search->query, names))
            continue;
        AnnotationTarget target = {.name = text_printable(names[0]),
                                   .image = index,
                                   .function = TARGET_NOT_RECORDED,
                                   .real = true,
                                   .start = symbol->start};
        if (is_recorded(search, recorded_count, image, &target)) {
            target_clear(&target);
            continue;
        }
        if (search->query->scope || search->targets->len < recorded_count + MAX_FILE_LOOKUPS) {
            target.file = file_of_function(image, target.start);
            g_free(target.name);
            target.name = text_printable(image_function_name(image, target.start));
        }
        g_array_append_val(search->targets, target);
    }
}

// A function without a symbol is in no list, but its name says where it starts.
static void add_synthetic(const Search *search, guint recorded_count, uint32_t index, Image *image)
{
    const char *plus = strrchr(search->query->name, '+');
    uint64_t start = 0;
    if (!plus || !annotation_target_address(plus + 1, &start))
        return;
    g_autofree char *name = synthetic_name(image_path(image), start);
    AnnotationTarget target = {.name = text_printable(name),
                               .image = index,
                               .function = TARGET_NOT_RECORDED,
                               .real = true,
                               .start = start};
    const Symbol *function =
        g_str_equal(target.name, search->query->name) ? image_find_function(image, start) : NULL;
    if (function && !function->name && function->start == start &&
        !is_recorded(search, recorded_count, image, &target))
        g_array_append_val(search->targets, target);
    else
        target_clear(&target);
}

static void add_inlined_copy(const Search *search, uint32_t image, const SourceFrame *frame,
                             uint64_t host)
{
    g_autofree char *name = text_printable(frame->function);
    g_autofree char *file = frame->file ? text_printable(frame->file) : NULL;
    guint i = 0;
    for (; i < search->targets->len; i++) {
        const AnnotationTarget *known = target_at(search->targets, i);
        if (known->image == image && g_str_equal(known->name, name) &&
            g_strcmp0(known->file, file) == 0)
            break;
    }
    if (i == search->targets->len) {
        AnnotationTarget target = {.name = g_steal_pointer(&name),
                                   .file = g_steal_pointer(&file),
                                   .image = image,
                                   .function = TARGET_NOT_RECORDED,
                                   .hosts = g_array_new(false, false, sizeof host)};
        g_array_append_val(search->targets, target);
    }
    g_array_append_val(target_at(search->targets, i)->hosts, host);
}

static void add_inlined(const Search *search, uint32_t index, Image *image)
{
    g_autofree char *brief = short_name(search->query->name, (NameDetail){0});
    const char *colon = strrchr(brief, ':');
    g_autoptr(GArray) addresses =
        image_find_inlined(image, colon ? colon + 1 : brief, search->query->whole);
    image_prepare_names(image, (const uint64_t *)addresses->data, addresses->len);
    for (guint i = 0; i < addresses->len; i++) {
        SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
        uint64_t host = 0;
        uint32_t depth = image_name(image, g_array_index(addresses, uint64_t, i), &host, frames);
        for (uint32_t j = 0; j + 1 < depth; j++) {
            if (name_fits(search->query, frames[j].function))
                add_inlined_copy(search, index, &frames[j], host);
        }
    }
}

// NULL unless the image ran, and is still there.
static Image *searchable_image(const Search *search, uint32_t index)
{
    return search->profile->images[index].placed
               ? annotator_binary(search->annotator, search->profile, index)->image
               : NULL;
}

static void drop_misplaced(const Search *search)
{
    for (guint i = search->targets->len; i-- > 0;) {
        if (!place_fits(search->query, search->profile, target_at(search->targets, i)))
            g_array_remove_index_fast(search->targets, i);
    }
}

static void search_everywhere(const Search *search)
{
    add_recorded(search);
    guint recorded_count = search->targets->len;
    for (uint32_t i = 0; i < search->profile->image_count; i++) {
        Image *image = searchable_image(search, i);
        if (!image)
            continue;
        add_symbols(search, recorded_count, i, image);
        add_synthetic(search, recorded_count, i, image);
    }
    drop_misplaced(search);
    // Reading all of the DWARF is slow, so it comes last.
    if (search->targets->len > 0)
        return;
    for (uint32_t i = 0; i < search->profile->image_count; i++) {
        Image *image = searchable_image(search, i);
        if (image)
            add_inlined(search, i, image);
    }
    drop_misplaced(search);
}

// `in_file` tells an address as objdump has it from one as the code ran.
static void add_holder(const Search *search, uint64_t address, bool in_file)
{
    const Profile *profile = search->profile;
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const ProfileLocation *location = &profile->locations[i];
        if (in_file ? location->image != PROFILE_NO_IMAGE && location->file_address == address
                    : location->frame.address == address) {
            add_recorded_function(search, profile_real_line(location)->function, true);
            return;
        }
    }
    for (uint32_t i = 0; i < profile->image_count && search->targets->len == 0; i++) {
        Image *image = searchable_image(search, i);
        uint64_t place = in_file ? address : address - profile->images[i].offset;
        const Symbol *symbol = image && code_map_find(image_code_map(image), place)
                                   ? image_find_function(image, place)
                                   : NULL;
        if (!symbol)
            continue;
        g_autofree char *name = symbol->name ? demangle_symbol(symbol->name)
                                             : synthetic_name(image_path(image), symbol->origin);
        Query query = {(char *)profile->images[i].path, name, true, symbol->origin, true};
        search_everywhere(&(Search){search->annotator, profile, &query, search->targets});
    }
}

bool annotation_target_address(const char *text, uint64_t *address)
{
    return g_str_has_prefix(text, "0x") &&
           g_ascii_string_to_unsigned(text + 2, 16, 0, UINT64_MAX, address, NULL);
}

static void add_hottest(const Search *search, const Selection *selection)
{
    g_autoptr(GArray) rows = breakdown_new(selection, BREAKDOWN_FUNCTION, BREAKDOWN_BY_SELF);
    const BreakdownRow *best = NULL;
    for (guint i = 0; i < rows->len; i++) {
        const BreakdownRow *row = &g_array_index(rows, BreakdownRow, i);
        if (row->frame->location && (!best || (best->function->bucket && !row->function->bucket)))
            best = row;
    }
    if (best)
        add_recorded_function(search, best->frame->function, best->some_real);
}

// Credits a stack's weight to each function of a location, once.
static void weigh_location(const ProfileLocation *location, AnnotationTarget **by_function,
                           uint32_t *seen, uint32_t stack, uint64_t weight, bool innermost)
{
    for (uint32_t i = 0; location && i < location->line_count; i++) {
        uint32_t function = location->lines[i].function;
        if (!by_function[function] || seen[function] == stack)
            continue;
        seen[function] = stack;
        by_function[function]->total += weight;
        by_function[function]->self += innermost ? weight : 0;
    }
}

static void weigh_targets(GArray *targets, const Selection *selection)
{
    g_autofree AnnotationTarget **by_function =
        g_new0(AnnotationTarget *, selection->function_count);
    g_autofree uint32_t *seen = g_new0(uint32_t, selection->function_count);
    for (guint i = 0; i < targets->len; i++) {
        if (target_at(targets, i)->function != TARGET_NOT_RECORDED)
            by_function[target_at(targets, i)->function] = target_at(targets, i);
    }
    const SelectionFrame *frames = selection->frames;
    for (uint32_t leaf = SELECTION_ROOT + 1; leaf < selection->frame_count; leaf++) {
        for (uint32_t i = leaf; frames[leaf].self && i != SELECTION_ROOT; i = frames[i].caller)
            weigh_location(frames[i].location, by_function, seen, leaf, frames[leaf].self,
                           i == leaf);
    }
}

static int compare_targets(const void *left, const void *right)
{
    const AnnotationTarget *a = left;
    const AnnotationTarget *b = right;
    if (a->self != b->self)
        return a->self > b->self ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->start > b->start) - (a->start < b->start);
}

GArray *annotation_targets_find(Annotator *annotator, const Selection *selection, const char *text)
{
    g_auto(Query) query = {.whole = true};
    Search search = {annotator, selection->profile, &query,
                     g_array_new(false, false, sizeof(AnnotationTarget))};
    g_array_set_clear_func(search.targets, target_clear);
    uint64_t address;
    if (text && annotation_target_address(text, &address)) {
        add_holder(&search, address, false);
        if (search.targets->len == 0)
            add_holder(&search, address, true);
    } else if (text) {
        parse_query(text, &query);
        if (*query.name)
            search_everywhere(&search);
        query.whole = false;
        if (search.targets->len == 0 && (*query.name || query.scope || query.has_start))
            search_everywhere(&search);
    } else {
        add_hottest(&search, selection);
    }
    weigh_targets(search.targets, selection);
    g_array_sort(search.targets, compare_targets);
    return search.targets;
}

static bool finds_only(const Query *query, const Profile *profile, const GArray *targets,
                       guint index)
{
    for (guint i = 0; i < targets->len; i++) {
        const AnnotationTarget *target = target_at(targets, i);
        if ((place_fits(query, profile, target) && name_fits(query, target->name)) != (i == index))
            return false;
    }
    return true;
}

char *annotation_target_spelling(const Profile *profile, const GArray *targets, guint index)
{
    const AnnotationTarget *target = target_at(targets, index);
    const char *image = profile_image_path(profile, target->image);
    const char *scopes[] = {NULL, target->file ? display_base_name(target->file) : NULL,
                            image ? display_base_name(image) : NULL, target->file, image};
    // Each scope in turn, and then each again with the address.
    Query query = {.name = target->name, .start = target->start, .whole = true};
    for (size_t i = 0; i < G_N_ELEMENTS(scopes) * (1 + target->real); i++) {
        query.scope = (char *)scopes[i % G_N_ELEMENTS(scopes)];
        query.has_start = i >= G_N_ELEMENTS(scopes);
        if (finds_only(&query, profile, targets, index))
            break;
    }
    GString *text = g_string_new(query.scope);
    g_string_append_printf(text, "%s%s", query.scope ? ":" : "", target->name);
    if (query.has_start)
        g_string_append_printf(text, "@0x%" PRIx64, target->start);
    return g_string_free(text, false);
}
