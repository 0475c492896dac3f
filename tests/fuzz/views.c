// The input is a recording. What loads goes through every view.
#include "annotate/annotation_output.h"
#include "annotate/annotator.h"
#include "arch/isa.h"
#include "diff/diff_output.h"
#include "export/export.h"
#include "html/page.h"
#include "merge/splice.h"
#include "object/disassembler.h"
#include "recording_input.h"
#include "selection/off_cpu.h"
#include "view/report.h"

// These three stand-ins keep the paths in an input away from the host's files, and start no
// program.
Image *image_open_with(const char *path, const DebugSearch *search, GError **error)
{
    return NULL;
}

const SourceFile *source_files_get(SourceFiles *files, const char *path)
{
    return NULL;
}

bool disassembler_run(const GPtrArray *jobs, GError **error)
{
    for (guint i = 0; i < jobs->len; i++) {
        Disassembly *job = jobs->pdata[i];
        job->lines = g_array_new(false, false, sizeof(DisassembledLine));
        DisassembledLine line = {.text = "op"};
        while (line.position < job->size) {
            g_array_append_val(job->lines, line);
            Instruction instruction;
            bool known = isa_decode(job->isa, job->bytes + line.position, job->size - line.position,
                                    0, &instruction);
            line.position += known ? instruction.length : 1;
        }
    }
    return true;
}

static void show_reports(const Selection *selection, GString *out)
{
    static const ReportOptions kinds[] = {
        {.unicode = true},
        {.by = BREAKDOWN_LINE, .order = BREAKDOWN_BY_TOTAL},
        {.by = BREAKDOWN_ADDRESS, .full_names = true},
        {.by = BREAKDOWN_IMAGE},
        {.layout = REPORT_CPUS},
        {.layout = REPORT_PROCESSES},
        {.layout = REPORT_THREADS, .limit = 2},
        {.layout = REPORT_TRAPS},
        {.layout = REPORT_TREE, .unicode = true, .min_percent = 10},
        {.layout = REPORT_TREE, .inverted = true, .limit = 3},
        {.layout = REPORT_PEEK, .peek = ""},
        {.layout = REPORT_CONSOLE},
    };
    // Each kind comes once as text and once as JSON, with the two filters.
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        (i % 2 == selection->filter->inlines ? report_text : report_json)(selection, &kinds[i], out,
                                                                          NULL);
}

static void show_exports(const Selection *selection)
{
    g_autofree char *joined = export_names();
    g_auto(GStrv) names = g_strsplit(joined, ", ", -1);
    FILE *nowhere = fopen("/dev/null", "we");
    g_autoptr(Annotator) annotator = annotator_new(NULL);
    g_autoptr(Coverage) coverage = coverage_new(selection, annotator, NULL);
    for (char **name = names; *name; name++) {
        const ExportFormat *format = export_find(*name);
        if (coverage || !format->write_coverage)
            export_write(format, &(ExportInput){selection, TRACKS_BY_THREAD, coverage}, nowhere);
    }
    fclose(nowhere);
}

static void show_code(const Selection *selection, GString *out)
{
    g_autoptr(Annotator) annotator = annotator_new(NULL);
    g_autoptr(GArray) targets = annotation_targets_find(annotator, selection, "n");
    annotation_choices_text(targets, selection, out);
    annotation_choices_json(targets, selection, out);
    g_autoptr(GArray) hottest = annotation_targets_find(annotator, selection, NULL);
    g_autoptr(Annotation) annotation =
        hottest->len ? annotation_new_for(annotator, selection, (void *)hottest->data, NULL) : NULL;
    if (annotation) {
        annotation_text(annotation, selection, &(AnnotationStyle){0}, out);
        annotation_json(annotation, selection, out);
    }
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) page = g_string_new(NULL);
    page_of_recording(selection, &(PageOptions){"", false, annotator, warnings}, page);
}

static void show_diff(const Selection *before, const Selection *after, GString *out)
{
    DiffInput sides[] = {{&before, 1}, {(const Selection *[]){before, after}, 2}};
    TallyRows rows = before->profile->sample_count % (TALLY_TRAPS + 1);
    g_autoptr(Diff) diff = diff_new(sides[0], sides[1], rows, DIFF_DEFAULT_NOISE, NULL);
    if (!diff)
        return;
    diff_text(diff, &(DiffOptions){"", ""}, out);
    diff_json(diff, out);
}

static void check_merge(const Profile *profile)
{
    g_autoptr(Encoder) encoder = encoder_new(&profile->setup, profile->start_unix_us);
    g_autoptr(Splice) splice = splice_new(encoder);
    for (int copies = 0; copies < 2; copies++) {
        if (!splice_add(splice, profile, 1, true, NULL))
            return;
    }
    encoder_finish(encoder);
    g_autoptr(GPtrArray) pieces = encoder_take(encoder);
    g_autoptr(PiecePacker) packer = piece_packer_new();
    g_autoptr(GByteArray) file = piece_pack(packer, pieces);
    g_autoptr(Profile) merged = load(file->data, file->len);
    g_assert_true(merged && merged->complete);
    g_assert_cmpuint(merged->sample_count, ==, 2 * profile->sample_count);
}

static void check_views(const Profile *profile)
{
    g_autoptr(Pattern) hidden = pattern_new((const char *const[]){"^[hw]", NULL}, NULL);
    const Filter filters[] = {{0}, {.idle = true, .inlines = true, .hide = hidden}};
    g_autoptr(Selection) plain = selection_new(profile, &filters[0]);
    g_autoptr(Selection) filtered = selection_new(profile, &filters[1]);
    g_autoptr(GString) out = g_string_new(NULL);
    show_reports(plain, out);
    show_reports(filtered, out);
    const Selection *either = profile->sample_count % 2 ? plain : filtered;
    show_exports(either);
    show_code(either, out);
    show_diff(plain, filtered, out);
    g_assert_true(g_utf8_validate(out->str, (gssize)out->len, NULL));
    g_assert_null(strchr(out->str, '\033'));
    check_merge(profile);
}

static void check_waits(Profile *profile, Weighing weighing)
{
    const Filter filter = {0};
    off_cpu_weigh(profile, &filter, weighing);
    g_autoptr(Selection) selection = selection_new(profile, &filter);
    g_autoptr(GString) out = g_string_new(NULL);
    report_text(selection, &(ReportOptions){REPORT_WAITS}, out, NULL);
    report_json(selection, &(ReportOptions){REPORT_WAITS}, out, NULL);
    show_exports(selection);
    show_code(selection, out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Profile) profile = load_mended(data, size);
    if (profile)
        check_views(profile);
    if (profile && profile->setup.off_cpu)
        check_waits(profile, size % 2 ? WALL : OFF_CPU);
    return 0;
}
