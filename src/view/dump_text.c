#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/short_name.h"
#include "view/display_names.h"
#include "view/dump.h"
#include "view/summary.h"
#include "view/task_lines.h"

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
    bool same = a->kind == b->kind && a->wait == b->wait && a->end == b->end &&
                a->frames->len == b->frames->len;
    for (guint i = 0; same && i < a->frames->len; i++)
        same = same_frame(frame_at(a, i), frame_at(b, i));
    return same;
}

static const DumpCpu *member(const Sheet *sheet, const GArray *indices, guint i)
{
    return cpu_at(sheet, g_array_index(indices, guint, i));
}

// Moves the first vCPU out of `indices`, with all that have its stack.
static GArray *take_alike(const Sheet *sheet, GArray *indices)
{
    GArray *alike = g_array_new(false, false, sizeof(guint));
    const DumpCpu *first = member(sheet, indices, 0);
    guint left = 0;
    for (guint i = 0; i < indices->len; i++) {
        guint index = g_array_index(indices, guint, i);
        if (same_stack(first, cpu_at(sheet, index)))
            g_array_append_val(alike, index);
        else
            g_array_index(indices, guint, left++) = index;
    }
    g_array_set_size(indices, left);
    return alike;
}

// As in "vCPU 0", or "vCPUs 1-3,5".
static void put_numbers(const Sheet *sheet, const GArray *indices)
{
    g_autoptr(GString) title = g_string_new(indices->len > 1 ? "vCPUs" : "vCPU");
    for (guint i = 0; i < indices->len; i++) {
        uint32_t number = member(sheet, indices, i)->cpu;
        bool continues = i > 0 && member(sheet, indices, i - 1)->cpu + 1 == number;
        bool goes_on = i + 1 < indices->len && number + 1 == member(sheet, indices, i + 1)->cpu;
        if (!continues)
            g_string_append_printf(title, "%c%" PRIu32, i ? ',' : ' ', number);
        else if (!goes_on)
            g_string_append_printf(title, "-%" PRIu32, number);
    }
    paint(sheet, BOLD, title->str);
    g_string_append(sheet->out, ": ");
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

// NULL if nothing is known.
static char *describe_task(const DumpCpu *cpu, bool numbered)
{
    if (!cpu->thread)
        return NULL;
    if (cpu->thread->bucket)
        return g_strconcat("process ", cpu->process->name, NULL);
    g_autofree char *process =
        task_label(numbered ? cpu->process->name : cpu->process->plain, "pid", cpu->process->id);
    g_autofree char *thread =
        task_label(numbered ? cpu->thread->name : cpu->thread->plain, "tid", cpu->thread->id);
    return g_strconcat("process ", process, ", thread ", thread, NULL);
}

// One line if only the numbers in their names differ.
static void put_tasks(const Sheet *sheet, const GArray *indices)
{
    const DumpCpu *first = member(sheet, indices, 0);
    g_autoptr(GString) each = g_string_new(NULL);
    g_autofree char *common = describe_task(first, false);
    bool alike = true;
    for (guint i = 0; i < indices->len; i++) {
        const DumpCpu *cpu = member(sheet, indices, i);
        g_autofree char *plain = describe_task(cpu, false);
        g_autofree char *numbered = describe_task(cpu, true);
        alike &= g_strcmp0(plain, common) == 0;
        if (numbered && cpu->wait)
            g_string_append_printf(each, "  %s\n", numbered);
        else if (numbered)
            g_string_append_printf(each, "  on vCPU %" PRIu32 ": %s\n", cpu->cpu, numbered);
    }
    g_autofree char *line = describe_task(first, indices->len == 1);
    if (!alike || first->wait)
        g_string_append(sheet->out, each->str);
    else if (line)
        g_string_append_printf(sheet->out, "  %s\n", line);
}

static void put_title(const Sheet *sheet, const GArray *indices)
{
    const DumpCpu *cpu = member(sheet, indices, 0);
    if (cpu->wait) {
        g_autofree char *title =
            indices->len == 1 ? g_strdup("Thread") : g_strdup_printf("%u threads", indices->len);
        paint(sheet, BOLD, title);
        g_string_append(sheet->out, ": ");
        paint(sheet, states[SAMPLE_IDLE].colour, cpu->wait);
        g_string_append_c(sheet->out, '\n');
        return;
    }
    put_numbers(sheet, indices);
    bool loops = cpu->fault.kind == FAULT_LOOP;
    paint(sheet, states[loops ? SAMPLE_STUCK : cpu->kind].colour,
          loops ? "fault loop" : dump_state_name(cpu->kind));
    g_string_append_printf(sheet->out, " (%s)\n",
                           loops ? "takes a fault again and again" : states[cpu->kind].meaning);
}

static void put_stack(const Sheet *sheet, const GArray *indices)
{
    const DumpCpu *cpu = member(sheet, indices, 0);
    g_string_append_c(sheet->out, '\n');
    put_title(sheet, indices);
    put_tasks(sheet, indices);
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

static char *describe_row(const DumpCpu *cpu, DumpKey key)
{
    if (!cpu->trap)
        return g_strdup(dump_state_name(cpu->kind));
    if (key == DUMP_BY_TRAP)
        return g_strdup(cpu->trap);
    if (!cpu->process)
        return g_strdup("process [unknown]");
    if (key == DUMP_BY_THREAD)
        return describe_task(cpu, true);
    g_autofree char *process = task_label(cpu->process->name, "pid", cpu->process->id);
    return g_strconcat("process ", process, NULL);
}

static void put_row(const Sheet *sheet, const GArray *indices, DumpKey key)
{
    g_autofree char *text = describe_row(member(sheet, indices, 0), key);
    if (!sheet->dump->has_threads)
        put_numbers(sheet, indices);
    paint(sheet, "0", text);
    g_string_append_c(sheet->out, '\n');
}

static void put_group(const Sheet *sheet, GArray *indices)
{
    if (sheet->dump->group) {
        g_string_append(sheet->out, "\n== ");
        put_row(sheet, indices, sheet->dump->group);
    }
    while (indices->len > 0) {
        g_autoptr(GArray) alike = take_alike(sheet, indices);
        put_stack(sheet, alike);
    }
}

void dump_text(const Dump *dump, const DumpStyle *style, GString *out)
{
    Sheet sheet = {dump, style, out, .address_digits = 8};
    measure(&sheet);
    put_header(&sheet);
    if (dump->by)
        g_string_append_c(out, '\n');
    for (guint i = 0; i < dump->cpus->len; i++) {
        g_autoptr(GArray) indices = dump_gather(dump, i, dump->by ? dump->by : dump->group);
        if (indices && dump->by)
            put_row(&sheet, indices, dump->by);
        else if (indices)
            put_group(&sheet, indices);
    }
}
