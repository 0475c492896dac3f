#include "cmd/commands.h"
#include "cmd/common/page_output.h"
#include "cmd/common/view_options.h"
#include "html/page.h"
#include "view/display_names.h"
#include "view/summary.h"

typedef struct {
    PageOutput page;
    gboolean no_source;
    ViewFlags view;
} HtmlFlags;

static const Option html_options[] = {
    {"no-source", 0, OPTION_FIELD(HtmlFlags, no_source), NULL, "Leave out source and disassembly"},
    {NULL},
};

static const OptionGroup groups[] = {
    {"The page", page_output_options, offsetof(HtmlFlags, page)},
    {NULL, view_source_options, offsetof(HtmlFlags, view)},
    {NULL, html_options},
    {"Viewing", view_options, offsetof(HtmlFlags, view)},
    {NULL},
};

static bool run_html(Invocation *call, GError **error)
{
    HtmlFlags *flags = call->flags;
    g_auto(View) view = {0};
    if (!view_options_take_operand(&flags->view, call->argc, call->argv, error) ||
        !page_output_check(&flags->page, error) ||
        !view_check_source_folders(flags->view.source_folders, error) ||
        !view_open(&view, &flags->view, error))
        return false;
    if (flags->view.json)
        command_warn("--json changes nothing in a page; `qprof report --json` prints JSON");
    if (view.selection->counts.selected == 0)
        command_warn("the page is empty. %s", summary_why_empty(view.selection));

    g_autoptr(Annotator) annotator = annotator_new(&(AnnotatorOptions){
        flags->view.kernels, flags->view.symbol_dirs, flags->view.source_folders});
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *filters = view_options_describe(&flags->view);
    g_autoptr(GString) page = g_string_new(NULL);
    page_of_recording(view.selection,
                      &(PageOptions){.title = display_base_name(view.profile->path),
                                     .full_names = flags->view.full_names,
                                     .annotator = flags->no_source ? NULL : annotator,
                                     .warnings = warnings,
                                     .filters = filters},
                      page);
    for (guint i = 0; i < warnings->len; i++)
        command_warn("%s", (const char *)warnings->pdata[i]);
    return page_output_write(&flags->page, page, error);
}

const Command command_html = {
    .name = "html",
    .summary = "Write one page with a flame graph, a timeline and tables",
    .operands = "[RECORDING]",
    .example = "qprof html --open",
    .groups = groups,
    .flags_size = sizeof(HtmlFlags),
    .run = run_html,
};
