#include "export/export.h"

#include <string.h>

static const ExportFormat *const formats[] = {
    &export_folded, &export_pprof, &export_firefox, &export_speedscope, &export_callgrind,
    &export_perf,   &export_svg,   &export_lcov,    &export_chrome,
};

const ExportFormat *export_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (strcmp(formats[i]->name, name) == 0)
            return formats[i];
    }
    return NULL;
}

char *export_names(void)
{
    GString *names = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", formats[i]->name);
    return g_string_free(names, false);
}

void export_write(const ExportFormat *format, const ExportInput *input, FILE *out)
{
    if (format->write) {
        format->write(input->selection, out);
    } else if (format->write_coverage) {
        format->write_coverage(input->coverage, out);
    } else {
        g_autoptr(Tracks) tracks = tracks_new(input->selection, input->unit, format->most_tracks);
        format->write_tracks(tracks, out);
    }
}
