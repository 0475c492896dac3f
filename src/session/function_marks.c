#include "session/function_marks.h"

#include <unistd.h>

#include "base/clock.h"
#include "host/shared_memory.h"
#include "sampler/plugin/plugin_link.h"
#include "session/breakpoints.h"

// No code is found at this offset.
#define UNKNOWN_OFFSET (UINT64_C(1) << 63)

struct FunctionMarks {
    Guest *guest;
    ImageSet *images;
    uint32_t image_index[MARK_COUNT];
    bool needs_offset[MARK_COUNT];
    SharedMemory shared;
    MarkChannel *channel;
    int link;            // -1 without the plugin
    bool by_breakpoints; // for now
    bool attached;       // to a guest that qprof did not start
    Breakpoints *breakpoints;
    MarkRole awaited; // by the breakpoints
};

static const char *const flags[MARK_COUNT] = {"--start-at", "--stop-at"};

static bool look_up(FunctionMarks *marks, MarkRole role, const char *name, GPtrArray *notes,
                    GError **error)
{
    FunctionEntries entries;
    if (!function_entries_find(marks->images, name, &entries, error)) {
        g_prefix_error(error, "%s: ", flags[role]);
        return false;
    }
    MarkSlot *slot = &marks->channel->slots[role];
    marks->image_index[role] = entries.image_index;
    slot->entry_count = entries.count;
    for (uint32_t i = 0; i < entries.count; i++)
        marks->needs_offset[role] |= !function_entry_sign(marks->images, entries.image_index,
                                                          entries.addresses[i], &slot->entries[i]);
    if (marks->needs_offset[role])
        g_ptr_array_add(notes, g_strdup_printf("%s cannot be told by its code, so it is noticed "
                                               "only once its file is placed; -k FILE@OFFSET "
                                               "places it from the start",
                                               name));
    return true;
}

// Until a file is placed, its own addresses are worth a try where there is code to compare.
static void publish_offsets(FunctionMarks *marks)
{
    for (MarkRole role = 0; role < MARK_COUNT; role++) {
        MarkSlot *slot = &marks->channel->slots[role];
        uint64_t offset = slot->entries[0].own.after ? 0 : UNKNOWN_OFFSET;
        if (slot->entry_count)
            image_set_offset(marks->images, marks->image_index[role], &offset);
        atomic_store(&slot->offset, offset);
    }
}

static bool reach_plugin(FunctionMarks *marks, GError **error)
{
    g_autoptr(GError) cause = NULL;
    bool in_use = false;
    marks->link = plugin_link_open_for_marks(marks->guest, &in_use, &cause);
    if (marks->link >= 0) {
        bool shared = plugin_link_share(marks->guest, marks->link, marks->shared.fd,
                                        marks->shared.fd, NULL, error);
        marks->by_breakpoints = marks->channel->misses_old_code;
        return shared;
    }
    marks->by_breakpoints = true;
    // KVM runs no plugin, and its breakpoints cost nothing until they are hit.
    return marks->guest->accelerator == ACCELERATOR_KVM || !(marks->guest->started || in_use) ||
           error_set(error, ERROR_FAILED,
                     "function marks need the plugin here, but %s. --start-on and --stop-on work "
                     "without it",
                     cause->message);
}

FunctionMarks *function_marks_open(Guest *guest, ImageSet *images, char *const names[MARK_COUNT],
                                   GPtrArray *notes, GError **error)
{
    FunctionMarks *marks = g_new(FunctionMarks, 1);
    *marks = (FunctionMarks){guest, images, .link = -1, .attached = !guest->started,
                             .awaited = MARK_NEITHER};
    bool ready = shared_memory_create(&marks->shared, sizeof(MarkChannel), error);
    marks->channel = marks->shared.data;
    for (MarkRole role = 0; ready && role < MARK_COUNT; role++)
        ready = !names[role] || look_up(marks, role, names[role], notes, error);
    if (ready) {
        atomic_store(&marks->channel->awaited, MARK_NEITHER);
        publish_offsets(marks);
    }
    if (ready && reach_plugin(marks, error))
        return marks;
    function_marks_free(marks);
    return NULL;
}

