#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/short_name.h"
#include "view/display_names.h"
#include "view/dump.h"
#include "view/summary.h"

#define BOLD "1"
#define DIM "2"
#define CUT "33"
#define PLACE "36"

// A longer name pushes its own line's place aside, and not the whole column.
#define MAX_NAME_COLUMN 44
#define MAX_CYCLE_FRAMES 16
#define MIN_FOLDED_ROUNDS 3

static const struct {
    const char *colour;
    const char *meaning;
} states[SAMPLE_KIND_COUNT] = {
    [SAMPLE_KERNEL] = {"1;32", "running privileged code"},
    [SAMPLE_USER] = {"1;32", "running unprivileged code"},
    [SAMPLE_IDLE] = {"1;34", "halted until an interrupt"},
    [SAMPLE_STUCK] = {"1;31", "halted with interrupts off"},
    [SAMPLE_PARKED] = {BOLD, "not started by the guest"},
};

typedef struct {
    const Dump *dump;
    const DumpStyle *style;
    GString *out;
    int number_width;
    int address_digits;
    int name_width;
} Sheet;

static void paint(const Sheet *sheet, const char *colour, const char *text)
{
    g_autofree char *printable = text_printable(text);
    if (sheet->style->colour)
        g_string_append_printf(sheet->out, "\033[%sm%s\033[0m", colour, printable);
    else
        g_string_append(sheet->out, printable);
}

static const DumpCpu *cpu_at(const Sheet *sheet, guint index)
{
    return &g_array_index(sheet->dump->cpus, DumpCpu, index);
}

static const DumpFrame *frame_at(const DumpCpu *cpu, guint index)
{
    return &g_array_index(cpu->frames, DumpFrame, index);
}

static char *name_of(const Sheet *sheet, const DumpFrame *frame)
{
    const char *function = frame->source.function;
    g_autofree char *name = !function                  ? g_strdup(frame->bucket)
                            : sheet->style->full_names ? g_strdup(function)
                                                       : short_name(function, (NameDetail){0});
    return text_printable(name);
}

static char *suffix_of(const DumpFrame *frame)
{
    return frame->has_offset ? g_strdup_printf("+0x%" PRIx64, frame->offset)
                             : g_strdup(frame->inlined ? " (inlined)" : "");
}

static int width_of(const Sheet *sheet, const DumpFrame *frame)
{
    g_autofree char *name = name_of(sheet, frame);
    g_autofree char *suffix = suffix_of(frame);
    return (int)(g_utf8_strlen(name, -1) + strlen(suffix));
}

// The line, or failing that the address to give addr2line or objdump. NULL if neither is known.
static char *place_of(const Sheet *sheet, const DumpFrame *frame)
{
    const char *file = frame->source.file;
    if (!file)
        return frame->image ? g_strdup_printf("%s 0x%" PRIx64, display_base_name(frame->image),
                                              frame->file_address)
                            : NULL;
    const char *folder = sheet->style->folder;
    if (g_str_has_prefix(file, folder) && file[strlen(folder)] == '/')
        file += strlen(folder) + 1;
    return frame->source.line ? g_strdup_printf("%s:%" PRIu32, file, frame->source.line)
                              : g_strdup(file);
}

static void measure(Sheet *sheet)
{
    for (guint i = 0; i < sheet->dump->cpus->len; i++) {
        const DumpCpu *cpu = cpu_at(sheet, i);
        for (guint depth = 0; depth < cpu->frames->len; depth++) {
            const DumpFrame *frame = frame_at(cpu, depth);
            int width = width_of(sheet, frame);
            sheet->name_width = MAX(sheet->name_width, MIN(width, MAX_NAME_COLUMN));
            sheet->number_width = MAX(sheet->number_width, g_snprintf(NULL, 0, "%u", depth));
            if (frame->address > UINT32_MAX)
                sheet->address_digits = 16;
        }
    }
}

