#include "sampler/plugin/call_advisor.h"

#include "base/clock.h"
#include "object/demangle.h"

#define RETRY_NS (100 * NS_PER_MS)

struct CallAdvisor {
    Collector *collector;
    CallChannel *channel;
    TraceChoice trace;
    GHashTable *traced; // a Symbol whose name has been tried, to whether it matched
    bool traces_any;
    uint32_t seen;    // of the blocks
    GArray *unplaced; // of their numbers
    guint settled;    // so many of those have had the advice for code without a file
    uint32_t generation;
    int64_t retry_ns;
};

static bool name_matches(const CallAdvisor *advisor, const char *mangled)
{
    g_autofree char *name = demangle_symbol(mangled);
    return advisor->trace.matches(advisor->trace.pattern, name);
}

// A file's offset is mostly a whole number of pages, so the plugin can begin before any is placed.
static void mark_traced_offsets(CallAdvisor *advisor, const Image *image)
{
    g_autoptr(GArray) symbols = image_all_symbols(image);
    for (guint i = 0; i < symbols->len; i++) {
        const RawSymbol *symbol = &g_array_index(symbols, RawSymbol, i);
        if (code_map_find(image_code_map(image), symbol->address) &&
            name_matches(advisor, symbol->name)) {
            advisor->channel->traced_offsets[PAGE_OFFSET(symbol->address)] = true;
            advisor->traces_any = true;
        }
    }
}

CallAdvisor *call_advisor_new(Collector *collector, CallChannel *channel, TraceChoice trace)
{
    CallAdvisor *advisor = g_new(CallAdvisor, 1);
    *advisor = (CallAdvisor){collector, channel, trace, g_hash_table_new(NULL, NULL),
                             .unplaced = g_array_new(false, false, sizeof(uint32_t))};
    ImageSet *images = collector_images(collector);
    channel->traces = trace.matches != NULL;
    for (uint32_t i = 0; trace.matches && i < image_set_count(images); i++)
        mark_traced_offsets(advisor, image_set_image(images, i));
    return advisor;
}

void call_advisor_free(CallAdvisor *advisor)
{
    g_hash_table_unref(advisor->traced);
    g_array_unref(advisor->unplaced);
    g_free(advisor);
}

bool call_advisor_traces_any(const CallAdvisor *advisor)
{
    return advisor->traces_any;
}

static const Symbol *function_at(const Placement *place, int64_t distance)
{
    return image_find_function(image_with_names(place->image), place->address + (uint64_t)distance);
}

static bool same_function(const Symbol *a, const Symbol *b)
{
    return a && b && a->origin == b->origin;
}

// A function's cold part has a symbol of its own, but is never called.
static bool starts_function(const Symbol *symbol, uint64_t address)
{
    return symbol && symbol->function_start == address &&
           !(symbol->name && strstr(symbol->name, ".cold"));
}

static bool is_traced(CallAdvisor *advisor, const Placement *place)
{
    const Symbol *symbol = advisor->trace.matches ? function_at(place, 0) : NULL;
    if (!starts_function(symbol, place->address))
        return false;
    void *known;
    if (g_hash_table_lookup_extended(advisor->traced, symbol, NULL, &known))
        return known != NULL;
    Image *image = image_with_names(place->image);
    const char *own = symbol->name ? NULL : image_function_name(image, place->address);
    bool traced = own && advisor->trace.matches(advisor->trace.pattern, own);
    for (const char *const *name = image_symbol_names(image, place->address); name && *name; name++)
        traced |= advisor->trace.matches(advisor->trace.pattern, *name);
    g_hash_table_insert(advisor->traced, (void *)symbol, GINT_TO_POINTER(traced));
    advisor->traces_any |= traced;
    return traced;
}

// False if the block's file is not known.
static bool advise(CallAdvisor *advisor, uint32_t id)
{
    CallBlock block = advisor->channel->blocks[id];
    Placement place;
    if (!collector_locate(advisor->collector, &block.start, &place))
        return false;
    const Symbol *own = block.jumps ? function_at(&place, block.last) : NULL;
    bool inner =
        own ? same_function(own, function_at(&place, block.reach)) : block.jumps && block.may_go_on;
    advisor->channel->advice[id] = ADVICE_GIVEN | (inner ? ADVICE_INNER_JUMP : 0) |
                                   (is_traced(advisor, &place) ? ADVICE_TRACED : 0);
    return true;
}

// In code that stays without a file, conditional jumps are taken to be no tail calls. Few are, and
// timing each would slow its loops.
static void retry(CallAdvisor *advisor)
{
    uint32_t generation = image_set_generation(collector_images(advisor->collector));
    uint32_t *ids = (uint32_t *)advisor->unplaced->data;
    guint kept = generation == advisor->generation ? advisor->settled : 0;
    for (guint i = kept; i < advisor->unplaced->len; i++) {
        const CallBlock *block = &advisor->channel->blocks[ids[i]];
        if (advise(advisor, ids[i]))
            continue;
        advisor->channel->advice[ids[i]] =
            ADVICE_GIVEN | (block->jumps && block->may_go_on ? ADVICE_INNER_JUMP : 0);
        ids[kept++] = ids[i];
    }
    advisor->settled = g_array_set_size(advisor->unplaced, kept)->len;
    advisor->generation = generation;
}

void call_advisor_update(CallAdvisor *advisor)
{
    int64_t now_ns = clock_now_ns();
    if (now_ns >= advisor->retry_ns) {
        retry(advisor);
        advisor->retry_ns = now_ns + MAX(RETRY_NS, 10 * (clock_now_ns() - now_ns));
    }
    uint32_t count = MIN(atomic_load(&advisor->channel->block_count), CALL_MAX_BLOCKS);
    for (; advisor->seen < count; advisor->seen++) {
        if (!advise(advisor, advisor->seen))
            g_array_append_val(advisor->unplaced, advisor->seen);
    }
}

Arrival call_advisor_judge(CallAdvisor *advisor, const CallBlock *from, Entered entered,
                           const CallBlock *to)
{
    Placement target;
    Placement source;
    const Symbol *callee =
        collector_locate(advisor->collector, &to->start, &target) ? function_at(&target, 0) : NULL;
    if (!callee)
        return ARRIVAL_UNKNOWN;
    bool starts = starts_function(callee, target.address);
    // A function that calls a part of itself, such as f.part.0, has been counted already.
    bool is_part = callee->name && strstr(callee->name, ".part");
    if (entered >= ENTERED_BY_TRAP ||
        (starts && (entered == ENTERED_AS_ROOT || (entered == ENTERED_BY_CALL && !is_part))))
        return ARRIVAL_CALL;
    if (!starts && entered != ENTERED_BY_CALL)
        return ARRIVAL_NO_CALL;
    bool stays = collector_locate(advisor->collector, &from->start, &source) &&
                 source.index == target.index &&
                 same_function(function_at(&source, from->last), callee);
    return stays ? ARRIVAL_NO_CALL : ARRIVAL_CALL;
}
