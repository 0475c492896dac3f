#include "view/dump.h"

#include "base/clock.h"
#include "view/json_writer.h"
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
           image_function_range(place.image, place.address, &start, &end) &&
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
    line.file_address = name.file_address + (frame->address - frame_code_address(frame));
    line.bucket = "[unknown]";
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

void dump_add_cpu(Dump *dump, const Sample *sample, const Atlas *pages, bool inlines)
{
    DumpCpu cpu = {sample->cpu, sample->kind, sample->end,
                   g_array_new(false, false, sizeof(DumpFrame))};
    // A vCPU that never ran has a place at most, and no callers to miss.
    bool parked = sample->kind == SAMPLE_PARKED;
    if (parked)
        cpu.end = STACK_NOT_WALKED;
    for (uint32_t i = 0; i < (parked ? MIN(sample->depth, 1) : sample->depth); i++) {
        const Frame *frame = &sample->frames[i];
        DumpFrame line = {
            .address = frame->address,
            .bucket = frame_bucket_name(frame, atlas_page(pages, frame->page)),
            .interrupted = i > 0 && !(frame->flags & FRAME_RETURN),
        };
        add_frame(cpu.frames, dump->images, frame, line, inlines);
    }
    if (!dump->cpus)
        dump->cpus = g_array_new(false, false, sizeof(DumpCpu));
    g_array_append_val(dump->cpus, cpu);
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

const char *dump_cut_reason(const DumpCpu *cpu)
{
    static const char *const reasons[STACK_END_COUNT] = {
        [STACK_CUT_UNREADABLE] = "the caller's frame is in unreadable memory; the stack may have "
                                 "overflowed or been overwritten",
        [STACK_CUT_LOOP] = "the frames form a loop; the stack may have been overwritten",
        [STACK_CUT_NO_RULE] = "no unwind rule says who called this; build it with -g or with frame "
                              "pointers",
        [STACK_CUT_BAD_CALLER] = "the next return address follows no call; the stack may have "
                                 "been overwritten, or this code lacks frame pointers",
        [STACK_CUT_TORN] = "the guest moved on while its stack was read",
        [STACK_CUT_IN_USER] = "the program's callers are not known; give its file with -k",
    };
    if (cpu->end == STACK_WHOLE || cpu->end == STACK_NOT_WALKED)
        return NULL;
    if (cpu->end == STACK_CUT_DEPTH)
        return "the stack is deeper; raise --max-stack";
    const DumpFrame *last =
        cpu->frames->len > 0 ? &g_array_index(cpu->frames, DumpFrame, cpu->frames->len - 1) : NULL;
    if (last && !last->image)
        return "this code is in no known file, and its caller was not found; give the file with -k";
    if (last && !last->source.function)
        return "its file has no symbol here, and its caller was not found; give the file as it was "
               "before `strip`";
    return reasons[cpu->end] ? reasons[cpu->end] : summary_end_key(cpu->end);
}

static void add_frame_json(json_object *frames, const DumpFrame *frame)
{
    json_object *entry = json_add_object(frames, NULL);
    json_add_address(entry, "address", frame->address);
    json_add_text(entry, "name", frame->source.function ? frame->source.function : frame->bucket);
    json_add_text(entry, "file", frame->source.file);
    json_add_count(entry, "line", frame->source.line);
    json_add_text(entry, "image", frame->image);
    if (frame->image)
        json_add_address(entry, "file_address", frame->file_address);
    else
        json_add_text(entry, "file_address", NULL);
    json_add_flag(entry, "inlined", frame->inlined);
    json_add_flag(entry, "interrupted", frame->interrupted);
}

static void add_cpu_json(json_object *cpus, const DumpCpu *cpu)
{
    json_object *entry = json_add_object(cpus, NULL);
    json_add_count(entry, "cpu", cpu->cpu);
    json_add_text(entry, "state", dump_state_name(cpu->kind));
    json_add_text(entry, "end", summary_end_key(cpu->end));
    json_object *frames = json_add_array(entry, "frames");
    for (guint i = 0; i < cpu->frames->len; i++)
        add_frame_json(frames, &g_array_index(cpu->frames, DumpFrame, i));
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
        if (info.placed)
            json_add_address(entry, "offset", info.offset);
        else
            json_add_text(entry, "offset", NULL);
    }
    json_object *cpus = json_add_array(root, "cpus");
    for (guint i = 0; i < dump->cpus->len; i++)
        add_cpu_json(cpus, &g_array_index(dump->cpus, DumpCpu, i));
    json_finish(root, out);
}
