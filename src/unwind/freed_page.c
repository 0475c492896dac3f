#include "unwind/freed_page.h"

#include <string.h>

#include "unwind/code_view.h"

static void fill_from_file(uint8_t *page, Image *image, uint64_t start)
{
    size_t size;
    const uint8_t *bytes;
    for (uint64_t address = start;
         (bytes = image_next_code(image, &address, &size)) && address - start < PAGE_BYTES;
         address += size) {
        size = MIN(size, PAGE_BYTES - (address - start));
        memcpy(page + (address - start), bytes, size);
    }
}

uint32_t freed_page_find(CodeCache *code_cache, ImageSet *images, const Frame *caller,
                         const Frame *callee)
{
    uint64_t address = frame_code_address(caller);
    uint32_t id = code_cache_freed_page(code_cache, address);
    const CodePage *above = code_cache_page(code_cache, callee->page);
    if (id || !above)
        return id;
    CodeView file;
    code_view_init(&file, images, above, callee, NULL);
    Image *image = file.placement.image;
    uint64_t start;
    uint64_t end;
    Instruction call;
    if (!image || image_is_object(image) || PAGE_START(address) == above->address ||
        !image_function_range(image, file.placement.address, &start, &end) ||
        !isa_decode_before(caller->isa, &file.memory, caller->address, FLOW_CALL, &call) ||
        !call.has_target || call.target != start + file.offset)
        return 0;
    uint8_t bytes[PAGE_BYTES] = {0};
    fill_from_file(bytes, image, PAGE_START(address) - file.offset);
    id = code_cache_add_page(code_cache, &(CodePage){.first_pc = PAGE_OFFSET(address),
                                                     .isa = caller->isa,
                                                     .paged = above->paged,
                                                     .address = PAGE_START(address),
                                                     .bytes = bytes});
    if (id)
        code_cache_add_freed_page(code_cache, id);
    return id;
}
