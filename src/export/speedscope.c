// Speedscope's own JSON: a sampled profile for each vCPU, in the order of time.
#include <inttypes.h>

#include "export/cpu_samples.h"
#include "export/terms.h"
#include "profile/numbering.h"
#include "view/summary.h"

static void write_stack(const Selection *selection, uint32_t frame, Numbering *functions,
                        GArray *scratch, FILE *out)
{
    g_array_set_size(scratch, 0);
    for (; frame != SELECTION_ROOT; frame = selection->frames[frame].caller) {
        Key key = {{selection->frames[frame].function}};
        g_array_append_val(scratch, numbering_get(functions, key, NULL)->number);
    }
    for (guint i = scratch->len; i-- > 0;)
        fprintf(out, "%" PRIu32 "%s", g_array_index(scratch, uint32_t, i), i ? "," : "");
}

// A run of samples with one stack becomes one entry. Returns the entries' weights.
static GArray *write_samples(const Selection *selection, const CpuSamples *lists, uint32_t cpu,
                             Numbering *functions, FILE *out)
{
    GArray *weights = g_array_new(false, true, sizeof(uint64_t));
    g_autoptr(GArray) scratch = g_array_new(false, false, sizeof(uint32_t));
    uint32_t previous = SELECTION_ROOT;
    for (uint32_t i = lists->first[cpu]; i != CPU_SAMPLES_END; i = lists->next[i]) {
        uint32_t frame = selection->sample_frames[i];
        if (frame != previous) {
            fputs(weights->len ? ",[" : "[", out);
            write_stack(selection, frame, functions, scratch, out);
            fputc(']', out);
            g_array_set_size(weights, weights->len + 1);
        }
        g_array_index(weights, uint64_t, weights->len - 1) += profile_weight(selection->profile, i);
        previous = frame;
    }
    return weights;
}

static void write_cpu(const Selection *selection, const CpuSamples *lists, uint32_t cpu,
                      Numbering *functions, FILE *out)
{
    fprintf(out,
            "{\"type\":\"sampled\",\"name\":\"vCPU %" PRIu32 " (%s)\",\"unit\":\"none\","
            "\"startValue\":0,\"endValue\":%" PRIu64 ",\n\"samples\":[",
            cpu, summary_unit(selection->profile), selection->cpus[cpu].selected);
    g_autoptr(GArray) weights = write_samples(selection, lists, cpu, functions, out);
    fputs("],\n\"weights\":[", out);
    for (guint i = 0; i < weights->len; i++)
        fprintf(out, "%s%" PRIu64, i ? "," : "", g_array_index(weights, uint64_t, i));
    fputs("]}", out);
}

static void write_functions(const Selection *selection, const Numbering *functions, FILE *out)
{
    for (uint32_t i = 0; i < numbering_count(functions); i++) {
        const ProfileFunction *function =
            selection_function(selection, (uint32_t)numbering_at(functions, i)->key.parts[0]);
        fputs(i ? ",\n{\"name\":" : "{\"name\":", out);
        export_json_string(function->name, out);
        if (function->file) {
            fputs(",\"file\":", out);
            export_json_string(function->file, out);
        }
        fputc('}', out);
    }
}

static void write_speedscope(const Selection *selection, FILE *out)
{
    g_autoptr(Numbering) functions = numbering_new();
    g_autofree char *name = g_path_get_basename(selection->profile->path);
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
          "\"exporter\":\"qprof@" QPROF_VERSION "\",\"name\":",
          out);
    export_json_string(name, out);
    fputs(",\n\"profiles\":[", out);
    g_auto(CpuSamples) lists = cpu_samples_new(selection);
    const char *separator = "";
    for (uint32_t cpu = 0; cpu < selection->profile->cpu_count; cpu++) {
        if (selection->cpus[cpu].selected == 0)
            continue;
        fputs(separator, out);
        write_cpu(selection, &lists, cpu, functions, out);
        separator = ",\n";
    }
    fputs("],\n\"shared\":{\"frames\":[", out);
    write_functions(selection, functions, out);
    fputs("]}}\n", out);
}

const ExportFormat export_speedscope = {.name = "speedscope", .write = write_speedscope};
