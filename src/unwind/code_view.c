#include "unwind/code_view.h"

#include <string.h>

static bool read_code(Memory *memory, uint64_t address, void *buffer, size_t size)
{
    const CodeView *view = (const CodeView *)memory;
    if (view->page && PAGE_START(address) == view->page_start) {
        memcpy(buffer, view->page->bytes + PAGE_OFFSET(address), size);
        return true;
    }
    // In a module's file, branches to other sections have no targets yet.
    if (view->placement.image && image_is_object(view->placement.image) && view->guest &&
        view->guest->read(view->guest, address, buffer, size))
        return true;
    size_t available = 0;
    const uint8_t *code = view->placement.image ? image_code(view->placement.image,
                                                             address - view->offset, &available)
                                                : NULL;
    if (!code)
        return view->guest && view->guest->read(view->guest, address, buffer, size);
    // A decoder asks for more than an instruction, even at a section's end.
    memset(buffer, 0, size);
    memcpy(buffer, code, MIN(size, available));
    return true;
}

void code_view_init(CodeView *view, ImageSet *images, const CodePage *page, const Frame *frame,
                    Memory *guest)
{
    *view =
        (CodeView){{read_code}, page, guest, .page_start = PAGE_START(frame_code_address(frame))};
    if (page && image_set_locate(images, frame, &view->placement))
        view->offset = frame_code_address(frame) - view->placement.address;
    else
        view->placement.image = NULL;
}

uint64_t code_view_program(const CodeView *view)
{
    if (view->placement.image)
        return (view->offset * 8191 + view->placement.index) << 1 | 1;
    return view->page ? (view->page_start * 8191 + view->page->id) << 1 : 0;
}
