// The input is a PE file.
#include "arch/arm/xdata.h"
#include "arch/x86/unwind_info.h"
#include "object/pe/pe_file.h"
#include "target.h"

#define MAX_IMAGE_BYTES (1 << 20) // or most of the time would go to clearing memory

static void read_rules(const PeFile *pe)
{
    Pdata pdata = {pe->machine, pe->base, cursor_over(pe->image, pe->size), pe->exceptions};
    Cursor words = pe->exceptions;
    for (unsigned i = 0; i < 64 && cursor_left(&words); i++) {
        Rule rule;
        uint64_t address = pe->base + cursor_u32(&words) + i;
        (pe->machine == EM_X86_64 ? unwind_info_rule : xdata_rule)(&pdata, address, &rule);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(PeFile) pe = pe_file_parse(data, size, NULL);
    if (!pe || pe->size > MAX_IMAGE_BYTES)
        return 0;
    for (guint i = 0; i < pe->sections->len; i++)
        g_free(pe_file_wildcards(pe, &g_array_index(pe->sections, PeSection, i)));
    g_autoptr(GArray) symbols = g_array_new(false, false, sizeof(RawSymbol));
    pe_file_read_symbols(pe, symbols);
    pe_file_read_exports(pe, symbols);
    for (guint i = 0; i < symbols->len; i++)
        g_assert_cmpuint(strlen(g_array_index(symbols, RawSymbol, i).name), <=, size);
    if (pe->debug_path)
        g_assert_null(strchr(pe_file_debug_name(pe), '/'));
    read_rules(pe);
    return 0;
}
