// Callgrind's format, for KCachegrind and callgrind_annotate: costs by address, line and call.
#include <inttypes.h>

#include "export/terms.h"
#include "profile/numbering.h"
#include "view/summary.h"

#define NO_CALLEE UINT32_MAX

typedef struct {
    const Selection *selection;
    FILE *out;
    Numbering *costs;  // by function, location and callee; the value is one of their frames
    Numbering *calls;  // by function and callee; the weight is how often it is on the current stack
    Numbering *counts; // of calls, where they were counted; keyed as the costs are
    Numbering *names;  // by kind and string
} Writer;

static Key add_cost(const Writer *writer, uint32_t index, uint32_t callee, uint64_t weight)
{
    const SelectionFrame *frame = &writer->selection->frames[index];
    Key key = {{frame->function, (uintptr_t)frame->location, callee}};
    Numbered *cost = numbering_get(writer->costs, key, NULL);
    cost->value = index;
    cost->weight += weight;
    return key;
}

static Numbered *call_into(const Writer *writer, const SelectionFrame *frame)
{
    Key key = {{writer->selection->frames[frame->caller].function, frame->function}};
    return numbering_get(writer->calls, key, NULL);
}

static void enter(const Writer *writer, uint32_t index)
{
    const SelectionFrame *frame = &writer->selection->frames[index];
    // However often recursion repeats a call, a sample counts for it once.
    bool outermost = call_into(writer, frame)->weight++ == 0;
    if ((outermost ? frame->total : 0) + frame->calls > 0 && frame->caller != SELECTION_ROOT) {
        Key key = add_cost(writer, frame->caller, frame->function, outermost ? frame->total : 0);
        numbering_get(writer->counts, key, NULL)->weight += frame->calls;
    }
    if (frame->self > 0)
        add_cost(writer, index, NO_CALLEE, frame->self);
}

static void gather_costs(const Writer *writer)
{
    const SelectionFrame *frames = writer->selection->frames;
    uint32_t index = frames[SELECTION_ROOT].first_callee;
    while (index != SELECTION_ROOT) {
        enter(writer, index);
        uint32_t next = frames[index].first_callee;
        for (; !next && index != SELECTION_ROOT; index = frames[index].caller) {
            call_into(writer, &frames[index])->weight--;
            next = frames[index].next_sibling;
        }
        index = next;
    }
}

// A name is spelt once, and then known by its number. `kind` tells the three numberings apart.
static void write_name(const Writer *writer, const char *field, char kind, const char *name)
{
    bool added;
    Key key = {{(uint64_t)kind, (uintptr_t)name}};
    uint32_t number = numbering_get(writer->names, key, &added)->number + 1;
    fprintf(writer->out, "%s=(%" PRIu32 ")%s%s\n", field, number, added ? " " : "",
            added ? name : "");
}

static const char *file_of(const Writer *writer, uint32_t function)
{
    const char *file = selection_function(writer->selection, function)->file;
    return file ? file : "???";
}

static void write_function(const Writer *writer, uint32_t function, bool called)
{
    write_name(writer, called ? "cob" : "ob", 'o', export_image_name(writer->selection, function));
    write_name(writer, called ? "cfi" : "fl", 'l', file_of(writer, function));
    write_name(writer, called ? "cfn" : "fn", 'n',
               selection_function(writer->selection, function)->name);
}

static void write_cost(const Writer *writer, const Numbered *cost)
{
    const SelectionFrame *frame = &writer->selection->frames[cost->value];
    const char *home = file_of(writer, frame->function);
    bool elsewhere = frame->file && frame->file != home;
    if (elsewhere)
        write_name(writer, "fi", 'l', frame->file);
    uint32_t callee = (uint32_t)cost->key.parts[2];
    if (callee != NO_CALLEE) {
        write_function(writer, callee, true);
        // Readers take a count of 0 for no call, so one that was not counted stands as 1.
        fprintf(writer->out, "calls=%" PRIu64 " 0x%" PRIx64 " 0\n",
                MAX(numbering_find(writer->counts, cost->key)->weight, 1),
                selection_function(writer->selection, callee)->start);
    }
    const ProfileLocation *location = frame->location;
    uint64_t address = 0;
    if (location)
        address = location->image == PROFILE_NO_IMAGE ? frame_code_address(&location->frame)
                                                      : location->file_address;
    fprintf(writer->out, "0x%" PRIx64 " %" PRIu32 " %" PRIu64 "\n", address, frame->line,
            cost->weight);
    if (elsewhere)
        write_name(writer, "fe", 'l', home);
}

static int compare_functions(gconstpointer left, gconstpointer right)
{
    uint64_t a = (*(const Numbered *const *)left)->key.parts[0];
    uint64_t b = (*(const Numbered *const *)right)->key.parts[0];
    return (a > b) - (a < b);
}

static void write_callgrind(const Selection *selection, FILE *out)
{
    g_autoptr(Numbering) costs = numbering_new();
    g_autoptr(Numbering) calls = numbering_new();
    g_autoptr(Numbering) names = numbering_new();
    g_autoptr(Numbering) counts = numbering_new();
    Writer writer = {selection, out, costs, calls, counts, names};
    gather_costs(&writer);
    g_autoptr(GPtrArray) sorted = numbering_sorted(costs, compare_functions);

    fprintf(out,
            "# callgrind format\nversion: 1\ncreator: qprof " QPROF_VERSION "\n"
            "positions: instr line\nevents: %s\nsummary: %" PRIu64 "\n",
            summary_unit(selection->profile), selection->counts.selected);
    for (guint i = 0; i < sorted->len; i++) {
        const Numbered *cost = sorted->pdata[i];
        if (i == 0 || compare_functions(&sorted->pdata[i - 1], &sorted->pdata[i]) != 0) {
            fputc('\n', out);
            write_function(&writer, (uint32_t)cost->key.parts[0], false);
        }
        write_cost(&writer, cost);
    }
}

const ExportFormat export_callgrind = {.name = "callgrind", .write = write_callgrind};
