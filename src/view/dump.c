#include "view/dump.h"

#include "base/clock.h"
#include "object/synthetic_name.h"
#include "unwind/walk.h"
#include "view/display_names.h"
#include "view/json_writer.h"
#include "view/rule_coverage.h"
#include "view/summary.h"

void dump_clear(Dump *dump)
{
    for (guint i = 0; dump->cpus && i < dump->cpus->len; i++)
        g_array_unref(g_array_index(dump->cpus, DumpCpu, i).frames);
    g_clear_pointer(&dump->cpus, g_array_unref);
}

// A compiler's clone goes by its original's name, from which an offset would mislead.
static bool lies_in_named_body(ImageSet *images, const Frame *frame, const CodeName *name)
{
    Placement place;
    uint64_t start;
    uint64_t end;
    return image_set_locate(images, frame, &place) &&
           image_function_range(image_with_names(place.image), place.address, &start, &end) &&
           start == name->function_start;
}

static void add_frame(GArray *lines, ImageSet *images, const Frame *frame, DumpFrame line,
                      bool inlines)
{
    CodeName name;
    if (!image_set_name(images, frame, &name)) {
        g_array_append_val(lines, line);
        return;
    }
    line.image = image_set_describe(images, name.image_index).path;
    line.image_index = name.image_index;
    line.file_address = name.file_address + (frame->address - frame_code_address(frame));
    g_autofree char *bucket = synthetic_name_without_start(line.image);
    line.bucket = g_intern_string(bucket);
    line.has_symbol = name.depth > 0 &&
                      !name_is_synthetic(name.frames[name.depth - 1].function, name.function_start);
    for (uint32_t i = 0; inlines && i + 1 < name.depth; i++) {
        DumpFrame inner = line;
        inner.source = name.frames[i];
        inner.inlined = true;
        g_array_append_val(lines, inner);
        line.interrupted = false;
    }
    if (name.depth > 0) {
        line.source = name.frames[name.depth - 1];
        line.has_offset = lies_in_named_body(images, frame, &name);
        line.offset = line.file_address - name.function_start;
    }
    g_array_append_val(lines, line);
}

DumpCpu *dump_add_cpu(Dump *dump, const CpuSnapshot *snapshot, const Collector *collector,
                      bool inlines)
{
    const Sample *sample = &snapshot->sample;
    DumpCpu cpu = {sample->cpu,
                   sample->kind,
                   sample->end,
                   sample->depth,
                   g_array_new(false, false, sizeof(DumpFrame)),
                   snapshot->fault};
    // A vCPU that never ran has a place at most, and no callers to miss.
    bool parked = sample->kind == SAMPLE_PARKED;
    if (parked)
        cpu.end = STACK_NOT_WALKED;
    for (uint32_t i = 0; i < (parked ? MIN(sample->depth, 1) : sample->depth); i++) {
        const Frame *frame = &sample->frames[i];
        DumpFrame line = {
            .address = frame->address,
            .bucket = frame_bucket_name(frame, collector_page(collector, frame->page)),
            .flags = frame->flags,
            .unreadable = frame->page == 0,
            .interrupted = i > 0 && !(frame->flags & FRAME_RETURN),
        };
        if ((int32_t)i == snapshot->fault.frame)
            cpu.fault.frame = (int32_t)cpu.frames->len;
        add_frame(cpu.frames, dump->images, frame, line, inlines);
    }
    if (!dump->cpus)
        dump->cpus = g_array_new(false, false, sizeof(DumpCpu));
    g_array_append_val(dump->cpus, cpu);
    return &g_array_index(dump->cpus, DumpCpu, dump->cpus->len - 1);
}

static bool are_alike(const DumpCpu *a, const DumpCpu *b, DumpKey key)
{
    if (key == DUMP_BY_NOTHING)
        return true;
    if (key == DUMP_BY_TRAP || !a->trap || !b->trap)
        return a->trap == b->trap;
    return key == DUMP_BY_PROCESS ? a->process == b->process : a->thread == b->thread;
}

GArray *dump_gather(const Dump *dump, guint first, DumpKey key)
{
    const DumpCpu *cpus = (const DumpCpu *)dump->cpus->data;
    g_autoptr(GArray) indices = g_array_new(false, false, sizeof(guint));
    for (guint i = 0; i < dump->cpus->len; i++) {
        if (!are_alike(&cpus[i], &cpus[first], key))
            continue;
        if (i < first)
            return NULL;
        g_array_append_val(indices, i);
    }
    return g_steal_pointer(&indices);
}

bool dump_has_unplaced_code(const Dump *dump)
{
    for (guint i = 0; i < dump->cpus->len; i++) {
        const DumpCpu *cpu = &g_array_index(dump->cpus, DumpCpu, i);
        if (cpu->kind != SAMPLE_USER && cpu->kind != SAMPLE_PARKED && cpu->frames->len > 0 &&
            !g_array_index(cpu->frames, DumpFrame, 0).image)
            return true;
    }
    return false;
}