static void put_remark(const Sheet *sheet, const char *colour, const char *text)
{
    g_string_append_printf(sheet->out, "%*s", sheet->number_width + 5, "");
    paint(sheet, colour, text);
    g_string_append_c(sheet->out, '\n');
}

static void put_frame(const Sheet *sheet, const DumpFrame *frame, guint number)
{
    if (frame->interrupted)
        put_remark(sheet, DIM, "-- trap or interrupt --");
    g_autofree char *start = g_strdup_printf("  #%-*u  0x%0*" PRIx64 "  ", sheet->number_width,
                                             number, sheet->address_digits, frame->address);
    g_autofree char *name = name_of(sheet, frame);
    g_autofree char *suffix = suffix_of(frame);
    g_autofree char *place = place_of(sheet, frame);
    paint(sheet, DIM, start);
    paint(sheet, frame->inlined ? "0" : BOLD, name);
    paint(sheet, DIM, suffix);
    if (place) {
        int gap = sheet->name_width - width_of(sheet, frame);
        g_string_append_printf(sheet->out, "%*s", MAX(gap, 0) + 2, "");
        paint(sheet, PLACE, place);
    }
    g_string_append_c(sheet->out, '\n');
}

static bool same_frame(const DumpFrame *a, const DumpFrame *b)
{
    return a->address == b->address && a->interrupted == b->interrupted &&
           a->source.line == b->source.line && a->image == b->image &&
           g_strcmp0(a->source.function, b->source.function) == 0;
}

// How often the `length` frames from `first` come again at once.
static guint count_repeats(const DumpCpu *cpu, guint first, guint length)
{
    guint next = first + length;
    while (next < cpu->frames->len && same_frame(frame_at(cpu, next), frame_at(cpu, next - length)))
        next++;
    return (next - first) / length - 1;
}

// Shows one frame, or one round of a recursion. Returns how many frames that stands for.
static guint put_round(const Sheet *sheet, const DumpCpu *cpu, guint first)
{
    for (guint length = 1; length <= MAX_CYCLE_FRAMES; length++) {
        guint repeats = count_repeats(cpu, first, length);
        if (repeats < MIN_FOLDED_ROUNDS)
            continue;
        for (guint i = first; i < first + length; i++)
            put_frame(sheet, frame_at(cpu, i), i);
        g_autofree char *text =
            length == 1 ? g_strdup_printf("... #%u repeats %u more times", first, repeats)
                        : g_strdup_printf("... #%u to #%u repeat %u more times", first,
                                          first + length - 1, repeats);
        put_remark(sheet, DIM, text);
        return length * (repeats + 1);
    }
    put_frame(sheet, frame_at(cpu, first), first);
    return 1;
}

static bool same_stack(const DumpCpu *a, const DumpCpu *b)
{
    // Equal stacks may have faulted on different addresses.
    if (a != b && (a->fault.kind != FAULT_NONE || b->fault.kind != FAULT_NONE))
        return false;
    bool same = a->kind == b->kind && a->end == b->end && a->frames->len == b->frames->len;
    for (guint i = 0; same && i < a->frames->len; i++)
        same = same_frame(frame_at(a, i), frame_at(b, i));
    return same;
}

// "vCPU 0", or "vCPUs 1-3,5" for all that have this one's stack. Marks them as shown.
static char *gather_alike(const Sheet *sheet, guint first, bool *shown)
{
    g_autoptr(GArray) cpus = g_array_new(false, false, sizeof(uint32_t));
    for (guint i = first; i < sheet->dump->cpus->len; i++) {
        if (same_stack(cpu_at(sheet, first), cpu_at(sheet, i))) {
            shown[i] = true;
            g_array_append_val(cpus, cpu_at(sheet, i)->cpu);
        }
    }
    GString *title = g_string_new(cpus->len > 1 ? "vCPUs" : "vCPU");
    const uint32_t *numbers = (const uint32_t *)cpus->data;
    for (guint i = 0; i < cpus->len; i++) {
        bool continues = i > 0 && numbers[i - 1] + 1 == numbers[i];
        bool goes_on = i + 1 < cpus->len && numbers[i] + 1 == numbers[i + 1];
        if (!continues)
            g_string_append_printf(title, "%c%" PRIu32, i ? ',' : ' ', numbers[i]);
        else if (!goes_on)
            g_string_append_printf(title, "-%" PRIu32, numbers[i]);
    }
    return g_string_free(title, false);
}