bool function_marks_prepare(FunctionMarks *marks, bool counting, const char **warning,
                            GError **error)
{
    if (!marks->by_breakpoints)
        return true;
    if (counting)
        return error_set(error, ERROR_FAILED,
                         "this QEMU cannot add marks to code that has run already; start the guest "
                         "by `qprof record -- COMMAND`");
    for (MarkRole role = 0; role < MARK_COUNT; role++) {
        if (!breakpoints_check_count(marks->guest, marks->channel->slots[role].entry_count,
                                     error)) {
            g_prefix_error(error, "%s: ", flags[role]);
            return false;
        }
    }
    marks->breakpoints = breakpoints_open(marks->guest, error);
    if (!marks->breakpoints)
        g_prefix_error(error, "function marks need breakpoints here, but ");
    else if (marks->link >= 0)
        *warning = "this QEMU cannot add marks to code that has run already, so a breakpoint "
                   "stands in, which can slow all code in its page a hundredfold; `qprof record -- "
                   "COMMAND` needs none";
    else if (marks->guest->accelerator != ACCELERATOR_KVM)
        *warning = "without the plugin, function marks are breakpoints, and under TCG one can slow "
                   "all code in its page a hundredfold, which distorts the profile; use `qprof "
                   "record -- COMMAND`, or the flags that `qprof qemu-args` prints";
    else if (marks->guest->started && (function_marks_lack_offset(marks, MARK_START) ||
                                       function_marks_lack_offset(marks, MARK_STOP)))
        *warning = "under KVM function marks are breakpoints, so in a file that runs away from its "
                   "own addresses, calls go unnoticed until samples have placed it; -k "
                   "FILE@OFFSET places it from the start";
    return marks->breakpoints != NULL;
}

void function_marks_await(FunctionMarks *marks, MarkRole role)
{
    if (marks->by_breakpoints)
        marks->awaited = role;
    else
        atomic_store(&marks->channel->awaited, role);
}

static bool place_breakpoints(FunctionMarks *marks, GError **error)
{
    const MarkSlot *slot =
        marks->awaited < MARK_COUNT ? &marks->channel->slots[marks->awaited] : NULL;
    if (slot && atomic_load(&slot->offset) == UNKNOWN_OFFSET)
        slot = NULL;
    return breakpoints_set(marks->breakpoints, slot, error);
}

// Up to version 7, QEMU drops all translated code at every breakpoint that is hit.
static bool plugin_can_take_over(const FunctionMarks *marks)
{
    return marks->link >= 0 && marks->guest->version.text &&
           !qemu_version_at_least(marks->guest->version, 8, 0);
}

static bool pass_breakpoint(FunctionMarks *marks, GError **error)
{
    MarkRole role = marks->awaited;
    if (plugin_can_take_over(marks)) {
        marks->by_breakpoints = false;
        function_marks_await(marks, role);
        breakpoints_close(g_steal_pointer(&marks->breakpoints));
        return true;
    }
    _Atomic int64_t *time_ns = &marks->channel->slots[role].time_ns;
    atomic_store(time_ns, clock_now_ns());
    marks->awaited = role == MARK_START ? MARK_STOP : MARK_NEITHER;
    if (!place_breakpoints(marks, error))
        return false;
    if (role == MARK_START)
        atomic_store(time_ns, clock_now_ns());
    return breakpoints_resume(marks->breakpoints, error);
}

bool function_marks_poll(FunctionMarks *marks, GError **error)
{
    publish_offsets(marks);
    if (!marks->breakpoints)
        return true;
    bool hit = false;
    return breakpoints_poll(marks->breakpoints, &hit, error) &&
           (hit ? pass_breakpoint(marks, error) : place_breakpoints(marks, error));
}

int64_t function_marks_time(const FunctionMarks *marks, MarkRole role)
{
    return atomic_load(&marks->channel->slots[role].time_ns);
}

uint64_t function_marks_retranslated(const FunctionMarks *marks)
{
    return marks->attached ? atomic_load(&marks->channel->translated_blocks) : 0;
}

bool function_marks_lack_offset(const FunctionMarks *marks, MarkRole role)
{
    uint64_t offset;
    return marks->channel->slots[role].entry_count &&
           (marks->by_breakpoints || marks->needs_offset[role]) &&
           !image_set_offset(marks->images, marks->image_index[role], &offset);
}

void function_marks_leave(FunctionMarks *marks)
{
    breakpoints_close(g_steal_pointer(&marks->breakpoints));
    if (marks->link >= 0)
        close(marks->link);
    marks->link = -1;
}

void function_marks_free(FunctionMarks *marks)
{
    function_marks_leave(marks);
    shared_memory_clear(&marks->shared);
    g_free(marks);
}