const char *dump_state_name(SampleKind kind)
{
    static const char *const names[SAMPLE_KIND_COUNT] = {
        [SAMPLE_KERNEL] = "kernel", [SAMPLE_USER] = "user",     [SAMPLE_IDLE] = "idle",
        [SAMPLE_STUCK] = "stuck",   [SAMPLE_PARKED] = "parked",
    };
    return names[kind];
}

// What is lacking at the last frame, or NULL.
static char *advise_on_place(const Dump *dump, const DumpFrame *last)
{
    if (last->unreadable)
        return g_strdup("no code can be read at this address");
    if (last->image && !last->has_symbol)
        return g_strdup("its file has no symbol here; give the file as it was before `strip`");
    if (last->image) {
        ImageInfo file = image_set_describe(dump->images, last->image_index);
        uint64_t address = last->file_address - ((last->flags & FRAME_RETURN) != 0);
        return coverage_advice(coverage_at(&file, address), &file, last->source.file);
    }
    for (uint32_t i = 0; i < image_set_count(dump->images); i++) {
        ImageInfo file = image_set_describe(dump->images, i);
        if (!file.placed)
            return g_strdup_printf("no file matches this code, and %s was not found running",
                                   display_base_name(file.path));
        if (!(last->flags & FRAME_USER) && coverage_has_code(&file, last->address - file.offset))
            return g_strdup_printf("the code here differs from that of %s",
                                   display_base_name(file.path));
    }
    return g_strdup("this code is in no known file; give its file with -k");
}

char *dump_cut_reason(const Dump *dump, const DumpCpu *cpu)
{
    static const char *const reasons[STACK_END_COUNT] = {
        [STACK_CUT_UNREADABLE] = "the caller's frame is in unreadable memory",
        [STACK_CUT_LOOP] = "the frames form a loop",
        [STACK_CUT_NO_RULE] = "nothing proves who called this",
        [STACK_CUT_BAD_CALLER] = "the next return address follows no call that leads here",
        [STACK_CUT_TORN] = "the guest moved on while its stack was read",
        [STACK_CUT_IN_USER] = "the program's callers are not known",
        [STACK_CUT_UNSEEN] = "the outer calls were not seen",
    };
    if (cpu->end == STACK_WHOLE || cpu->end == STACK_NOT_WALKED)
        return NULL;
    if (cpu->end == STACK_CUT_DEPTH)
        return g_strdup(cpu->depth < WALK_MAX_DEPTH ? "the stack is deeper; raise --max-stack"
                                                    : "the stack is deeper than qprof can walk");
    const char *reason = reasons[cpu->end] ? reasons[cpu->end] : summary_end_key(cpu->end);
    const DumpFrame *last =
        cpu->frames->len > 0 ? &g_array_index(cpu->frames, DumpFrame, cpu->frames->len - 1) : NULL;
    g_autofree char *advice = last ? advise_on_place(dump, last) : NULL;
    return g_strjoin("; ", reason, advice, NULL);
}

char **dump_fault_notes(const DumpCpu *cpu)
{
    const Fault *fault = &cpu->fault;
    g_autoptr(GStrvBuilder) notes = g_strv_builder_new();
    if (fault->no_handler)
        g_strv_builder_add(notes, "The trap vector holds no code.");
    if (fault->overwritten)
        g_strv_builder_add(notes, "This is the handler's own fault. It has overwritten the cause, "
                                  "address and pc of the trap that came first.");
    if (fault->by_link)
        g_strv_builder_add(notes, "The callers are from the link register: that trap came in the "
                                  "first of them, or in a function that it called.");
    if (fault->doubtful)
        g_strv_builder_add(notes, "Another trap may have led to this handler; the registers would "
                                  "then be an earlier or a later fault's.");
    if (fault->trap.caveat)
        g_strv_builder_add(notes, fault->trap.caveat);
    if (fault->frame < 0)
        g_strv_builder_add(notes, "The stack that faulted cannot be told from what QEMU shows.");
    return g_strv_builder_end(notes);
}

static void add_fault_json(json_object *parent, const DumpCpu *cpu)
{
    static const char *const kinds[] = {
        [FAULT_HANDLING] = "handling", [FAULT_LOOP] = "loop", [FAULT_SHUTDOWN] = "shutdown"};
    const Fault *fault = &cpu->fault;
    const Trap *trap = &fault->trap;
    if (fault->kind == FAULT_NONE) {
        json_add_text(parent, "fault", NULL);
        return;
    }
    json_object *entry = json_add_object(parent, "fault");
    json_add_text(entry, "kind", kinds[fault->kind]);
    json_add_text(entry, "cause", trap->cause);
    json_add_address_or_null(entry, "address", trap->has_address, trap->address);
    json_add_address_or_null(entry, "pc", trap->has_pc, trap->pc);
    if (fault->frame >= 0)
        json_add_count(entry, "frame", fault->frame);
    else
        json_add_text(entry, "frame", NULL);
    json_add_flag(entry, "overwritten", fault->overwritten);
    json_add_flag(entry, "certain", !fault->doubtful);
    json_object *registers = json_add_object(entry, "registers");
    for (unsigned i = 0; i < trap->register_count; i++)
        json_add_address(registers, trap->registers[i].name, trap->registers[i].value);
    g_auto(GStrv) notes = dump_fault_notes(cpu);
    json_add_texts(entry, "notes", (const char *const *)notes);
}