static void put_fault(const Sheet *sheet, const DumpCpu *cpu)
{
    const Fault *fault = &cpu->fault;
    g_autofree char *summary = fault_summary(fault);
    g_string_append(sheet->out, fault->doubtful ? "  possible fault: " : "  fault: ");
    paint(sheet, states[SAMPLE_STUCK].colour, summary);
    if (fault->frame >= 0)
        g_string_append_printf(sheet->out, " (#%" PRId32 ")", fault->frame);
    for (unsigned i = 0; i < fault->trap.register_count; i++)
        g_string_append_printf(sheet->out, "%s%s 0x%" PRIx64, i ? ", " : "\n    ",
                               fault->trap.registers[i].name, fault->trap.registers[i].value);
    g_string_append_c(sheet->out, '\n');
    g_auto(GStrv) notes = dump_fault_notes(cpu);
    for (char **note = notes; *note; note++)
        g_string_append_printf(sheet->out, "    %s\n", *note);
}

static void put_stack(const Sheet *sheet, const DumpCpu *cpu, const char *title)
{
    g_string_append_c(sheet->out, '\n');
    paint(sheet, BOLD, title);
    g_string_append(sheet->out, ": ");
    bool loops = cpu->fault.kind == FAULT_LOOP;
    paint(sheet, states[loops ? SAMPLE_STUCK : cpu->kind].colour,
          loops ? "fault loop" : dump_state_name(cpu->kind));
    g_string_append_printf(sheet->out, " (%s)\n",
                           loops ? "takes a fault again and again" : states[cpu->kind].meaning);
    if (cpu->fault.kind != FAULT_NONE)
        put_fault(sheet, cpu);
    for (guint next = 0; next < cpu->frames->len;)
        next += put_round(sheet, cpu, next);
    g_autofree char *reason = dump_cut_reason(sheet->dump, cpu);
    if (reason) {
        g_autofree char *text = g_strconcat("[cut] ", reason, NULL);
        put_remark(sheet, CUT, text);
    }
}

static void put_header(const Sheet *sheet)
{
    const Dump *dump = sheet->dump;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s guest", dump->arch);
    if (dump->qemu_version)
        g_string_append_printf(line, " on QEMU %s", dump->qemu_version);
    if (strcmp(dump->run_state, "running") == 0)
        g_string_append_printf(line, ": running; stopped for %.1f ms",
                               (double)dump->paused_ns / NS_PER_MS);
    else
        g_string_append_printf(line, ": %s, and left so", dump->run_state);
    paint(sheet, "0", line->str);
    g_string_append_c(sheet->out, '\n');
    for (uint32_t i = 0; i < image_set_count(dump->images); i++) {
        ImageInfo info = image_set_describe(dump->images, i);
        if (!info.placed)
            continue;
        g_autofree char *offset = summary_offset(dump->arch, info.offset);
        g_string_printf(line, "%s at offset %s", info.path, offset);
        paint(sheet, DIM, line->str);
        g_string_append_c(sheet->out, '\n');
    }
}

void dump_text(const Dump *dump, const DumpStyle *style, GString *out)
{
    Sheet sheet = {dump, style, out, .address_digits = 8};
    measure(&sheet);
    put_header(&sheet);
    g_autofree bool *shown = g_new0(bool, dump->cpus->len);
    for (guint i = 0; i < dump->cpus->len; i++) {
        if (shown[i])
            continue;
        g_autofree char *title = gather_alike(&sheet, i, shown);
        put_stack(&sheet, cpu_at(&sheet, i), title);
    }
}
