#include "object/pe/pdata.h"

static Cursor read_section(ObjectFile *file, const char *name, uint64_t *address)
{
    size_t size = 0;
    const uint8_t *bytes = file->format->section(file, name, address, &size);
    return cursor_over(bytes, size);
}

bool pdata_open(ObjectFile *file, Pdata *pdata)
{
    *pdata = (Pdata){file->code.machine};
    if (!file->format->section || (pdata->machine != EM_X86_64 && pdata->machine != EM_AARCH64))
        return false;
    pdata->image = read_section(file, PDATA_IMAGE_SECTION, &pdata->base);
    if (cursor_left(&pdata->image))
        pdata->entries = read_section(file, PDATA_SECTION, NULL);
    return cursor_left(&pdata->entries);
}

Cursor pdata_at(const Pdata *pdata, uint32_t place)
{
    Cursor rest = pdata->image;
    cursor_bytes(&rest, place);
    return rest;
}

static size_t entry_bytes(const Pdata *pdata)
{
    return pdata->machine == EM_X86_64 ? 12 : 8;
}

static PdataFunction read_entry(const Pdata *pdata, size_t index)
{
    Cursor entry = pdata->entries;
    cursor_bytes(&entry, index * entry_bytes(pdata));
    PdataFunction function = {cursor_u32(&entry)};
    if (pdata->machine == EM_X86_64)
        function.size = cursor_u32(&entry) - function.start;
    function.unwind = cursor_u32(&entry);
    if (pdata->machine == EM_AARCH64) {
        Cursor record = pdata_at(pdata, function.unwind);
        function.size = 4 * (function.unwind % 4 ? function.unwind >> 2 & 0x7ff
                                                 : cursor_u32(&record) & 0x3ffff);
    }
    return function;
}

bool pdata_find(const Pdata *pdata, uint64_t address, PdataFunction *function)
{
    uint64_t place = address - pdata->base;
    size_t low = 0;
    for (size_t high = cursor_left(&pdata->entries) / entry_bytes(pdata); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (read_entry(pdata, middle).start <= place)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == 0)
        return false;
    *function = read_entry(pdata, low - 1);
    return place - function->start < function->size;
}

void pdata_add_starts(ObjectFile *file, GArray *starts)
{
    Pdata pdata;
    size_t count = pdata_open(file, &pdata) ? cursor_left(&pdata.entries) / entry_bytes(&pdata) : 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t start = pdata.base + read_entry(&pdata, i).start;
        g_array_append_val(starts, start);
    }
}
