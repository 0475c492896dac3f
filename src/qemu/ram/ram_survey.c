#include "qemu/ram/ram_survey.h"

#include <inttypes.h>

#include "qemu/ram/ram_blocks.h"

struct RamSurvey {
    MonitorCall ask;
    void *context;
    pid_t pid;
    char *machine_ram;
    GArray *ranges;    // those that the map was made from, or NULL
    GArray *blocks;    // NULL until some RAM is off the bus
    char *blocks_text; // what they were made from
};

// One making of the map.
typedef struct {
    RamSurvey *survey;
    const Mtree *tree;
    RamMap map;
    bool has_blocks;
    bool moved; // the guest has moved something since the tree was listed
} Round;

RamSurvey *ram_survey_new(MonitorCall ask, void *context, pid_t pid, const char *machine_ram)
{
    RamSurvey *survey = g_new(RamSurvey, 1);
    *survey = (RamSurvey){ask, context, pid, g_strdup(machine_ram)};
    return survey;
}

void ram_survey_free(RamSurvey *survey)
{
    if (!survey)
        return;
    g_clear_pointer(&survey->ranges, g_array_unref);
    g_clear_pointer(&survey->blocks, g_array_unref);
    g_free(survey->blocks_text);
    g_free(survey->machine_ram);
    g_free(survey);
}

// A backend's region is named by its id, or on old machine types by its whole path.
static bool is_machine_ram(const char *name, const char *machine_ram)
{
    const char *slash = strrchr(machine_ram, '/');
    return slash && (g_str_equal(name, machine_ram) || g_str_equal(name, slash + 1));
}

static void add_region(Round *round, const MtreeRange *range, uint64_t host)
{
    bool permanent = host && is_machine_ram(range->name, round->survey->machine_ram);
    ram_map_add(&round->map, (RamRegion){range->start, range->size, host, permanent, !range->on_bus,
                                         range->hidden_from});
}

static bool add_on_bus(Round *round, const MtreeRange *range, GError **error)
{
    g_autofree char *line = g_strdup_printf("gpa2hva 0x%" PRIx64, range->start);
    g_autofree char *reply = round->survey->ask(round->survey->context, line, error);
    // A device behind a read-only alias is listed as ROM.
    if (!reply || strstr(reply, "is not RAM"))
        return reply != NULL;

    // "Host virtual address for 0x0 (pc.ram) is 0x7f03a3e00000"
    const char *name = strchr(reply, '(');
    const char *name_end = name ? g_strrstr(name, ") is 0x") : NULL;
    g_autofree char *found = name_end ? g_strndup(name + 1, (gsize)(name_end - name - 1)) : NULL;
    if (strstr(reply, "No memory is mapped") ||
        (found && strncmp(found, range->name, sizeof range->name - 1) != 0))
        round->moved = true;
    else
        add_region(round, range,
                   found ? g_ascii_strtoull(name_end + strlen(") is "), NULL, 16) : 0);
    return true;
}

static bool list_blocks(Round *round, GError **error)
{
    RamSurvey *survey = round->survey;
    g_autofree char *text = survey->ask(survey->context, RAM_BLOCKS_COMMAND, error);
    round->has_blocks = text != NULL;
    if (text && g_strcmp0(text, survey->blocks_text) != 0) {
        g_clear_pointer(&survey->blocks, g_array_unref);
        survey->blocks = ram_blocks_parse(text);
        ram_blocks_search(survey->blocks, survey->pid, &round->map);
        g_free(survey->blocks_text);
        survey->blocks_text = g_steal_pointer(&text);
    }
    return round->has_blocks;
}

static bool add_off_bus(Round *round, const MtreeRange *range, GError **error)
{
    if (!round->has_blocks && !list_blocks(round, error))
        return false;
    add_region(round, range, ram_blocks_locate(round->survey->blocks, range));
    return true;
}

static bool add_behind(Round *round, const MtreeRange *controller, GError **error)
{
    if (!controller->owner[0])
        return true;
    g_autofree char *line = g_strdup_printf("qom-get %s downstream", controller->owner);
    g_autofree char *reply = round->survey->ask(round->survey->context, line, error);
    if (!reply)
        return false;
    g_autoptr(GArray) ranges = mtree_ranges_behind(round->tree, controller, reply);
    for (guint i = 0; i < ranges->len; i++) {
        if (!add_off_bus(round, &g_array_index(ranges, MtreeRange, i), error))
            return false;
    }
    return true;
}

// The bus's RAM comes first, so that a search for the rest can pass over it.
static bool add_ranges(Round *round, const GArray *ranges, GError **error)
{
    bool fine = true;
    for (guint i = 0; fine && i < ranges->len; i++) {
        const MtreeRange *range = &g_array_index(ranges, MtreeRange, i);
        if (range->on_bus && !range->controller)
            fine = add_on_bus(round, range, error);
    }
    for (guint i = 0; fine && i < ranges->len; i++) {
        const MtreeRange *range = &g_array_index(ranges, MtreeRange, i);
        if (range->controller)
            fine = add_behind(round, range, error);
        else if (!range->on_bus)
            fine = add_off_bus(round, range, error);
    }
    return fine;
}

static bool same_ranges(const GArray *a, const GArray *b)
{
    return a && a->len == b->len &&
           (a->len == 0 || memcmp(a->data, b->data, a->len * sizeof(MtreeRange)) == 0);
}

static bool same_map(const RamMap *a, const RamMap *b)
{
    bool same = a->count == b->count && a->left_out == b->left_out;
    for (uint32_t i = 0; same && i < a->count; i++) {
        const RamRegion *x = &a->regions[i];
        const RamRegion *y = &b->regions[i];
        same = x->start == y->start && x->size == y->size && x->host == y->host &&
               x->permanent == y->permanent && x->off_bus == y->off_bus &&
               x->hidden_from == y->hidden_from;
    }
    return same;
}

bool ram_survey_update(RamSurvey *survey, RamMap *map, GError **error)
{
    g_autofree char *text = survey->ask(survey->context, MTREE_COMMAND, error);
    if (!text)
        return false;
    g_autoptr(Mtree) tree = mtree_parse(text);
    g_autoptr(GArray) ranges = mtree_cpu_ranges(tree);
    if (same_ranges(survey->ranges, ranges))
        return false;

    g_clear_pointer(&survey->ranges, g_array_unref);
    Round round = {survey, tree};
    if (!add_ranges(&round, ranges, error))
        return false;
    if (!round.moved)
        survey->ranges = g_steal_pointer(&ranges);
    round.map.left_out = MAX(round.map.left_out, map->left_out);
    if (same_map(map, &round.map))
        return false;
    *map = round.map;
    return true;
}

char *ram_survey_warning(const RamMap *map)
{
    if (map->left_out == 0)
        return NULL;
    return g_strdup_printf(
        "the guest's RAM lies in %u pieces, and qprof reads only the largest %u; "
        "code in the others has no names, and stacks there are cut",
        RAM_MAP_MAX_REGIONS + map->left_out, RAM_MAP_MAX_REGIONS);
}
