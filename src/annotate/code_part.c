#include "annotate/code_part.h"

#include <inttypes.h>

#include "arch/isa.h"
#include "base/text.h"
#include "profile/short_name.h"

#define DATA_WORD_BYTES 4u

static void span_free(void *data)
{
    CodeSpan *span = data;
    g_clear_pointer(&span->code.lines, g_array_unref);
    g_free((void *)span->code.bytes);
    g_free(span->unrelocated);
    g_free(span);
}

static void instruction_clear(void *instruction)
{
    g_free(((CodeInstruction *)instruction)->text);
}

CodePart *code_part_new(Annotator *annotator, const Profile *profile, const char *name,
                        uint32_t image, uint64_t start)
{
    CodePart *part = g_new(CodePart, 1);
    *part = (CodePart){
        .profile = profile,
        .annotator = annotator,
        .name = text_printable(name),
        .image = image,
        .binary = image == PROFILE_NO_IMAGE ? NULL : annotator_binary(annotator, profile, image),
        .start = start,
        .locations = g_ptr_array_new(),
        .spans = g_ptr_array_new_with_free_func(span_free),
        .instructions = g_array_new(false, false, sizeof(CodeInstruction)),
    };
    g_array_set_clear_func(part->instructions, instruction_clear);
    return part;
}

void code_part_free(void *data)
{
    CodePart *part = data;
    g_array_unref(part->instructions);
    g_ptr_array_unref(part->spans);
    g_ptr_array_unref(part->locations);
    g_free(part->name);
    g_free(part);
}

void code_part_add_jobs(const CodePart *part, GPtrArray *jobs)
{
    for (guint i = 0; i < part->spans->len; i++) {
        CodeSpan *span = part->spans->pdata[i];
        if (!span->is_data)
            g_ptr_array_add(jobs, &span->code);
    }
}

static char *name_in_image(Image *image, uint64_t address)
{
    const Symbol *symbol = image && code_map_find(image_code_map(image), address)
                               ? image_find_function(image, address)
                               : NULL;
    if (!symbol)
        return NULL;
    g_autofree char *brief = short_name(image_function_name(image, address), (NameDetail){0});
    g_autofree char *name = text_printable(brief);
    // An offset into a clone would read as one into its original.
    if (symbol->origin != symbol->function_start)
        return g_strconcat(name, " (split off)", NULL);
    if (address == symbol->origin)
        return g_steal_pointer(&name);
    return g_strdup_printf("%s+0x%" PRIx64, name, address - symbol->origin);
}

// A module's sections move apart, so its offset holds only within one. It calls the kernel, too.
static char *name_target(const CodePart *part, const CodeSpan *span, uint64_t target)
{
    Image *image = code_part_image(part);
    if (!image)
        return NULL;
    const CodeMap *code = image_code_map(image);
    if (!image_is_object(image) || code_map_find(code, target - span->offset) ==
                                       code_map_find(code, span->code.address - span->offset))
        return name_in_image(image, target - span->offset);
    char *name = NULL;
    for (uint32_t i = 0; !name && i < part->profile->image_count; i++) {
        const ImageInfo *info = &part->profile->images[i];
        Image *other =
            info->placed ? annotator_binary(part->annotator, part->profile, i)->image : NULL;
        if (other && !image_is_object(other))
            name = name_in_image(other, target - info->offset);
    }
    return name;
}

static void add_instruction(CodePart *part, const CodeSpan *span, const DisassembledLine *line,
                            uint32_t size)
{
    const Disassembly *code = &span->code;
    uint64_t address = code->address + line->position;
    bool unrelocated = span->unrelocated && memchr(span->unrelocated + line->position, 0xff, size);
    Instruction decoded;
    g_autofree char *target = NULL;
    if (!unrelocated &&
        isa_decode(code->isa, code->bytes + line->position, size, address, &decoded) &&
        decoded.has_target)
        target = name_target(part, span, decoded.target);
    CodeInstruction instruction = {
        .file_address = address - span->offset,
        .address = address,
        .size = size,
        .text = target ? g_strdup_printf("%s <%s>", line->text, target)
                       : g_strconcat(line->text, unrelocated ? " (not relocated)" : "", NULL),
        .names_target = target != NULL,
    };
    g_array_append_val(part->instructions, instruction);
}

static void add_code(CodePart *part, const CodeSpan *span)
{
    const GArray *lines = span->code.lines;
    for (guint i = 0; i < lines->len; i++) {
        const DisassembledLine *line = &g_array_index(lines, DisassembledLine, i);
        uint32_t end = i + 1 < lines->len ? line[1].position : span->code.size;
        add_instruction(part, span, line, end - line->position);
    }
}

static void add_data(CodePart *part, const CodeSpan *span)
{
    for (uint32_t position = 0; position < span->code.size;) {
        uint64_t address = span->code.address + position;
        bool whole = span->code.size - position >= DATA_WORD_BYTES;
        CodeInstruction datum = {address - span->offset, address, whole ? DATA_WORD_BYTES : 1};
        uint32_t value = 0;
        memcpy(&value, span->code.bytes + position, datum.size);
        datum.text = g_strdup_printf("%-7s 0x%" PRIx32, whole ? ".word" : ".byte", value);
        g_array_append_val(part->instructions, datum);
        position += datum.size;
    }
}

static int compare_instructions(const void *left, const void *right)
{
    const CodeInstruction *a = left;
    const CodeInstruction *b = right;
    return (a->file_address > b->file_address) - (a->file_address < b->file_address);
}

// The index of the first instruction that starts above the address.
static guint first_above(const GArray *instructions, uint64_t file_address)
{
    guint low = 0;
    for (guint count = instructions->len; count > 0;) {
        guint half = count / 2;
        bool above =
            g_array_index(instructions, CodeInstruction, low + half).file_address > file_address;
        low += above ? 0 : half + 1;
        count = above ? half : count - half - 1;
    }
    return low;
}

int code_part_find(const CodePart *part, uint64_t file_address)
{
    int index = (int)first_above(part->instructions, file_address) - 1;
    if (index < 0)
        return -1;
    const CodeInstruction *found = &g_array_index(part->instructions, CodeInstruction, index);
    return file_address - found->file_address < found->size ? index : -1;
}

void code_part_list_instructions(CodePart *part)
{
    for (guint i = 0; i < part->spans->len; i++) {
        const CodeSpan *span = part->spans->pdata[i];
        (span->is_data ? add_data : add_code)(part, span);
    }
    g_array_sort(part->instructions, compare_instructions);
    // No sample is lost for want of its bytes.
    for (guint i = 0; i < part->locations->len; i++) {
        const ProfileLocation *location = part->locations->pdata[i];
        uint64_t place = code_part_place(part, location);
        int index = code_part_find(part, place);
        if (index < 0) {
            CodeInstruction unknown = {place, frame_code_address(&location->frame), 1};
            index = (int)first_above(part->instructions, place);
            g_array_insert_val(part->instructions, index, unknown);
        }
        g_array_index(part->instructions, CodeInstruction, index).location = location;
    }
}
