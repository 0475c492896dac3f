// The input is what llvm-pdbutil or llvm-symbolizer printed, into which a PDB puts any names.
#include "object/pe/pdb.h"
#include "target.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup(size ? (const char *)data : "", size);
    g_autoptr(GArray) sections = g_array_new(false, true, sizeof(PeSection));
    PeFile pe = {.sections = g_array_set_size(sections, 1), .names = g_string_chunk_new(64)};
    SourceFrame frames[IMAGE_MAX_INLINE_DEPTH];
    pdb_parse_frames(text, pe.names, frames);
    g_array_unref(pdb_parse_symbols(&pe, text));
    g_string_chunk_free(pe.names);
    return 0;
}
