#include "unwind/lost_link.h"

#include <string.h>

// Shorter jumps reach too little to leave a function, and data often looks like one.
#define MIN_JUMP_BYTES 4

// What a file holds that leads to one of its functions.
typedef struct {
    Image *image;
    uint64_t start;
    unsigned calls;
    uint64_t return_address; // of the last call; with its IsaInfo.address_tag
    bool jumped_to;          // by other than the file's entry function
    bool pointed_to;         // by a constant among the code
} References;

struct LostLinks {
    GArray *known; // of References
};

static bool copies(const Instruction *instruction, unsigned machine_register)
{
    for (unsigned i = 0; i < instruction->effect_count; i++) {
        const Effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_STORE ? effect->value == machine_register
                                         : effect->base == machine_register)
            return true;
    }
    return false;
}

bool lost_link(const ScanRequest *request, const ScanExit *exit)
{
    const IsaInfo *info = isa_info(request->isa);
    if (exit->returns || info->calls_push)
        return false;
    Instruction instruction;
    for (uint64_t address = request->function_start;
         address < request->function_end &&
         isa_decode_at(request->isa, request->code, address, &instruction);
         address += instruction.length) {
        if (copies(&instruction, info->machine[REG_LR]))
            return false;
        // A call that has an effect links through another register, to a helper that saves this
        // one.
        if (instruction.flow == FLOW_CALL)
            return instruction.effect_count == 0;
    }
    return false;
}

LostLinks *lost_links_new(void)
{
    LostLinks *links = g_new(LostLinks, 1);
    links->known = g_array_new(false, false, sizeof(References));
    return links;
}

void lost_links_free(LostLinks *links)
{
    g_array_unref(links->known);
    g_free(links);
}

static void search_code(References *found, uint64_t end, Isa own, Isa isa, uint64_t address,
                        const uint8_t *bytes, size_t size)
{
    const IsaInfo *info = isa_info(isa);
    // The first half of a far call may stand for all of it.
    uint64_t counted_until = 0;
    for (size_t at = -address % info->alignment; at < size; at += info->alignment) {
        uint64_t here = address + at;
        uint64_t word = 0;
        memcpy(&word, bytes + at, MIN(info->word_bytes, size - at));
        found->pointed_to |=
            here % info->word_bytes == 0 && word == (found->start | isa_info(own)->address_tag);
        Instruction branch;
        if (here < counted_until || !isa_decode(isa, bytes + at, size - at, here, &branch) ||
            !branch.has_target || branch.target != found->start ||
            (branch.switches_isa ? info->other_isa : isa) != own)
            continue;
        counted_until = here + branch.length;
        if (branch.flow == FLOW_CALL) {
            found->calls++;
            found->return_address = counted_until | info->address_tag;
        } else if (branch.length >= MIN_JUMP_BYTES && (here < found->start || here >= end)) {
            found->jumped_to |= !image_is_entry_function(found->image, here);
        }
    }
}

static References find_references(LostLinks *links, Image *image, Isa isa, uint64_t start,
                                  uint64_t end)
{
    for (guint i = 0; i < links->known->len; i++) {
        References known = g_array_index(links->known, References, i);
        if (known.image == image && known.start == start)
            return known;
    }
    References found = {image, start};
    const IsaInfo *info = isa_info(isa);
    size_t size;
    const uint8_t *bytes;
    for (uint64_t address = 0; (bytes = image_next_code(image, &address, &size)); address += size) {
        search_code(&found, end, isa, isa, address, bytes, size);
        if (info->interworks)
            search_code(&found, end, isa, info->other_isa, address, bytes, size);
        if (address + size < address)
            break;
    }
    g_array_append_val(links->known, found);
    return found;
}

Rule lost_links_rule(LostLinks *links, const CodeView *code, const ScanRequest *request)
{
    Image *image = code->placement.image;
    size_t size;
    // A symbol map has no code to search, and a module's calls have no targets yet.
    if (image_is_object(image) || !image_code(image, code->placement.address, &size))
        return rule_new(RULE_NONE, request->isa);
    References found =
        find_references(links, image, request->isa, request->function_start - code->offset,
                        request->function_end - code->offset);
    if (found.jumped_to || found.calls + found.pointed_to > 1)
        return rule_new(RULE_NONE, request->isa);
    if (found.calls == 0)
        return rule_new(RULE_END, request->isa);
    Rule rule = scan_from_entry_without_link(request);
    rule.pc = place_value(BASE_ZERO, (int64_t)(found.return_address + code->offset));
    return rule;
}