static void add_frame_json(json_object *frames, const DumpFrame *frame)
{
    json_object *entry = json_add_object(frames, NULL);
    json_add_address(entry, "address", frame->address);
    json_add_text(entry, "name", frame->source.function ? frame->source.function : frame->bucket);
    json_add_text(entry, "file", frame->source.file);
    json_add_count(entry, "line", frame->source.line);
    json_add_text(entry, "image", frame->image);
    json_add_address_or_null(entry, "file_address", frame->image != NULL, frame->file_address);
    json_add_flag(entry, "inlined", frame->inlined);
    json_add_flag(entry, "interrupted", frame->interrupted);
}

static void add_stack_json(json_object *entry, const DumpCpu *cpu)
{
    json_add_text(entry, "end", summary_end_key(cpu->end));
    json_add_text(entry, "process", cpu->process ? cpu->process->name : NULL);
    json_add_id(entry, "pid", cpu->process ? cpu->process->id : TASK_NO_ID);
    json_add_text(entry, "thread", cpu->thread ? cpu->thread->name : NULL);
    json_add_id(entry, "tid", cpu->thread ? cpu->thread->id : TASK_NO_ID);
    json_add_text(entry, "trap", cpu->trap);
    add_fault_json(entry, cpu);
    json_object *frames = json_add_array(entry, "frames");
    for (guint i = 0; i < cpu->frames->len; i++)
        add_frame_json(frames, &g_array_index(cpu->frames, DumpFrame, i));
}

static void add_cpu_json(json_object *array, const DumpCpu *cpu)
{
    json_object *entry = json_add_object(array, NULL);
    json_add_id(entry, "cpu", cpu->wait ? -1 : (int64_t)cpu->cpu);
    json_add_text(entry, "state", cpu->wait ? cpu->wait : dump_state_name(cpu->kind));
    add_stack_json(entry, cpu);
}

static void add_row_json(json_object *rows, const Dump *dump, const GArray *indices)
{
    const DumpCpu *cpus = (const DumpCpu *)dump->cpus->data;
    const DumpCpu *first = &cpus[g_array_index(indices, guint, 0)];
    const Task *task = dump->by == DUMP_BY_THREAD ? first->thread : first->process;
    if (dump->by == DUMP_BY_TRAP ? !first->trap : !task)
        return;
    json_object *row = json_add_object(rows, NULL);
    json_add_text(row, "name", dump->by == DUMP_BY_TRAP ? first->trap : task->name);
    if (dump->by == DUMP_BY_THREAD) {
        json_add_id(row, "tid", task->id);
        json_add_text(row, "process", first->process->name);
    }
    if (dump->by != DUMP_BY_TRAP)
        json_add_id(row, "pid", first->process->id);
    json_object *numbers = json_add_array(row, "cpus");
    for (guint i = 0; i < indices->len; i++)
        json_add_count(numbers, NULL, cpus[g_array_index(indices, guint, i)].cpu);
}

static void add_rows_json(json_object *root, const Dump *dump)
{
    static const char *const keys[] = {
        [DUMP_BY_PROCESS] = "processes", [DUMP_BY_THREAD] = "threads", [DUMP_BY_TRAP] = "traps"};
    json_object *rows = json_add_array(root, keys[dump->by]);
    for (guint i = 0; i < dump->cpus->len; i++) {
        g_autoptr(GArray) indices = dump_gather(dump, i, dump->by);
        if (indices)
            add_row_json(rows, dump, indices);
    }
}

void dump_json(const Dump *dump, GString *out)
{
    json_object *root = json_object_new_object();
    json_add_text(root, "sampler", dump->sampler);
    json_add_text(root, "arch", dump->arch);
    json_add_text(root, "run_state", dump->run_state);
    json_add_real(root, "paused_seconds", (double)dump->paused_ns / NS_PER_SECOND);
    json_object *images = json_add_array(root, "images");
    for (uint32_t i = 0; i < image_set_count(dump->images); i++) {
        ImageInfo info = image_set_describe(dump->images, i);
        json_object *entry = json_add_object(images, NULL);
        json_add_text(entry, "path", info.path);
        json_add_address_or_null(entry, "offset", info.placed, info.offset);
    }
    json_object *cpus = json_add_array(root, "cpus");
    json_object *threads = dump->has_threads ? json_add_array(root, "threads") : NULL;
    for (guint i = 0; i < dump->cpus->len; i++) {
        const DumpCpu *cpu = &g_array_index(dump->cpus, DumpCpu, i);
        if (!cpu->wait)
            add_cpu_json(cpus, cpu);
        if (threads && cpu->kind != SAMPLE_PARKED)
            add_cpu_json(threads, cpu);
    }
    if (dump->by)
        add_rows_json(root, dump);
    json_finish(root, out);
}
