#include "annotate/annotation_output.h"
#include "cmd/commands.h"
#include "cmd/common/view_options.h"
#include "view/summary.h"

static const OptionGroup groups[] = {
    {"Annotate", view_source_options},
    {"Viewing", view_options},
    {NULL},
};

static bool refuse_unknown(const char *text, GError **error)
{
    uint64_t address;
    if (annotation_target_address(text, &address))
        return error_set(error, ERROR_FAILED,
                         "no function holds %s; `qprof report --by address` lists the addresses "
                         "with samples",
                         text);
    if (g_file_test(text, G_FILE_TEST_IS_REGULAR))
        return error_set(error, ERROR_FAILED,
                         "no function matches '%s'; a recording goes after -i, and a file of code "
                         "after -k",
                         text);
    return error_set(
        error, ERROR_FAILED,
        "no function matches '%s'; `qprof report --inline` lists those with samples. "
        "Others are looked for in the files that ran: if one has moved, give it with -k",
        text);
}

static bool refuse_choice(const GArray *targets, const Selection *selection, const char *text,
                          bool json, GError **error)
{
    if (!text)
        return error_set(error, ERROR_FAILED, "there is no hottest function to annotate. %s",
                         selection->counts.selected ? "No sample has a place in the code."
                                                    : summary_why_empty(selection));
    if (targets->len == 0)
        return refuse_unknown(text, error);
    g_autoptr(GString) list = g_string_new(NULL);
    if (json) {
        annotation_choices_json(targets, selection, list);
        fputs(list->str, stdout);
        g_string_truncate(list, 0);
    }
    annotation_choices_text(targets, selection, list);
    return error_set(error, ERROR_USAGE, "%u functions match '%s'; give one of these:\n%s",
                     targets->len, text, list->str);
}

static bool print(Annotator *annotator, const Selection *selection, const char *function,
                  const ViewFlags *flags, GError **error)
{
    g_autoptr(GArray) targets = annotation_targets_find(annotator, selection, function);
    if (targets->len != 1)
        return refuse_choice(targets, selection, function, flags->json, error);
    g_autoptr(Annotation) annotation = annotation_new_for(
        annotator, selection, &g_array_index(targets, AnnotationTarget, 0), error);
    if (!annotation)
        return false;
    for (guint i = 0; i < annotation->warnings->len; i++)
        command_warn("%s", (const char *)annotation->warnings->pdata[i]);
    g_autoptr(GString) text = g_string_new(NULL);
    AnnotationStyle style = {flags->full_names, command_wants_colour()};
    if (flags->json)
        annotation_json(annotation, selection, text);
    else
        annotation_text(annotation, selection, &style, text);
    fwrite(text->str, 1, text->len, stdout);
    return true;
}

static bool run_annotate(Invocation *call, GError **error)
{
    const ViewFlags *flags = call->flags;
    int argc = call->argc;
    char **argv = call->argv;
    int first = argc > 1 && g_str_equal(argv[1], "--") ? 2 : 1;
    if (argc > first + 1)
        return error_set(error, ERROR_USAGE,
                         "unexpected argument '%s': `qprof annotate` shows one function, and takes "
                         "the recording with -i",
                         argv[first + 1]);
    g_auto(View) view = {0};
    if (!view_check_source_folders(flags->source_folders, error) ||
        !view_open(&view, flags, error) || !view_check_lines(view.profile, error))
        return false;
    g_autoptr(Annotator) annotator = annotator_new(
        &(AnnotatorOptions){flags->kernels, flags->symbol_dirs, flags->source_folders});
    return print(annotator, view.selection, argc > first ? argv[first] : NULL, flags, error);
}

const Command command_annotate = {
    .name = "annotate",
    .summary = "Show a function's source and instructions with their samples",
    .operands = "[[FILE:]FUNCTION[@ADDRESS] | ADDRESS]",
    .example = "qprof annotate page_fault",
    .groups = groups,
    .flags_size = sizeof(ViewFlags),
    .run = run_annotate,
};
